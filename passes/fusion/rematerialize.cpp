// A weight's gradient needs the output of the norm before it, which is a scale and a shift away from what that norm's
// own gradient needs. This has such an operand computed again just before its late contraction, so that it need not be
// kept. It expects decomposed graphs.
#include "codegen/target/costs.h"
#include "ir/analysis/access.h"
#include "passes/fusion/depths.h"
#include "passes/passes.h"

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

static void rematerializeIn(Block &block, const CpuCosts &costs) {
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
      if (!isLate(contract, value) || !usedEarly || product(shapeOf(value)) < costs.largeTensor)
        continue;
      OpBuilder builder(use->getOwner());
      if (SmallVector<Operation *> way = wayTo(value, isKept); !way.empty() && !copies.contains(value)) {
        for (Operation *op : llvm::reverse(way))
          builder.clone(*op, copies);
        attach<RematerializedAttr>(copies.lookup(value).getDefiningOp());
      }
      if (Value copy = copies.lookupOrNull(value); copy && copy.getDefiningOp()->isBeforeInBlock(use->getOwner()))
        use->set(copy);
    }
  }
}

void rematerialize(ModuleOp module, const PassOptions &options) {
  if (!options.optimize || options.target.gpu)
    return;
  eraseDeadOps(module);
  module.walk([&](Block *block) { rematerializeIn(*block, {options.target}); });
}

} // namespace gradc
