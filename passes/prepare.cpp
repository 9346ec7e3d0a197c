// Moves what `forward` computes from weights alone, such as folded batch norms and Winograd's filters, into the entry
// point `prepare`, which keeps it in derived state. That runs only after the weights may have changed.
#include "ir/access.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {

/// The values that are worth keeping, in order.
static SetVector<Value> fixedValues(EntryOp forward) {
  constexpr int64_t mostGrowth = 4, smallTable = 1 << 16;
  DenseSet<Attribute> written;
  for (auto write : forward.getOps<WriteOp>())
    written.insert(write.getStateAttr());

  // For each value that is the same in every call, the size of the largest state behind it.
  DenseMap<Value, int64_t> fixed;
  // Those of them that take more work than a load.
  DenseSet<Value> worked;
  SetVector<Value> kept;
  for (Operation &op : forward.getOps()) {
    auto read = dyn_cast<ReadOp>(op);
    int64_t source = read ? read.result().numel() : 0;
    for (Value operand : op.getOperands())
      source = std::max(source, fixed.lookup(operand));
    bool isFixed =
        isPure(&op) && op.getNumResults() == 1 && op.getNumRegions() == 0 &&
        !(read && written.contains(read.getStateAttr())) &&
        llvm::all_of(op.getOperands(), [&](Value operand) { return fixed.contains(operand); }) &&
        (isa<View, ConstantOp>(op) || product(shapeOf(op.getResult(0))) <= std::max(mostGrowth * source, smallTable));
    if (!isFixed) {
      for (Value operand : op.getOperands())
        if (worked.contains(operand))
          kept.insert(viewed(operand));
      continue;
    }
    fixed[op.getResult(0)] = source;
    if (op.hasTrait<Costly>() || isa<ContractOp, ReduceOp, ScanOp, ScatterOp>(op) || (isa<CastOp>(op) && source > 0) ||
        llvm::any_of(op.getOperands(), [&](Value operand) { return worked.contains(operand); }))
      worked.insert(op.getResult(0));
  }
  return kept;
}

LogicalResult prepareWeights(ModuleOp module, const PassOptions &options) {
  auto entries = module.getOps<EntryOp>();
  auto named = [&](StringRef name) {
    return llvm::find_if(entries, [&](EntryOp entry) { return entry.getName() == name; });
  };
  if (named(prepareEntry) != entries.end())
    return options.gpu ? module.emitError("this stage was dumped for --target cpu") : success();
  if (!options.optimize || options.gpu || named(preparedEntry) == entries.end())
    return success();
  EntryOp forward = *named(preparedEntry);
  SetVector<Value> kept = fixedValues(forward);
  if (kept.empty())
    return success();

  OpBuilder builder(forward);
  ArrayAttr none = builder.getArrayAttr({});
  auto prepare = EntryOp::create(builder, forward.getLoc(), builder.getStringAttr(prepareEntry), none, none);
  builder.createBlock(&prepare.getRegion());
  DenseSet<Value> needed(kept.begin(), kept.end());
  for (Operation &op : llvm::reverse(*forward.getBody()))
    if (op.getNumResults() == 1 && needed.contains(op.getResult(0)))
      needed.insert_range(op.getOperands());
  IRMapping copies;
  for (Operation &op : forward.getOps())
    if (op.getNumResults() == 1 && needed.contains(op.getResult(0)))
      builder.clone(op, copies);

  SymbolTable symbols(module);
  for (auto [number, value] : llvm::enumerate(kept.takeVector())) {
    OpBuilder nowhere(module.getContext()), there(value.getDefiningOp());
    auto state = StateOp::create(nowhere, value.getLoc(), "derived." + std::to_string(number), Role::derived,
                                 cast<RankedTensorType>(value.getType()), nullptr, nullptr);
    StringAttr name = symbols.insert(state, prepare->getIterator());
    WriteOp::create(builder, value.getLoc(), copies.lookup(value), name);
    value.replaceAllUsesWith(ReadOp::create(there, value.getLoc(), value.getType(), name));
  }
  YieldOp::create(builder, forward.getLoc(), ValueRange());
  // Layouts are chosen in order, and those of derived state are for `forward` to choose.
  prepare->moveAfter(forward);
  eraseDeadOps(forward);
  return success();
}

} // namespace gradc
