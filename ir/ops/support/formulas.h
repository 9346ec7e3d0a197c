// Formulas that ops, gradient rules and decompositions share. Since each is written once, the forward and the backward
// pass build the same ops, and compute them once. They trust their arguments: `dims` are wrapped and rise.
#pragma once

#include "ir/ops/support/operands.h"

namespace gradc {

/// A composite that works on the rows along `dims`, and keeps their shape.
template <typename Op, typename... More>
Tensor overRows(Tensor input, Dims dims, More... more) {
  return build<Op>(input.type(), input.value(), dims, more...);
}

/// The type that is left of `input` without `dims`.
mlir::RankedTensorType typeWithout(Tensor input, Dims dims);
/// A composite that drops `dims`.
template <typename Op>
Tensor reduceRows(Tensor input, Dims dims) {
  return build<Op>(typeWithout(input, dims), input.value(), dims);
}

/// `reduced` with a 1 for each of the `dims` that it dropped from `input`, if `keepdim` is set.
Tensor keepDims(Tensor reduced, Tensor input, Dims dims, bool keepdim);
Tensor sumOver(Tensor input, Dims dims);
Tensor meanOver(Tensor input, Dims dims);
/// A reduction by max or min whose gradient goes to the first of a tie.
Tensor extremeOver(Combiner combiner, Tensor input, Dims dims);
/// e^(-x^2 / 2)
Tensor bellCurve(Tensor input);

/// Two passes, so that a large mean does not cancel the variance away. The second also corrects the rounding of the
/// first, so that a constant row is centred on exactly zero.
struct Moments {
  Moments(Tensor input, Dims dims);
  Tensor inverseDeviation(double eps) const;

  Tensor mean, centred, variance;
};

/// Each element's row-major position among `dims`, as int32 where that is wide enough.
Tensor positionsAmong(Dims shape, Dims dims);
/// True at the position among `dims` that `chosen` gives for each point of the other dimensions.
Tensor isPosition(Tensor chosen, Dims shape, Dims dims);
/// Where `input` equals `extreme`, which has its shape. A NaN is every kind of extreme.
Tensor attains(Tensor input, Tensor extreme);
/// The first position among `dims` at which `input` attains its reduction `extreme`.
Tensor firstPosition(Tensor input, Tensor extreme, Dims dims);
/// The latest position along `dim` at which `input` attained its scan `running`.
Tensor runningPosition(Tensor input, Tensor running, int64_t dim);
/// The `dims` of a gather that picks along `dim` and follows every other dimension.
Shape pickingAlong(int64_t rank, int64_t dim);

/// As prim::pad, but what falls outside `shape` is cropped.
Tensor place(Tensor input, Dims shape, Dims starts, Dims steps, double fill = 0);
Tensor place(Tensor input, int64_t dim, int64_t start, int64_t size, int64_t step = 1, double fill = 0);
/// The transpose of prim::window: adds `windows` up into a dimension of `size`.
Tensor overlapAdd(Tensor windows, int64_t dim, int64_t size, int64_t stride, int64_t dilation);

/// How windows slide over the last dimensions of a tensor, in the terms of graph.convolve.
struct Sliding {
  Shape starts, spacings, strides, dilations;

  /// [leading..., counts..., sizes...]
  Tensor windows(Tensor input, Dims counts, Dims sizes, double fill = 0) const;
  /// The sliding that takes a convolution's result back to its input, with the weight flipped.
  Sliding transposed(Dims sizes) const;
};

/// How many windows fit along each of the last dimensions of `input`, with `padding` more elements in each. Fails if
/// none does.
Shape windowCounts(Tensor input, Dims sizes, Dims padding, const Sliding &sliding);

Tensor convolve(Tensor input, Tensor weight, Dims shape, const Sliding &sliding, int64_t groups);
/// A bound on the elements in the windows of a convolution and of its gradients. The verifier limits it.
double windowElements(ConvolveOp op);
/// Swaps a weight's input and output channels within each group, and reverses its kernel.
Tensor transposedWeight(Tensor weight, int64_t groups);

/// A convolution as a contraction of its input's windows with its weight.
class WindowContraction {
public:
  explicit WindowContraction(ConvolveOp op);
  Tensor result();
  Tensor weightGradient(Tensor grad);
  /// Each element of the input times the reversed weight: [batch, channels, places..., kernel...].
  Tensor patches();

  const Sliding sliding;

private:
  Tensor grouped(Tensor tensor, int64_t dim);

  ConvolveOp op;
  Equation equation;
  Tensor windows;
};

} // namespace gradc
