#include "passes/autodiff/samples.h"

#include "ir/graph/primitives.h"
#include "passes/autodiff/autodiff.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gradc::autodiff {
namespace {

using MaybeDim = std::optional<int64_t>;

MaybeDim onlyIf(bool holds, int64_t dim) { return holds ? MaybeDim(dim) : std::nullopt; }

MaybeDim positionIn(const auto &range, auto value) {
  auto found = llvm::find(range, value);
  return onlyIf(found != range.end(), found - range.begin());
}

} // namespace

MaybeDim resultDim(OpOperand &operand, int64_t dim) {
  Operation *op = operand.getOwner();
  Tensor input = operand.get(), result = op->getResult(0);
  bool first = operand.getOperandNumber() == 0;
  auto isWhole = [&](auto part) { return part.getStarts()[dim] == 0 && input.size(dim) == result.size(dim); };
  return llvm::TypeSwitch<Operation *, MaybeDim>(op)
      .Case([&](BroadcastOp view) { return view.getDims()[dim]; })
      .Case([&](TransposeOp view) { return positionIn(view.getPermutation(), dim); })
      .Case<SliceOp, PadOp>([&](auto view) { return onlyIf(view.getSteps()[dim] == 1 && isWhole(view), dim); })
      .Case([&](InsertOp insert) { return onlyIf(isWhole(insert), dim); })
      .Case<WindowOp, ConcatOp, ScanOp>([&](auto along) { return onlyIf(along.getDim() != dim, dim); })
      .Case([&](ReduceOp reduce) { return positionIn(prim::otherDims(input.rank(), reduce.getDims()), dim); })
      .Case([&](ContractOp contract) {
        Equation equation = Equation::parse(contract.getEquation());
        return positionIn(equation.result, (first ? equation.lhs : equation.rhs)[dim]);
      })
      .Case([&](GatherOp gather) { return first ? onlyIf(gather.getDims()[dim] >= 0, gather.getDims()[dim]) : dim; })
      .Case([&](ScatterOp scatter) { return first ? dim : positionIn(scatter.getDims(), dim); })
      .Case([&](ConvolveOp) { return onlyIf(first && dim == 0, dim); })
      .Default([&](Operation *) { return onlyIf(isElementwise(op), dim); });
}

bool SampleTracker::track(Block &block) {
  return llvm::all_of(block.without_terminator(), [&](Operation &op) { return track(op); });
}

bool SampleTracker::track(Operation &op) {
  if (auto loop = dyn_cast<LoopOp>(op))
    return trackLoop(loop);
  if (auto check = dyn_cast<CheckOp>(op))
    return forward(check.getInput(), check);
  return llvm::all_of(op.getOpOperands(), [&](OpOperand &operand) { return trackOperand(operand); });
}

std::optional<SampleTracker::Place> SampleTracker::placeIn(Value value) const {
  int64_t stride = strides.lookup(value);
  Dims shape = shapeOf(value);
  for (auto [dim, size] : llvm::enumerate(shape))
    if (int64_t inner = strideOf(shape, dim); inner > 0 && stride % inner == 0 && size % (stride / inner * count) == 0)
      return Place{static_cast<int64_t>(dim), stride / inner};
  return std::nullopt;
}

bool SampleTracker::trackOperand(OpOperand &operand) {
  Value result = operand.getOwner()->getResult(0);
  if (!strides.contains(operand.get()) || Tensor(result).numel() == 0)
    return true;
  if (isa<ReshapeOp>(operand.getOwner()))
    return forward(operand.get(), result);
  std::optional<Place> place = placeIn(operand.get());
  MaybeDim to = place ? resultDim(operand, place->dim) : std::nullopt;
  return to && assign(result, place->stride * strideOf(shapeOf(result), *to));
}

bool SampleTracker::trackLoop(LoopOp loop) {
  Block &body = *loop.getBody();
  for (auto [operand, argument] : llvm::zip_equal(loop.getInputs(), body.getArguments()))
    if (strides.contains(operand) &&
        (Tensor(argument).numel() % (strides.lookup(operand) * count) != 0 || !forward(operand, argument)))
      return false;
  for (size_t known = 0; std::exchange(known, strides.size()) != strides.size();) {
    if (!track(body))
      return false;
    for (auto [i, yielded, result] : llvm::enumerate(loop.getYielded(), loop.getResults()))
      if (!forward(yielded, result) || (i < loop.getCarried() && !forward(yielded, body.getArgument(i))))
        return false;
  }
  return true;
}

bool keepsSamplesApart(Block &block, Value result, int64_t batchDims) {
  Value argument = block.getArgument(0);
  return llvm::all_of(llvm::seq(batchDims), [&](int64_t dim) {
    SampleTracker tracker(shapeOf(argument)[dim]);
    tracker.assign(argument, strideOf(shapeOf(argument), dim));
    return tracker.count == 1 || (tracker.track(block) && tracker.assign(result, strideOf(shapeOf(result), dim)));
  });
}

} // namespace gradc::autodiff
