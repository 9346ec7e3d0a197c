#include "passes/graph/winograd_guard.h"

#include "ir/graph/origin.h"
#include "ir/graph/primitives.h"
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"
#include "passes/autodiff/autodiff.h"

using namespace mlir;

namespace gradc {
namespace {

Tensor largestOver(Tensor input, Dims dims) { return prim::reduce(Combiner::max, input, dims); }

/// Whether a filter leaves out a tap, or a channel that others read, as a masked or an identity convolution does. Its
/// result may be exactly zero in a window that is not. `kernels` has the largest weight of each filter and channel.
Tensor hasMaskedFilter(Tensor weight, Tensor kernels) {
  Tensor skipsTap = any(largestOver(abs(weight), {1}) == 0, {1, 2});
  Tensor skipsChannel = any((kernels == 0) & (largestOver(kernels, {0}) > 0), 1);
  return any((largestOver(kernels, {1}) > 0) & (skipsTap | skipsChannel));
}

/// Whether the window at each place of `totals`, [n, x, y], may equal one beside it, as in a flat background.
Tensor equalsNeighbour(Tensor totals) {
  auto equals = [&](int64_t dim, int64_t shift) { return totals == place(totals, dim, shift, totals.size(dim)); };
  return (totals > 0) & (equals(1, -1) | equals(1, 1) | equals(2, -1) | equals(2, 1));
}

} // namespace

bool showsTies(EntryOp entry) {
  auto isImage = [](Type type) { return isFloat(dtypeOf(type)) && cast<ShapedType>(type).getRank() >= 3; };
  return llvm::any_of(entry.getOps(), [&](Operation &op) {
    if (originOf(op.getLoc()).phase == Phase::backward)
      return llvm::any_of(op.getResultTypes(), [&](Type type) {
        return isImage(type) && llvm::is_contained(entry.getBody()->getArgumentTypes(), type);
      });
    return isa<CompareOp>(op) && isImage(op.getOperand(0).getType()) &&
           llvm::none_of(op.getOperands(), [](Value operand) { return autodiff::uniformValue(operand).has_value(); });
  });
}

// Winograd's rounding error grows with a tile's largest pixel, and that of a direct sum with the total of its own
// window, so these must be alike.
Tensor unsafeTiles(ConvolveOp op, Dims counts, int64_t side, bool keepsTies) {
  constexpr double widestRatio = 2;
  // Between them, these catch every pixel on which the change of basis could overflow.
  constexpr double leastWeight = 0x1p-60, largestPixel = 0x1p60;
  Tensor image = op.operand(0), weight = op.operand(1), kernels = largestOver(abs(weight), {2, 3});
  Tensor channels = clamp_min(largestOver(kernels, {0}), leastWeight);
  Tensor pixels = sumOver(abs(image) * prim::broadcast(channels, image.shape(), 1), {1});
  auto windows = [](Tensor input, Dims starts, int64_t stride, Dims counts, int64_t size, double fill = 0) {
    return Sliding{Shape(starts), {1, 1}, {stride, stride}, {1, 1}}.windows(input, counts, {size, size}, fill);
  };
  Tensor largest = largestOver(windows(pixels, op.getStarts(), side, counts, side + 2), {3, 4});
  Tensor totals = sumOver(windows(pixels, op.getStarts(), 1, sizesAt(op.result(), {2, 3}), 3), {3, 4});
  if (keepsTies)
    totals = where(equalsNeighbour(totals), 0, totals);
  Tensor least = prim::reduce(Combiner::min, windows(totals, {0, 0}, side, counts, side, INFINITY), {3, 4});
  // A NaN fails both tests.
  return ~((largest <= least * widestRatio) & (largest < largestPixel)) | hasMaskedFilter(weight, kernels);
}

} // namespace gradc
