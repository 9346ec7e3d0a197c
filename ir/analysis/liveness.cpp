#include "ir/analysis/liveness.h"

#include "ir/analysis/access.h"
#include "ir/graph/entries.h"

using namespace mlir;

namespace gradc {

Liveness::Liveness(Block &block) {
  for (Operation &op : block)
    for (Value value : llvm::concat<Value>(op.getOperands(), op.getResults()))
      lastUse[ownerOf(value)] = &op;
}

bool Liveness::needsPlace(OpResult result) const {
  return !isa<ReadOp, ConstantOp>(result.getOwner()) && !updatedBy(result) && !isa<YieldOp>(lastUse.at(result)) &&
         bytesOf(result.getType()) > 0;
}

SetVector<Value> Liveness::dyingAt(Operation *op) const {
  SetVector<Value> dying;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (Value owner = ownerOf(value); owner.getParentBlock() == op->getBlock() && lastUse.at(owner) == op)
      dying.insert(owner);
  return dying;
}

bool canOverwrite(SymbolTable &symbols, OpResult result, Value owner) {
  auto kernel = dyn_cast<KernelOp>(result.getOwner());
  if (!kernel || owner.getDefiningOp() == kernel || owner.getType() != result.getType() ||
      layoutOf(symbols, owner) != layoutOf(symbols, result))
    return false;
  IndexSpace space;
  Indices axes = space.iterate(kernel.getExtents());
  Indices given = resultIndex(rootOf(result), pointOf(rootOf(result), axes));
  return llvm::all_of(accessesOf(space, kernel, axes),
                      [&](const Access &access) { return ownerOf(access.tensor) != owner || access.isAt(given); });
}

DenseSet<StringRef> ownState(ModuleOp graph) {
  DenseSet<StringRef> own;
  for (auto state : graph.getOps<StateOp>())
    if (state.getRole() == Role::random)
      own.insert(state.getSymName());
  for (EntryOp entry : presets::forward.allIn(graph))
    entry.walk([&](WriteOp write) { own.insert(write.getState()); });
  return own;
}

} // namespace gradc
