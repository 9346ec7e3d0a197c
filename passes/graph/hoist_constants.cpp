// Constant hoisting: moves what inference computes from weights alone, such as folded batch norms and Winograd's
// filters, into the entry point `prepare`, which keeps it in derived state. That runs only after the weights may have
// changed.
#include "codegen/target/costs.h"
#include "ir/analysis/access.h"
#include "ir/analysis/liveness.h"
#include "ir/graph/entries.h"
#include "ir/graph/primitives.h"
#include "passes/passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace gradc {

/// Weights that will be rounded to bfloat16 anyway are kept so, which halves what each call fetches.
static void roundWeights(EntryOp forward, const CpuCosts &costs) {
  for (auto contract : forward.getOps<ContractOp>()) {
    for (OpOperand &factor : contract->getOpOperands()) {
      Tensor weights = factor.get();
      if (!factor.get().getDefiningOp<ReadOp>() || weights.dtype() != DType::float32 ||
          weights.numel() < costs.largeTensor)
        continue;
      OpBuilder builder(contract);
      Scope scope(builder, contract.getLoc());
      factor.set(prim::cast(prim::cast(weights, DType::bfloat16), DType::float32).value());
    }
  }
}

/// The values that are worth keeping, in order. None comes from the `own` state that each model has for itself.
static SetVector<Value> fixedValues(EntryOp forward, const DenseSet<StringRef> &own, const PassOptions &options) {
  CpuCosts costs{options.target};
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
    bool widens =
        options.target.multipliesInBf16 && isa<CastOp>(op) && dtypeOf(op.getOperand(0).getType()) == DType::bfloat16;
    bool isFixed = !widens && isPure(&op) && op.getNumResults() == 1 && op.getNumRegions() == 0 &&
                   !(read && own.contains(read.getState())) &&
                   llvm::all_of(op.getOperands(), [&](Value operand) { return fixed.contains(operand); }) &&
                   (isa<View, ConstantOp>(op) ||
                    product(shapeOf(op.getResult(0))) <= std::max(costs.mostHoistedGrowth * source, costs.smallTable));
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

/// Copies the ops behind `kept`, and adds the copy of each to `copied`.
static void copyOps(OpBuilder &builder, EntryOp forward, ArrayRef<Value> kept, SmallVectorImpl<Value> &copied) {
  DenseSet<Value> needed(kept.begin(), kept.end());
  for (Operation &op : llvm::reverse(*forward.getBody()))
    if (op.getNumResults() == 1 && needed.contains(op.getResult(0)))
      needed.insert_range(op.getOperands());
  IRMapping copies;
  for (Operation &op : forward.getOps())
    if (op.getNumResults() == 1 && needed.contains(op.getResult(0)))
      builder.clone(op, copies);
  for (Value value : kept)
    copied.push_back(copies.lookup(value));
}

void hoistConstants(ModuleOp module, const PassOptions &options) {
  if (presets::prepare.firstIn(module)) {
    if (options.target.gpu)
      throw UserError(errorMessage(module.getLoc(), "this stage was dumped for --target cpu"));
    return;
  }
  SmallVector<EntryOp> forwards = presets::forward.allIn(module);
  if (!options.optimize || options.target.gpu || forwards.empty())
    return;

  OpBuilder builder(forwards[0]);
  Location location = forwards[0].getLoc();
  DenseSet<StringRef> own = ownState(module);
  EntryOp prepare = presets::prepare.create(builder, location);
  builder.createBlock(&prepare.getRegion());
  SmallVector<Value> kept, copied;
  for (EntryOp forward : forwards) {
    if (options.target.multipliesInBf16)
      roundWeights(forward, {options.target});
    SetVector<Value> fixed = fixedValues(forward, own, options);
    copyOps(builder, forward, fixed.getArrayRef(), copied);
    llvm::append_range(kept, fixed);
  }
  auto yield = YieldOp::create(builder, location, copied);
  if (kept.empty()) {
    prepare.erase();
    return;
  }
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, prepare);

  SymbolTable symbols(module);
  DenseMap<Value, StringAttr> names;
  builder.setInsertionPoint(yield);
  for (auto [value, copy] : llvm::zip_equal(kept, yield.getOperands())) {
    OpBuilder nowhere(module.getContext()), there(value.getDefiningOp());
    StringAttr &name = names[copy];
    if (!name) {
      auto state = StateOp::create(nowhere, value.getLoc(), "derived." + std::to_string(names.size() - 1),
                                   Role::derived, cast<RankedTensorType>(value.getType()), nullptr, nullptr);
      name = symbols.insert(state, prepare->getIterator());
      WriteOp::create(builder, value.getLoc(), copy, name);
    }
    value.replaceAllUsesWith(ReadOp::create(there, value.getLoc(), value.getType(), name));
  }
  yield->setOperands({});
  // Layouts are chosen in order, and those of derived state are for `forward` to choose.
  prepare->moveAfter(forwards[0]);
  llvm::for_each(forwards, eraseDeadOps);
}

} // namespace gradc
