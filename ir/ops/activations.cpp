#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

#include <cmath>
#include <numbers>

using gradc::prim::apply;

namespace gradc {

template <typename Body>
static Tensor activate(Tensor input, bool inplace, Body body) {
  requireFloat(input);
  return inPlace(input, real(body, input), inplace);
}

Tensor relu(Tensor input, bool inplace) {
  return inPlace(input, isFloat(input.dtype()) ? real(apply<ReluOp, Tensor>, input) : maximum(input, 0), inplace);
}

Tensor relu6(Tensor input, bool inplace) { return hardtanh(input, 0, 6, inplace); }

Tensor leaky_relu(Tensor input, double negative_slope, bool inplace) {
  return activate(input, inplace, [&](Tensor x) { return where(x > 0, x, x * negative_slope); });
}

Tensor prelu(Tensor input, Tensor weight) {
  requireSameType(input, weight);
  if (weight.numel() != 1)
    requireShape(weight, input.rank() > 1 ? input.size(1) : 1, "weight");
  Tensor slope = weight.numel() == 1 ? reshape(weight, {}) : prim::broadcast(weight, input.shape(), 1);
  return where(input > 0, input, input * slope);
}

Tensor threshold(Tensor input, double threshold, double value, bool inplace) {
  return inPlace(input, masked_fill(input, input <= threshold, value), inplace);
}

/// The exponential never sees a positive number, whose overflow would spoil the gradient.
static Tensor exponentialLinear(Tensor x, double alpha, double rate) {
  return where(x > 0, x, expm1(where(x > 0, 0, x) * rate) * alpha);
}

Tensor elu(Tensor input, double alpha, bool inplace) {
  return activate(input, inplace, [&](Tensor x) { return exponentialLinear(x, alpha, 1); });
}

Tensor celu(Tensor input, double alpha, bool inplace) {
  if (alpha == 0)
    fail("alpha must not be zero");
  return activate(input, inplace, [&](Tensor x) { return exponentialLinear(x, alpha, 1 / alpha); });
}

Tensor selu(Tensor input, bool inplace) {
  return activate(input, inplace, [](Tensor x) { return elu(x, 1.6732632423543772) * 1.0507009873554805; });
}

Tensor gelu(Tensor input, Approximation approximate) {
  if (approximate == Approximation::none)
    return activate(input, false, apply<GeluOp, Tensor>);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel in the tail.
  constexpr double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return activate(input, false, [](Tensor x) { return x * sigmoid(x * (scale + scale * 0.044715 * square(x))); });
}

Tensor sigmoid(Tensor input) { return real(apply<SigmoidOp, Tensor>, input); }

Tensor logsigmoid(Tensor input) {
  return activate(input, false, [](Tensor x) { return -apply<SoftplusOp>(-x); });
}

Tensor silu(Tensor input, bool inplace) {
  return activate(input, inplace, [](Tensor x) { return x * sigmoid(x); });
}

Tensor mish(Tensor input, bool inplace) {
  return activate(input, inplace, [](Tensor x) { return x * tanh(apply<SoftplusOp>(x)); });
}

Tensor softplus(Tensor input, double beta, double threshold) {
  return activate(input, false, [&](Tensor x) {
    Tensor scaled = x * beta;
    return where(scaled > threshold, x, apply<SoftplusOp>(scaled) / beta);
  });
}

Tensor softsign(Tensor input) {
  return real([](Tensor x) { return x / (1 + abs(x)); }, input);
}

Tensor glu(Tensor input, int64_t dim) {
  if (input.size(existingDim(input, dim)) % 2 != 0)
    fail("dim {0} of {1} must have an even size", dim, input);
  TensorList halves = tensor_split(input, 2, dim);
  return halves[0] * sigmoid(halves[1]);
}

Tensor hardtanh(Tensor input, double min_val, double max_val, bool inplace) {
  if (min_val > max_val)
    fail("min_val {0} is above max_val {1}", min_val, max_val);
  // Unlike clamp, it has no gradient at the limits.
  return inPlace(input, masked_fill(masked_fill(input, input <= min_val, min_val), input >= max_val, max_val), inplace);
}

Tensor hardsigmoid(Tensor input, bool inplace) {
  return activate(input, inplace, [](Tensor x) { return relu6(x + 3) / 6; });
}

Tensor hardswish(Tensor input, bool inplace) {
  return activate(input, inplace, [](Tensor x) { return x * hardsigmoid(x); });
}

Tensor hardshrink(Tensor input, double lambd) {
  return activate(input, false, [&](Tensor x) { return where(abs(x) <= lambd, 0, x); });
}

Tensor softshrink(Tensor input, double lambd) {
  if (lambd < 0)
    fail("lambd is {0}, but it must be at least 0", lambd);
  return activate(input, false, [&](Tensor x) { return where(abs(x) <= lambd, 0, x - sign(x) * lambd); });
}

Tensor tanhshrink(Tensor input) {
  return real([](Tensor x) { return x - tanh(x); }, input);
}

template <typename Op>
static Tensor alongDim(Tensor input, std::optional<int64_t> dim, std::optional<DType> dtype) {
  int64_t implicitDim = input.rank() < 2 || input.rank() == 3 ? 0 : 1;
  Shape dims = reducedDims(input, dim.value_or(implicitDim));
  return activate(convert(input, dtype.value_or(input.dtype())), false,
                  [&](Tensor x) { return overRows<Op>(x, dims); });
}

Tensor softmax(Tensor input, std::optional<int64_t> dim, std::optional<DType> dtype) {
  return alongDim<SoftmaxOp>(input, dim, dtype);
}

Tensor softmin(Tensor input, std::optional<int64_t> dim, std::optional<DType> dtype) {
  return softmax(-input, dim, dtype);
}

Tensor log_softmax(Tensor input, std::optional<int64_t> dim, std::optional<DType> dtype) {
  return alongDim<LogSoftmaxOp>(input, dim, dtype);
}

} // namespace gradc
