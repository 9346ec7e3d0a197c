// Adds `rank_gradients` and `rank_apply`, or refuses a model whose ranks would drift apart. It expects derivatives to
// be expanded.
//
// The ranks' step is to be that of one process with all their rows. So the losses of the ranks, and their gradients,
// are added up if the loss is a sum over the rows; averaged if it is a mean; and weighted by their denominators if it
// is a weighted mean. Statistics that the model keeps of its rows are averaged too.
#include "ir/graph/entries.h"
#include "ir/graph/primitives.h"
#include "ir/ops/support/ops.h"
#include "passes/passes.h"
#include "passes/training/loss_form.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace gradc::training {
namespace {

using autodiff::ValueSet;

/// What depends on `values`, or on the state that `picks`.
ValueSet dependents(Block &body, ValueSet values, function_ref<bool(StringRef)> picks) {
  for (ReadOp read : body.getOps<ReadOp>())
    if (picks(read.getState()))
      values.insert(read);
  autodiff::addDependents(body, values);
  return values;
}

Operation *behindCasts(Value value) {
  while (isa_and_present<CastOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp();
}

class Distributor {
public:
  Distributor(ModuleOp module, EntryOp gradients, EntryOp apply)
      : module(module), symbols(module), builder(module.getContext()), scope(builder, module.getLoc()),
        gradients(copy(gradients, presets::rankGradients)), apply(copy(apply, presets::rankApply)),
        batch(this->gradients) {}

  void run(const PassOptions &options) {
    Block &body = *gradients.getBody();
    Operation *yield = body.getTerminator();
    SmallVector<Value> shared(yield->getOperands());
    size_t weighted = shared.size();
    SmallVector<WriteOp> statistics = findStatistics();
    for (WriteOp write : statistics)
      shared.push_back(write.getValue());
    bool inDoubles = llvm::any_of(shared, [](Tensor value) { return value.dtype() == DType::float64; });
    DType dtype = inDoubles ? DType::float64 : DType::float32;

    builder.setInsertionPoint(yield);
    LossForm form = findForm(options);
    Tensor one = prim::full({}, 1, dtype), weight = weightOf(form.denominators);
    for (auto [i, value] : llvm::enumerate(shared)) {
      Tensor sent = prim::cast(value, dtype);
      // A rank with nothing that counts has the loss 0 / 0.
      value = (weight && i < weighted ? where(weight == 0, 0, sent * prim::cast(weight, dtype)) : sent).value();
    }
    shared.append({weight ? prim::cast(weight, dtype).value() : one.value(), one.value()});
    yield->setOperands(shared);

    auto nameOf = [&](size_t i) -> Attribute { return builder.getStringAttr("ranks." + Twine(i)); };
    gradients.setOutputsAttr(builder.getArrayAttr(llvm::map_to_vector(llvm::seq(shared.size()), nameOf)));
    receive(shared, statistics, form.isSum);
  }

private:
  EntryOp copy(EntryOp entry, const Preset &preset) {
    builder.setInsertionPointAfter(presets::trainStep.firstIn(module));
    auto twin = cast<EntryOp>(builder.clone(*entry));
    preset.applyTo(twin);
    return twin;
  }

  Role roleOf(StringRef state) const { return symbols.lookup<StateOp>(state).getRole(); }

  /// The writes that differ from rank to rank.
  SmallVector<WriteOp> findStatistics() {
    Block &body = *gradients.getBody();
    ValueSet differing =
        dependents(body, {body.args_begin(), body.args_end()}, [](StringRef name) { return name == abi::seedState; });
    SmallVector<WriteOp> writes;
    llvm::StringSet<> written;
    for (WriteOp write : body.getOps<WriteOp>())
      if (differing.contains(write.getValue()))
        written.insert(writes.emplace_back(write).getState());
    auto feedsLoss = [&](function_ref<bool(StringRef)> picks) {
      return dependents(body, {}, picks).contains(body.getTerminator()->getOperand(0));
    };
    bool anyFeedsLoss = feedsLoss([&](StringRef name) { return written.contains(name); });
    for (WriteOp write : writes) {
      StringRef state = write.getState();
      scope.location = write.getLoc();
      if (roleOf(state) == Role::parameter ||
          (anyFeedsLoss && feedsLoss([&](StringRef name) { return name == state; })))
        fail("it changes '{0}' by the rows that it sees, and the loss depends on that, so with --distributed each rank "
             "would train another model",
             state);
      if (!isFloat(dtypeOf(write.getValue().getType())))
        fail("it changes '{0}' by the rows that it sees, and --distributed can average only floats over the ranks",
             state);
    }
    scope.location = module.getLoc();
    return writes;
  }

  /// The same graph after autodiff with another size for one dim, or null if it cannot be had.
  OwningOpRef<ModuleOp> rebuilt(const GraphBuilder &build, DimOp dim, int64_t size) {
    std::map<std::string, int64_t> sizes;
    for (DimOp declared : module.getOps<DimOp>())
      sizes[declared.getName().str()] = declared == dim ? size : declared.getSize();
    try {
      OwningOpRef<ModuleOp> other = build(sizes);
      differentiate(*other, {});
      return other;
    } catch (const UserError &) {
      return nullptr;
    }
  }

  /// The graph with twice the rows, if a dim counts them. Its entry point `gradients` is decomposed.
  OwningOpRef<ModuleOp> doubled(const GraphBuilder &build) {
    for (DimOp dim : module.getOps<DimOp>()) {
      OwningOpRef<ModuleOp> graph =
          build && dim.getSize() == batch.rows() ? rebuilt(build, dim, 2 * batch.rows()) : nullptr;
      if (EntryOp entry = graph ? presets::gradients.firstIn(*graph) : nullptr;
          entry && RowTotals(entry).rows() == 2 * batch.rows())
        return graph;
    }
    return nullptr;
  }

  LossForm findForm(const PassOptions &options) {
    if (options.rankLoss != RankLoss::derived)
      return {.isSum = options.rankLoss == RankLoss::sum};
    OwningOpRef<ModuleOp> twin = doubled(options.rebuild);
    ValueSet trained =
        dependents(*gradients.getBody(), {}, [&](StringRef name) { return roleOf(name) == Role::parameter; });
    return formOfLoss(gradients, batch, twin ? presets::gradients.firstIn(*twin) : nullptr, trained);
  }

  /// A denominator over the number of its terms, which is 1 if they all count fully.
  Tensor shareOf(Value denominator) const {
    if (!denominator)
      return prim::full({}, 1, DType::float32);
    Operation *total = behindCasts(denominator);
    int64_t terms = batch.totals.contains(total) ? Tensor(total->getOperand(0)).numel() : 1;
    return prim::reshape(widen(denominator), {}) / terms;
  }

  /// The weight of this rank's loss, or none if all ranks have the same. One weight must serve all the means.
  Tensor weightOf(ArrayRef<Value> denominators) {
    const Value *first = llvm::find_if(denominators, [](Value each) { return each != nullptr; });
    if (first == denominators.end())
      return {};
    Scope node(builder, first->getLoc());
    Tensor weight = shareOf(*first);
    for (Value other : denominators)
      if (other != *first)
        weight = prim::check(weight, weight == shareOf(other),
                             "the loss has several means that weigh the rows differently, so with --distributed the "
                             "loss of all the rows does not follow from the ranks' own; compile with --rank-loss mean "
                             "to average those");
    return weight;
  }

  /// Makes `apply` take the sums of `shared`: the loss, the gradients, the statistics, the weight and a one.
  void receive(ArrayRef<Value> shared, ArrayRef<WriteOp> statistics, bool summed) {
    Block &body = *apply.getBody();
    unsigned count = body.getNumArguments();
    for (Value value : shared)
      body.addArgument(value.getType(), value.getLoc());
    auto sums = body.getArguments().drop_front(count);
    builder.setInsertionPointToStart(&body);
    Tensor ranks = sums.back(), factor = (summed ? ranks : 1) / Tensor(sums[sums.size() - 2]);
    auto joined = [&](Tensor sum) { return sum * factor; };
    for (unsigned i = 0; i < count; ++i) {
      Value gradient = body.getArgument(i);
      gradient.replaceAllUsesWith(prim::cast(joined(sums[1 + i]), dtypeOf(gradient.getType())).value());
    }

    builder.setInsertionPoint(body.getTerminator());
    for (auto [write, sum] : llvm::zip(statistics, sums.drop_front(1 + count))) {
      WriteOp own = write;
      build<WriteOp>(prim::cast(Tensor(sum) / ranks, dtypeOf(own.getValue().getType())).value(), own.getState());
      own.erase();
    }
    body.getTerminator()->setOperands(joined(sums[0]).value());
    body.eraseArguments(0, count);
    apply.setInputsAttr(gradients.getOutputs());
    apply.setOutputsAttr(builder.getStrArrayAttr({"loss"}));
  }

  ModuleOp module;
  SymbolTable symbols;
  OpBuilder builder;
  Scope scope;
  EntryOp gradients, apply;
  RowTotals batch;
};

} // namespace
} // namespace gradc::training

void gradc::addRankEntries(ModuleOp module, const PassOptions &options) {
  if (!options.distributed)
    return;
  EntryOp gradients = presets::gradients.firstIn(module), apply = presets::apply.firstIn(module);
  if (!gradients || !apply || !presets::trainStep.firstIn(module))
    throw UserError(errorMessage(module.getLoc(), R"(--distributed needs a graph with a "loss" and an "optimizer")"));
  if (gradients.getOutputs().getValue().drop_front() != apply.getInputs().getValue())
    throw UserError(errorMessage(module.getLoc(), R"(--distributed needs the parameters' gradients, and so no "wrt")"));
  training::Distributor(module, gradients, apply).run(options);
}
