#include "ir/analysis/index.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using llvm::ArrayRef;
using llvm::divideFloorSigned;

namespace gradc {

Index Index::of(int variable) {
  Index index;
  index.sum.push_back({variable, 1});
  return index;
}

int64_t Index::factorOf(int variable) const {
  auto term = llvm::find_if(sum, [&](const Term &term) { return term.variable == variable; });
  return term == sum.end() ? 0 : term->factor;
}

std::optional<int> Index::asVariable() const {
  if (offset != 0 || sum.size() != 1 || sum[0].factor != 1)
    return std::nullopt;
  return sum[0].variable;
}

Index operator+(const Index &a, const Index &b) {
  Index total = a;
  total.offset += b.offset;
  for (const Index::Term &term : b.sum) {
    auto place = llvm::partition_point(total.sum, [&](const Index::Term &t) { return t.variable < term.variable; });
    if (place == total.sum.end() || place->variable != term.variable)
      total.sum.insert(place, term);
    else if (place->factor == -term.factor)
      total.sum.erase(place);
    else
      place->factor += term.factor;
  }
  return total;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0)
    return 0;
  a.offset *= factor;
  for (Index::Term &term : a.sum)
    term.factor *= factor;
  return a;
}

int IndexSpace::addVariable(int64_t extent) {
  variables.push_back({0, extent - 1});
  return size() - 1;
}

Indices IndexSpace::iterate(ArrayRef<int64_t> shape) {
  Indices index;
  for (int64_t extent : shape)
    index.push_back(extent == 1 ? Index(0) : Index::of(addVariable(extent)));
  return index;
}

/// `whole` and `rest` such that `index` is `whole * divisor + rest`.
static std::pair<Index, Index> splitMultiples(const Index &index, int64_t divisor) {
  Index whole = divideFloorSigned(index.constant(), divisor);
  for (auto [variable, factor] : index.terms())
    if (factor % divisor == 0)
      whole = whole + Index::of(variable) * (factor / divisor);
  return {whole, index - whole * divisor};
}

Index IndexSpace::quotient(const Index &dividend, int64_t divisor) {
  auto [whole, rest] = splitMultiples(dividend, divisor);
  auto [least, greatest] = range(rest);
  int64_t min = divideFloorSigned(least, divisor), max = divideFloorSigned(greatest, divisor);
  if (min == max)
    return whole + min;

  // (g * a + b) / (g * d) is a / d while 0 <= b < g.
  for (const Index::Term &term : rest.terms()) {
    int64_t common = std::gcd(term.factor, divisor);
    auto [high, low] = splitMultiples(rest, common);
    if (auto [lowMin, lowMax] = range(low); common > 1 && lowMin >= 0 && lowMax < common)
      return whole + quotient(high, divisor / common);
  }
  if (std::optional<int> only = rest.asVariable(); only && variables[*only].divisor != 0) {
    Variable inner = variables[*only];
    return whole + quotient(inner.dividend, inner.divisor * divisor);
  }

  auto [known, isNew] = quotients.try_emplace({rest, divisor}, size());
  if (isNew)
    variables.push_back({min, max, divisor, rest});
  return whole + Index::of(known->second);
}

std::pair<int64_t, int64_t> IndexSpace::range(const Index &index) const {
  int64_t least = index.constant(), greatest = index.constant();
  for (auto [variable, factor] : index.terms()) {
    int64_t atMin = factor * variables[variable].min, atMax = factor * variables[variable].max;
    least += std::min(atMin, atMax);
    greatest += std::max(atMin, atMax);
  }
  return {least, greatest};
}

bool IndexSpace::hasQuotient(const Index &index) const {
  return llvm::any_of(index.terms(), [&](const Index::Term &term) { return variables[term.variable].divisor != 0; });
}

Index IndexSpace::linearize(ArrayRef<Index> index, ArrayRef<int64_t> shape) {
  Index position;
  for (auto [coordinate, extent] : llvm::zip_equal(index, shape))
    position = position * extent + coordinate;
  return position;
}

Indices IndexSpace::delinearize(const Index &position, ArrayRef<int64_t> shape) {
  Indices index;
  Index above;
  int64_t stride = llvm::product_of(shape);
  for (int64_t extent : shape) {
    stride /= extent;
    Index upToHere = extent == 1 ? above : quotient(position, stride);
    index.push_back(upToHere - above * extent);
    above = upToHere;
  }
  return index;
}

} // namespace gradc
