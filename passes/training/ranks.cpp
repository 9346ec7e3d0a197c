// The ranks' step is to be that of one process with all their rows. So the losses of the ranks, and their gradients,
// are added up if the loss is a sum over the rows; weighted by their denominators if it is one such sum over another;
// and otherwise averaged. Statistics that the model keeps of its rows are averaged too.
#include "ir/library/support/ops.h"
#include "ir/primitives.h"
#include "passes/training/totals.h"
#include "passes/training/training.h"
#include "runtime/training.h"

#include "llvm/ADT/StringSet.h"

#include <numeric>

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

/// Whether `loss` grows as the number of rows does.
bool isSum(Block &body, const RowTotals &batch, Value loss) {
  // The power of the number of rows that each value goes with; NaN if there is no one power.
  DenseMap<Value, double> powers;
  for (Operation &op : body) {
    auto power = [&](unsigned i) { return powers.lookup(op.getOperand(i)); };
    auto all = llvm::map_to_vector(llvm::seq(op.getNumOperands()), power);
    double result = llvm::all_of(all, [](double one) { return one == 0; }) ? 0 : NAN;
    if (batch.totals.contains(&op))
      result = batch.totals.lookup(&op) == Combiner::add ? std::accumulate(all.begin(), all.end(), 1.0) : power(0);
    else if (isa<View, CastOp, NegOp, ReduceOp>(op) || (isa<AddOp, SubOp>(op) && power(0) == power(1)))
      result = power(0);
    else if (isa<MulOp>(op))
      result = power(0) + power(1);
    else if (isa<DivOp>(op))
      result = power(0) - power(1);

    // A mean is a sum over a constant that counts the rows.
    if (isa<DivOp>(op) && result == 1 && batch.followsTotals(op.getOperand(0))) {
      Value divisor = op.getOperand(1);
      while (isa_and_present<View, CastOp>(divisor.getDefiningOp()))
        divisor = divisor.getDefiningOp()->getOperand(0);
      if (std::optional<double> count = Tensor(divisor).splat(); count && std::fmod(*count, batch.rows()) == 0)
        result = 0;
    }
    for (Value value : op.getResults())
      powers[value] = result;
  }
  return powers.lookup(loss) == 1;
}

class Distributor {
public:
  Distributor(ModuleOp module, EntryOp gradients, EntryOp apply)
      : module(module), symbols(module), builder(module.getContext()), scope(builder, module.getLoc()),
        gradients(copy(gradients, abi::rankGradientsEntry)), apply(copy(apply, abi::rankApplyEntry)),
        batch(this->gradients) {}

  void run() {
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
    bool summed = isSum(body, batch, shared[0]);
    Tensor one = prim::full({}, 1, dtype), weight = weightOf(shared[0]);
    for (auto [i, value] : llvm::enumerate(shared)) {
      Tensor sent = prim::cast(value, dtype);
      // A rank with nothing that counts has the loss 0 / 0.
      value = (weight && i < weighted ? where(weight == 0, 0, sent * prim::cast(weight, dtype)) : sent).value();
    }
    shared.append({weight ? prim::cast(weight, dtype).value() : one.value(), one.value()});
    yield->setOperands(shared);

    auto nameOf = [&](size_t i) -> Attribute { return builder.getStringAttr("ranks." + Twine(i)); };
    gradients.setOutputsAttr(builder.getArrayAttr(llvm::map_to_vector(llvm::seq(shared.size()), nameOf)));
    receive(shared, statistics, summed);
  }

private:
  EntryOp copy(EntryOp entry, StringRef name) {
    builder.setInsertionPointAfter(findEntry(module, "train_step"));
    auto twin = cast<EntryOp>(builder.clone(*entry));
    twin.setName(name);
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

  /// For a loss that is a sum over a sum that no parameter has a part in: the latter, scaled to about 1.
  Tensor weightOf(Value loss) {
    auto ratio = dyn_cast_or_null<DivOp>(behindCasts(loss));
    auto isSumOverRows = [&](Value part) {
      Operation *op = behindCasts(part);
      return batch.totals.contains(op) && batch.totals.lookup(op) == Combiner::add;
    };
    if (!ratio || !llvm::all_of(ratio->getOperands(), isSumOverRows))
      return {};
    ValueSet trained =
        dependents(*gradients.getBody(), {}, [&](StringRef name) { return roleOf(name) == Role::parameter; });
    if (trained.contains(ratio.getRhs()))
      return {};
    return prim::reshape(widen(ratio.getRhs()), {}) / Tensor(behindCasts(ratio.getRhs())->getOperand(0)).numel();
  }

  /// Makes `apply` take the sums of `shared`: the loss, the gradients, the statistics, the weight and a one.
  void receive(ArrayRef<Value> shared, ArrayRef<WriteOp> statistics, bool summed) {
    Block &body = *apply.getBody();
    unsigned count = body.getNumArguments();
    for (Value value : shared)
      body.addArgument(value.getType(), value.getLoc());
    auto sums = body.getArguments().drop_front(count);
    builder.setInsertionPointToStart(&body);
    Tensor factor = 1 / Tensor(sums[sums.size() - 2]), ranks = sums.back();
    auto joined = [&](Tensor sum) { return summed ? sum : sum * factor; };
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

void addRankEntries(ModuleOp module) {
  EntryOp gradients = findEntry(module, "gradients"), apply = findEntry(module, "apply");
  if (!gradients || !apply || !findEntry(module, "train_step"))
    throw UserError(errorMessage(module.getLoc(), R"(--distributed needs a graph with a "loss" and an "optimizer")"));
  if (gradients.getOutputs().getValue().drop_front() != apply.getInputs().getValue())
    throw UserError(errorMessage(module.getLoc(), R"(--distributed needs the parameters' gradients, and so no "wrt")"));
  Distributor(module, gradients, apply).run();
}

} // namespace gradc::training
