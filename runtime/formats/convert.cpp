#include "runtime/formats/convert.h"

#include "runtime/formats/error.h"
#include "runtime/formats/literal.h"
#include "runtime/formats/scalar.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace gradc::formats {
namespace {

constexpr size_t rowsAhead = 4;
constexpr int64_t bytesAhead = 1024;

template <typename To, typename Value>
bool holds(Value value) {
  constexpr int64_t lowest = std::numeric_limits<To>::min(); // NOLINT(bugprone-signed-char-misuse): a number
  constexpr int64_t highest = std::numeric_limits<To>::max();
  if constexpr (std::is_floating_point_v<Value>)
    return value >= static_cast<double>(lowest) && value < static_cast<double>(highest) + 1 &&
           static_cast<Value>(static_cast<int64_t>(value)) == value;
  else
    return std::cmp_greater_equal(+value, lowest) && std::cmp_less_equal(+value, highest);
}

template <typename From, typename To>
void convertRow(const std::byte *__restrict from, int64_t width, std::byte *__restrict to) {
  if constexpr (std::is_same_v<From, To> && !std::is_same_v<To, bool>) {
    std::memcpy(to, from, width * sizeof(To));
  } else {
    for (int64_t i = 0; i < width; ++i) {
      auto value = static_cast<To>(static_cast<std::conditional_t<isHalf<To>, float, To>>(load<From>(from, i)));
      std::memcpy(to + i * sizeof value, &value, sizeof value);
    }
  }
}

template <typename From, typename To>
void gather(const std::byte *from, std::span<const int64_t> rows, int64_t width, std::byte *to) {
  int64_t rowBytes = width * sizeof(From);
  for (size_t i = 0; i < rows.size(); ++i) {
    // The processor cannot foresee where a shuffled row starts, though it soon follows a long one.
    if (i + rowsAhead < rows.size())
      for (int64_t at = 0; at < std::min(rowBytes, bytesAhead); at += 64)
        __builtin_prefetch(from + rows[i + rowsAhead] * rowBytes + at);
    convertRow<From, To>(from + rows[i] * rowBytes, width, to + i * width * sizeof(To));
  }
}

} // namespace

void checkConvertible(const Array &array, abi::DType dtype) {
  int64_t count = array.elements();
  int64_t firstMisfit = withType(array.element, [&]<typename From>() {
    return withType(elementOf(dtype), [&]<typename To>() {
      if constexpr (std::is_integral_v<To> && !std::is_same_v<From, To>)
        for (int64_t i = 0; i < count; ++i)
          if (!holds<To>(load<From>(array.data.get(), i)))
            return i;
      return count;
    });
  });
  if (firstMisfit < count)
    throw Error("the value " + spell(array, firstMisfit) +
                (array.shape.empty() ? "" : " at " + toString(positionOf(firstMisfit, array.shape))) +
                " cannot be held exactly as " + abi::nameOf(dtype));
}

Gather gatherFor(Element from, abi::DType to) {
  return withType(from, [&]<typename From>() {
    return withType(elementOf(to), []<typename To>() -> Gather {
      if constexpr (std::is_unsigned_v<To> && sizeof(To) > 1)
        __builtin_unreachable(); // These are not dtypes.
      else
        return gather<From, To>;
    });
  });
}

void convertInto(const Array &array, abi::DType dtype, std::byte *to) {
  const int64_t onlyRow[] = {0};
  gatherFor(array.element, dtype)(array.data.get(), onlyRow, array.elements(), to);
}

Array convert(const Array &array, abi::DType dtype) {
  checkConvertible(array, dtype);
  Buffer buffer = allocate(checkedBytes(elementOf(dtype), array.shape));
  convertInto(array, dtype, buffer.get());
  return {elementOf(dtype), array.shape, buffer};
}

bool isFinite(const Array &array) {
  return withType(array.element, [&]<typename T>() {
    int finite = 1;
    for (int64_t i = 0, count = array.elements(); i < count; ++i)
      finite &= std::isfinite(load<T>(array.data.get(), i));
    return finite != 0;
  });
}

} // namespace gradc::formats
