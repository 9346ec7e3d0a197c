#include "runtime/formats/array.h"

#include "runtime/formats/error.h"

#include <algorithm>
#include <functional>
#include <new>
#include <numeric>

namespace gradc::formats {

Buffer allocate(int64_t bytes) {
  constexpr std::align_val_t cacheLine{64};
  return {static_cast<std::byte *>(::operator new(bytes, cacheLine)),
          [](std::byte *memory) { ::operator delete(memory, cacheLine); }};
}

int64_t Array::elements() const { return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

int64_t checkedBytes(Element element, const Shape &shape) {
  if (shape.size() > abi::maxRank)
    throw Error("an array has more than " + std::to_string(abi::maxRank) + " axes");
  // Zeros are skipped here, so that the size of any slice of an empty array is safe to compute too.
  int64_t bytes = infoOf(element).size;
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      throw Error("no array can have the shape " + toString(shape));
  return std::ranges::count(shape, 0) ? 0 : bytes;
}

Shape positionOf(int64_t index, const Shape &shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position[axis] = index % shape[axis];
  return position;
}

std::string toString(const Shape &shape) {
  std::string text;
  for (int64_t size : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::string toString(Element element, const Shape &shape) { return infoOf(element).name + toString(shape); }

} // namespace gradc::formats
