#include "passes/fusion/recompute.h"

#include "ir/access.h"

using namespace mlir;

namespace gradc {

Depths depthsIn(Block &block) {
  Depths depths;
  for (Operation &op : block) {
    int deepest = 0;
    for (Value operand : op.getOperands())
      deepest = std::max(deepest, depths.lookup(operand.getDefiningOp()));
    depths[&op] = deepest + isa<ContractOp>(op);
  }
  return depths;
}

/// The cheap ops that lead from a tensor that is kept anyway to `value`, from the last to the first. Or none.
static SmallVector<Operation *> wayTo(Value value, function_ref<bool(Value)> isKept) {
  constexpr size_t longestWay = 3;
  SmallVector<Operation *> way;
  while (!isKept(value)) {
    Operation *op = value.getDefiningOp();
    if (!op || !op->hasTrait<Pointwise>() || op->hasTrait<Costly>() || way.size() == longestWay)
      return {};
    auto large = llvm::filter_to_vector(op->getOperands(), [](Value operand) {
      return !isa_and_present<BroadcastOp, ConstantOp>(operand.getDefiningOp());
    });
    if (large.size() != 1)
      return {};
    way.push_back(op);
    value = large[0];
  }
  return way;
}

void recomputeOperands(Block &block) {
  constexpr int64_t fewestElements = 1 << 14;
  Depths depths = depthsIn(block);
  auto isLate = [&](Operation *user, Value value) {
    return depths.lookup(user) > depths.lookup(value.getDefiningOp()) + 1;
  };
  auto isKept = [&](Value value) {
    return llvm::any_of(value.getUsers(),
                        [&](Operation *user) { return user->hasTrait<Pointwise>() && isLate(user, value); });
  };
  IRMapping copies;
  for (ContractOp contract : block.getOps<ContractOp>()) {
    for (OpOperand &factor : contract->getOpOperands()) {
      OpOperand *use = &factor;
      while (use->get().getDefiningOp<ReshapeOp>() &&
             llvm::all_of(use->get().getUsers(), [&](Operation *user) { return isLate(user, use->get()); }))
        use = &use->get().getDefiningOp()->getOpOperand(0);
      Value value = use->get();
      bool usedEarly = llvm::any_of(value.getUsers(),
                                    [&](Operation *user) { return isa<ContractOp>(user) && !isLate(user, value); });
      if (!isLate(contract, value) || !usedEarly || product(shapeOf(value)) < fewestElements)
        continue;
      OpBuilder builder(use->getOwner());
      if (SmallVector<Operation *> way = wayTo(value, isKept); !way.empty() && !copies.contains(value)) {
        for (Operation *op : llvm::reverse(way))
          builder.clone(*op, copies);
        copies.lookup(value).getDefiningOp()->setAttr(lateAttribute, builder.getUnitAttr());
      }
      if (Value copy = copies.lookupOrNull(value); copy && copy.getDefiningOp()->isBeforeInBlock(use->getOwner()))
        use->set(copy);
    }
  }
}

} // namespace gradc
