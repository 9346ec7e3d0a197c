// Moves what `forward` computes from weights alone, such as folded batch norms and Winograd's filters, into the entry
// point `prepare`, which keeps it in derived state. That runs only after the weights may have changed.
#include "ir/access.h"
#include "ir/primitives.h"
#include "passes/passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace gradc {

/// Weights that will be rounded to bfloat16 anyway are kept so, which halves what each call fetches.
static void roundWeights(EntryOp forward) {
  constexpr int64_t fewestWeights = 1 << 14;
  for (auto contract : forward.getOps<ContractOp>()) {
    for (OpOperand &factor : contract->getOpOperands()) {
      Tensor weights = factor.get();
      if (!factor.get().getDefiningOp<ReadOp>() || weights.dtype() != DType::float32 || weights.numel() < fewestWeights)
        continue;
      OpBuilder builder(contract);
      Scope scope(builder, contract.getLoc());
      factor.set(prim::cast(prim::cast(weights, DType::bfloat16), DType::float32).value());
    }
  }
}

/// The values that are worth keeping, in order.
static SetVector<Value> fixedValues(EntryOp forward, const PassOptions &options) {
  constexpr int64_t mostGrowth = 4, smallTable = 1 << 16;
  // Models that share their weights each have this state for themselves.
  DenseSet<Attribute> written;
  for (auto state : forward->getParentOfType<ModuleOp>().getOps<StateOp>())
    if (state.getRole() == Role::random)
      written.insert(FlatSymbolRefAttr::get(state));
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
    bool widens = options.bf16 && isa<CastOp>(op) && dtypeOf(op.getOperand(0).getType()) == DType::bfloat16;
    bool isFixed =
        !widens && isPure(&op) && op.getNumResults() == 1 && op.getNumRegions() == 0 &&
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

LogicalResult prepareWeights(ModuleOp module, const PassOptions &options) {
  auto named = [&](StringRef name) {
    return llvm::filter_to_vector(module.getOps<EntryOp>(), [&](EntryOp entry) { return entry.getName() == name; });
  };
  if (!named(prepareEntry).empty())
    return options.gpu ? module.emitError("this stage was dumped for --target cpu") : success();
  // There is one for each combination of sizes.
  auto forwards = named(preparedEntry);
  if (!options.optimize || options.gpu || forwards.empty())
    return success();

  OpBuilder builder(forwards[0]);
  Location location = forwards[0].getLoc();
  ArrayAttr none = builder.getArrayAttr({});
  auto prepare = EntryOp::create(builder, location, builder.getStringAttr(prepareEntry), none, none);
  builder.createBlock(&prepare.getRegion());
  SmallVector<Value> kept, copied;
  for (EntryOp forward : forwards) {
    if (options.bf16)
      roundWeights(forward);
    SetVector<Value> own = fixedValues(forward, options);
    copyOps(builder, forward, own.getArrayRef(), copied);
    llvm::append_range(kept, own);
  }
  auto yield = YieldOp::create(builder, location, copied);
  if (kept.empty()) {
    prepare.erase();
    return success();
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
  return success();
}

} // namespace gradc
