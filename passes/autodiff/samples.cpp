// Follows the number of a sample through ops. In each value it is `(position / stride) % count`, for a row-major
// position, which a reshape leaves as it is.
#include "ir/primitives.h"
#include "passes/autodiff/autodiff.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gradc::autodiff {
namespace {

using MaybeDim = std::optional<int64_t>;

int64_t strideOf(Dims shape, int64_t dim) { return product(shape.drop_front(dim + 1)); }
MaybeDim onlyIf(bool holds, int64_t dim) { return holds ? MaybeDim(dim) : std::nullopt; }

MaybeDim positionIn(const auto &range, auto value) {
  auto found = llvm::find(range, value);
  return onlyIf(found != range.end(), found - range.begin());
}

/// The dimension of the result that `dim` of `operand` becomes, if the op does not move or mix elements along it.
MaybeDim follow(OpOperand &operand, int64_t dim) {
  Operation *op = operand.getOwner();
  Tensor input = operand.get(), result = op->getResult(0);
  bool first = operand.getOperandNumber() == 0;
  return llvm::TypeSwitch<Operation *, MaybeDim>(op)
      .Case([&](BroadcastOp view) { return view.getDims()[dim]; })
      .Case([&](TransposeOp view) { return positionIn(view.getPermutation(), dim); })
      .Case<SliceOp, PadOp>(
          [&](auto view) { return onlyIf(view.getSteps()[dim] == 1 && input.size(dim) == result.size(dim), dim); })
      .Case<WindowOp, ConcatOp, ScanOp>([&](auto along) { return onlyIf(along.getDim() != dim, dim); })
      .Case([&](ReduceOp reduce) { return positionIn(prim::otherDims(input.rank(), reduce.getDims()), dim); })
      .Case([&](ContractOp contract) {
        Equation equation = Equation::parse(contract.getEquation());
        return positionIn(equation.result, (first ? equation.lhs : equation.rhs)[dim]);
      })
      .Case([&](GatherOp gather) { return onlyIf(first && gather.getDims()[dim] >= 0, gather.getDims()[dim]); })
      .Case([&](ScatterOp scatter) { return first ? dim : positionIn(scatter.getDims(), dim); })
      .Case<ConvolveOp, CheckOp>([&](auto) { return onlyIf(first && (dim == 0 || isa<CheckOp>(op)), dim); })
      .Default([&](Operation *) { return onlyIf(isElementwise(op), dim); });
}

/// Each method returns false once samples may have mixed.
struct Tracker {
  bool assign(Value value, int64_t stride) { return strides.try_emplace(value, stride).first->second == stride; }
  bool forward(Value from, Value to) { return !strides.contains(from) || assign(to, strides.lookup(from)); }

  bool track(Block &block) {
    return llvm::all_of(block, [&](Operation &op) {
      if (auto loop = dyn_cast<LoopOp>(op))
        return track(loop);
      return isa<YieldOp>(op) || llvm::all_of(op.getOpOperands(), [&](OpOperand &operand) { return track(operand); });
    });
  }

  bool track(OpOperand &operand) {
    Value result = operand.getOwner()->getResult(0);
    if (!strides.contains(operand.get()) || Tensor(result).numel() == 0)
      return true;
    if (isa<ReshapeOp>(operand.getOwner()))
      return forward(operand.get(), result);
    int64_t stride = strides.lookup(operand.get());
    Dims shape = shapeOf(operand.get());
    for (auto [dim, size] : llvm::enumerate(shape)) {
      int64_t inner = strideOf(shape, dim);
      if (stride % inner != 0 || size % (stride / inner * count) != 0)
        continue;
      MaybeDim to = follow(operand, dim);
      return to && assign(result, stride / inner * strideOf(shapeOf(result), *to));
    }
    return false;
  }

  bool track(LoopOp loop) {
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

  int64_t count;
  DenseMap<Value, int64_t> strides;
};

} // namespace

bool keepsSamplesApart(Block &block, Value result, int64_t batchDims) {
  Value argument = block.getArgument(0);
  return llvm::all_of(llvm::seq(batchDims), [&](int64_t dim) {
    Tracker tracker{shapeOf(argument)[dim], {{argument, strideOf(shapeOf(argument), dim)}}};
    return tracker.count == 1 || (tracker.track(block) && tracker.assign(result, strideOf(shapeOf(result), dim)));
  });
}

} // namespace gradc::autodiff
