// A Jacobian is a linear map applied to every unit vector. The map is built once and then batched, so that its products
// with vectors become products with matrices. It goes from the output back or from the input forward, whichever has
// fewer elements: the two cost the same for one vector. Either way, the same elements of the result are finite.
#include "ir/graph/loop.h"
#include "ir/graph/origin.h"
#include "ir/ops/support/ops.h"
#include "passes/autodiff/autodiff.h"

#include <cmath>

using namespace mlir;

namespace gradc::autodiff {
namespace {

/// The derivative of `output` for `input`, as ops on one direction, in a block of their own.
class LinearMap {
public:
  LinearMap(Tensor output, Tensor input, bool forward) : forward(forward) {
    Location location = Scope::current().location;
    OpBuilder builder(location.getContext());
    builder.setInsertionPointToEnd(&block);
    Scope scope(builder, location);
    Tensor direction = block.addArgument((forward ? input : output).type(), location);
    // The backward map is linear, so its own gradient is the forward map, at whatever point it is taken.
    Tensor seed = forward ? zerosLike(output.value()) : direction;
    result = vjp(output.value(), seed, input.value()).front();
    Tensor backward = result;
    if (forward && result)
      result = vjp(result.value(), direction, seed.value()).front();
    ValueSet singular;
    if (result)
      addSingular(*output.value().getParentBlock(), singular);
    else
      result = zerosLike((forward ? output : input).value());
    bool isSingular = singular.contains(output.value());
    SmallVector<Value> results{result.value()};
    if (isSingular && forward)
      results.push_back(isnan(backward).value());
    auto yield = build<YieldOp>(results);
    trimLoops(block);
    result = yield.getOperand(0);
    if (!isSingular)
      return;
    addSingular(block, singular);
    // Going back through an inner gradient is going forward through the function, and meets the same slopes.
    keepZeroTangents(block, seed.value(), singular, [](Operation *op) {
      return isElementwise(op) && originOf(op->getLoc()).phase == Phase::backward;
    });
    if (forward) {
      undefined = yield.getOperand(1);
      keepZeroTangents(block, direction.value(), singular, [](Operation *) { return true; });
    }
  }

  bool isPerSample(int64_t batchDims) { return keepsSamplesApart(block, result.value(), batchDims); }

  /// The Jacobian as [samples, output elements, input elements]. One direction serves all samples.
  Tensor matrix(int64_t samples) {
    Tensor direction = block.getArgument(0);
    int64_t count = direction.numel() / samples;
    Shape flat{count, samples, count}, shape{count};
    llvm::append_range(shape, direction.shape());
    Tensor row = prim::iota(flat, 0), column = prim::iota(flat, 2);
    Vmap vmap(count);
    vmap.vary(direction.value(),
              prim::reshape(prim::cast(prim::compare(Predicate::eq, row, column), direction.dtype()), shape));
    for (Operation &op : block.without_terminator())
      vmap.copy(&op);
    Tensor images = prim::reshape(vmap.batched(result.value()), {count, samples, result.numel() / samples});
    Tensor whole = prim::transpose(images, forward ? Shape{1, 2, 0} : Shape{1, 0, 2});
    if (!undefined)
      return whole;
    return where(prim::reshape(vmap.copyOf(undefined.value()), {samples, 1, count}) & isfinite(whole), NAN, whole);
  }

private:
  bool forward;
  Block block;
  Tensor result;
  /// In forward mode, the elements of the input for which even a seed of zeros gives NaN, so that no gradient is
  /// finite. None if there can be no such element.
  Tensor undefined;
};

} // namespace

Tensor expandJacobian(JacobianOp op) {
  Tensor output = op.getOutput(), input = op.getInput();
  if (op.result().numel() == 0)
    return {};
  int64_t samples = product(shapeOf(op.getInput()).take_front(op.getBatchDims()));
  LinearMap map(output, input, /*forward=*/input.numel() < output.numel());
  if (map.isPerSample(op.getBatchDims()))
    return prim::cast(map.matrix(samples), input.dtype());

  // Samples may act on each other, so the blocks are picked from the whole Jacobian.
  int64_t rows = output.numel() / samples, columns = input.numel() / samples;
  Tensor whole = prim::reshape(map.matrix(1), {samples, rows, samples, columns});
  return prim::cast(prim::gather(whole, prim::iota({samples, rows, columns}, 0), {0, 1, -1, 2}), input.dtype());
}

} // namespace gradc::autodiff
