#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

#include <cmath>

namespace gradc {

/// Calls `body` with the input as `dtype`, widened, and the rising dims that it must drop.
template <typename Body>
static Tensor reducing(Tensor input, Dims dim, bool keepdim, DType dtype, Body body) {
  Shape dims = reducedDims(input, dim);
  return keepDims(convert(body(widen(convert(input, dtype)), dims), dtype), input, dims, keepdim);
}

static DType totalType(Tensor input, std::optional<DType> dtype) {
  return dtype.value_or(isFloat(input.dtype()) ? input.dtype() : DType::int64);
}

static Tensor combine(Combiner combiner, Tensor input, Dims dim, bool keepdim, DType dtype) {
  if (dtype == DType::boolean && combiner == Combiner::add)
    combiner = Combiner::max;
  return reducing(input, dim, keepdim, dtype, [&](Tensor x, Dims dims) { return prim::reduce(combiner, x, dims); });
}

Tensor sum(Tensor input, Ints dim, bool keepdim, std::optional<DType> dtype) {
  return combine(Combiner::add, input, dim, keepdim, totalType(input, dtype));
}

Tensor nansum(Tensor input, Ints dim, bool keepdim, std::optional<DType> dtype) {
  return sum(masked_fill(input, isnan(input), 0), dim, keepdim, dtype);
}

Tensor mean(Tensor input, Ints dim, bool keepdim, std::optional<DType> dtype) {
  input = convert(input, dtype.value_or(input.dtype()));
  requireFloat(input);
  return reducing(input, dim, keepdim, input.dtype(), meanOver);
}

Tensor nanmean(Tensor input, Ints dim, bool keepdim, std::optional<DType> dtype) {
  requireFloat(input);
  return nansum(input, dim, keepdim, dtype) / sum(~isnan(input), dim, keepdim);
}

Tensor prod(Tensor input, Ints dim, bool keepdim, std::optional<DType> dtype) {
  return combine(Combiner::mul, input, dim, keepdim, totalType(input, dtype));
}

Tensor logsumexp(Tensor input, Ints dim, bool keepdim) {
  return reducing(input, dim, keepdim, floating(input.dtype()), reduceRows<LogSumExpOp>);
}

static Tensor truth(Combiner combiner, Tensor input, Dims dim, bool keepdim) {
  Tensor holds = combine(combiner, input, dim, keepdim, DType::boolean);
  return input.dtype() == DType::uint8 ? convert(holds, DType::uint8) : holds;
}

Tensor any(Tensor input, Ints dim, bool keepdim) { return truth(Combiner::max, input, dim, keepdim); }
Tensor all(Tensor input, Ints dim, bool keepdim) { return truth(Combiner::min, input, dim, keepdim); }
Tensor count_nonzero(Tensor input, Ints dim) { return sum(input != 0, dim); }

Tensor trace(Tensor input) {
  requireRank(input, 2, 2);
  return sum(diagonal(input));
}

/// The rising dims of a search for an extreme, which an empty row does not have.
static Shape searchedDims(Tensor input, Dims dim) {
  Shape dims = reducedDims(input, dim);
  if (product(sizesAt(input, dims)) == 0)
    fail("{0} is empty along the dims {1}, so it has no largest or smallest element", input, listed(dims));
  return dims;
}

Tensor amax(Tensor input, Ints dim, bool keepdim) {
  return combine(Combiner::max, input, searchedDims(input, dim), keepdim, input.dtype());
}

Tensor amin(Tensor input, Ints dim, bool keepdim) {
  return combine(Combiner::min, input, searchedDims(input, dim), keepdim, input.dtype());
}

TensorList aminmax(Tensor input, Ints dim, bool keepdim) {
  return {amin(input, dim, keepdim), amax(input, dim, keepdim)};
}

static TensorList firstExtreme(Combiner combiner, Tensor input, std::optional<int64_t> dim, bool keepdim) {
  Shape dims = searchedDims(input, dim ? Shape{*dim} : Shape());
  Tensor value = extremeOver(combiner, input, dims);
  return {keepDims(value, input, dims, keepdim),
          keepDims(long_(firstPosition(input, value, dims)), input, dims, keepdim)};
}

Tensor argmax(Tensor input, std::optional<int64_t> dim, bool keepdim) {
  return firstExtreme(Combiner::max, input, dim, keepdim)[1];
}

Tensor argmin(Tensor input, std::optional<int64_t> dim, bool keepdim) {
  return firstExtreme(Combiner::min, input, dim, keepdim)[1];
}

Tensor max(Tensor input) { return amax(input); }
TensorList max(Tensor input, int64_t dim, bool keepdim) { return firstExtreme(Combiner::max, input, dim, keepdim); }
Tensor max(Tensor input, Tensor other) { return maximum(input, other); }
Tensor min(Tensor input) { return amin(input); }
TensorList min(Tensor input, int64_t dim, bool keepdim) { return firstExtreme(Combiner::min, input, dim, keepdim); }
Tensor min(Tensor input, Tensor other) { return minimum(input, other); }

/// What a sum of squared deviations is divided by.
static double freedom(Tensor input, Dims dim, std::optional<bool> unbiased, std::optional<double> correction) {
  requireFloat(input);
  if (unbiased && correction)
    fail("only one of unbiased and correction may be given");
  return std::max(product(sizesAt(input, reducedDims(input, dim))) - correction.value_or(unbiased.value_or(true)), 0.0);
}

Tensor var(Tensor input, Ints dim, std::optional<bool> unbiased, bool keepdim, std::optional<double> correction) {
  double divisor = freedom(input, dim, unbiased, correction);
  return reducing(input, dim, keepdim, input.dtype(),
                  [&](Tensor x, Dims dims) { return sumOver(square(Moments(x, dims).centred), dims) / divisor; });
}

Tensor std_(Tensor input, Ints dim, std::optional<bool> unbiased, bool keepdim, std::optional<double> correction) {
  double divisor = std::sqrt(freedom(input, dim, unbiased, correction));
  return reducing(input, dim, keepdim, input.dtype(),
                  [&](Tensor x, Dims dims) { return reduceRows<NormOp>(Moments(x, dims).centred, dims) / divisor; });
}

TensorList var_mean(Tensor input, Ints dim, std::optional<bool> unbiased, bool keepdim,
                    std::optional<double> correction) {
  return {var(input, dim, unbiased, keepdim, correction), mean(input, dim, keepdim)};
}

TensorList std_mean(Tensor input, Ints dim, std::optional<bool> unbiased, bool keepdim,
                    std::optional<double> correction) {
  return {std_(input, dim, unbiased, keepdim, correction), mean(input, dim, keepdim)};
}

static Tensor running(Combiner combiner, Tensor input, int64_t dim, DType dtype) {
  dim = wrapDim(input, dim);
  input = convert(input, dtype);
  return input.rank() == 0 ? clone(input) : convert(prim::scan(combiner, widen(input), dim), dtype);
}

Tensor cumsum(Tensor input, int64_t dim, std::optional<DType> dtype) {
  return running(Combiner::add, input, dim, totalType(input, dtype));
}

Tensor cumprod(Tensor input, int64_t dim, std::optional<DType> dtype) {
  return running(Combiner::mul, input, dim, totalType(input, dtype));
}

Tensor logcumsumexp(Tensor input, int64_t dim) {
  requireFloat(input);
  dim = wrapDim(input, dim);
  // The gradient is the exponential of differences between totals, which may be large and close.
  Tensor total = convert(input, DType::float64);
  for (int64_t reach = 1; input.rank() > 0 && reach < input.size(dim); reach *= 2)
    total = cat({slice(total, dim, 0, reach), logaddexp(slice(total, dim, reach), slice(total, dim, 0, -reach))}, dim);
  return convert(total, input.dtype());
}

static TensorList runningExtreme(Combiner combiner, Tensor input, int64_t dim) {
  Tensor values = running(combiner, input, dim, input.dtype());
  return {values, input.rank() == 0 ? zeros({}, DType::int64) : runningPosition(input, values, wrapDim(input, dim))};
}

TensorList cummax(Tensor input, int64_t dim) { return runningExtreme(Combiner::max, input, dim); }
TensorList cummin(Tensor input, int64_t dim) { return runningExtreme(Combiner::min, input, dim); }

Tensor diff(Tensor input, int64_t n, int64_t dim, Tensor prepend, Tensor append) {
  requireRange(n, 0, "n", 1024);
  if (n == 0)
    return input;
  if (prepend)
    input = cat({prepend, input}, dim);
  if (append)
    input = cat({input, append}, dim);
  for (int64_t order = 0; order < n; ++order) {
    Tensor later = slice(input, dim, 1), earlier = slice(input, dim, 0, -1);
    input = input.dtype() == DType::boolean ? later ^ earlier : later - earlier;
  }
  return input;
}

} // namespace gradc
