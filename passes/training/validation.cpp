#include "ir/graph/entries.h"
#include "ir/graph/primitives.h"
#include "ir/ops/support/ops.h"
#include "passes/passes.h"
#include "passes/training/totals.h"

using namespace mlir;

namespace gradc::training {
namespace {

constexpr DType wide = DType::float64;

/// One of the entry point's vectors of totals. All are reserved before the first is entered.
class Ledger {
public:
  Ledger(Block &body, Location location) : before(body.addArgument(prim::tensorType({0}, wide), location)) {}

  void reserve(Tensor total) { before.setType(prim::tensorType({Tensor(before).numel() + total.numel()}, wide)); }

  /// Joins `total` with that of the batches before.
  Tensor enter(Tensor total, Tensor (*join)(Tensor, Tensor)) {
    Tensor earlier = prim::slice(before, 0, used, total.numel());
    used += total.numel();
    after.push_back(join(earlier, prim::reshape(prim::cast(total, wide), {total.numel()})));
    return prim::reshape(after.back(), total.shape());
  }

  Value result() const { return after.empty() ? prim::full({0}, 0, wide).value() : prim::concat(after, 0).value(); }

private:
  Value before;
  int64_t used = 0;
  SmallVector<Tensor> after;
};

class Accumulator {
public:
  explicit Accumulator(EntryOp entry)
      : entry(entry), body(*entry.getBody()), batch(entry), builder(body.getTerminator()),
        scope(builder, entry.getLoc()),
        counts(body.addArgument(prim::tensorType({batch.rows()}, DType::boolean), entry.getLoc())),
        scale(body.addArgument(prim::tensorType({}, wide), entry.getLoc())), sums(body, entry.getLoc()),
        maxima(body, entry.getLoc()) {}

  void run() {
    Operation *yield = body.getTerminator();
    Operation *obstacle = batch.mixing ? batch.mixing : findFractions();
    // Only a batch of one row gives a scalar that has rows.
    if (obstacle || llvm::any_of(yield->getOperands(), [&](Value score) { return batch.hasRows(score); }))
      averageBatches(obstacle ? obstacle->getLoc() : entry.getLoc());
    else
      accumulateTotals();

    builder.setInsertionPoint(yield);
    yield->insertOperands(0, {sums.result(), maxima.result()});
    auto namesOf = [](ArrayAttr names) { return llvm::to_vector(names.getAsValueRange<StringAttr>()); };
    SmallVector<StringRef> inputs = namesOf(entry.getInputs()), outputs = namesOf(entry.getOutputs());
    inputs.append({"validate.counts", "validate.scale", "validate.sums", "validate.maxima"});
    outputs.insert(outputs.begin(), {"sums", "maxima"});
    entry.setInputsAttr(builder.getStrArrayAttr(inputs));
    entry.setOutputsAttr(builder.getStrArrayAttr(outputs));
  }

private:
  /// A count that is scaled is no longer whole, so what is computed from it must be in floats. Returns an op that
  /// cannot be.
  Operation *findFractions() {
    for (Operation &op : body.without_terminator()) {
      bool whole = op.getNumResults() > 0 && !isFloat(dtypeOf(op.getResult(0).getType()));
      if (batch.totals.contains(&op)) {
        if (whole && batch.totals.lookup(&op) == Combiner::add)
          fractions.insert(op.getResult(0));
      } else if (autodiff::readsAny(&op, fractions) && !isa<CompareOp>(op) && (whole || !isa<CastOp>(op))) {
        if (!isa<AddOp, SubOp, MulOp, MaxOp, MinOp, SelectOp, ReduceOp, ReshapeOp, BroadcastOp>(op))
          return &op;
        fractions.insert(op.getResult(0));
      }
    }
    return nullptr;
  }

  Tensor sum(Tensor total) { return sums.enter(total, prim::apply<AddOp, Tensor, Tensor>) * scale; }
  Tensor largest(Tensor total) { return maxima.enter(total, prim::apply<MaxOp, Tensor, Tensor>); }

  void accumulateTotals() {
    for (auto [op, combiner] : batch.totals)
      (combiner == Combiner::add ? sums : maxima).reserve(op->getResult(0));
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body))) {
      builder.setInsertionPoint(op);
      scope.location = op->getLoc();
      if (batch.totals.contains(op))
        accumulate(op, batch.totals.lookup(op));
      else if (autodiff::readsAny(op, fractions))
        computeInFloats(op);
    }
  }

  void accumulate(Operation *op, Combiner combiner) {
    for (OpOperand &operand : op->getOpOperands()) {
      if (Tensor rows = operand.get(); batch.hasRows(rows.value())) {
        Attribute nothing = prim::identityOf(combiner, rows.type().getElementType());
        Tensor filler = prim::constant(DenseElementsAttr::get(rows.type(), nothing));
        operand.set(prim::apply<SelectOp>(batch.spread(counts, rows.value()), rows, filler).value());
      }
    }
    Value result = op->getResult(0);
    Tensor own = builder.clone(*op)->getResult(0);
    Tensor all = combiner == Combiner::add   ? sum(own)
                 : combiner == Combiner::max ? largest(own)
                                             : -largest(-prim::cast(own, wide));
    if (fractions.contains(result))
      fractions.insert(all.value());
    else
      all = prim::cast(all, own.dtype());
    result.replaceAllUsesWith(all.value());
  }

  void computeInFloats(Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (dtypeOf(operand.get().getType()) != DType::boolean)
        operand.set(prim::cast(operand.get(), wide).value());
    if (Value result = op->getResult(0); fractions.contains(result))
      result.setType(prim::tensorType(shapeOf(result), wide));
  }

  void averageBatches(Location obstacle) {
    scope.location = obstacle;
    Tensor first = prim::reshape(prim::slice(counts, 0, 0, 1), {});
    first = prim::check(first, counts == first,
                        "it makes the loss depend on which rows share a batch, so the number of rows to validate must "
                        "be a multiple of " +
                            Twine(batch.rows()));
    MutableArrayRef<OpOperand> scores = body.getTerminator()->getOpOperands();
    for (OpOperand &score : scores)
      sums.reserve(score.get());
    for (OpOperand &score : scores)
      score.set(sum(where(first, score.get(), 0)).value());
  }

  EntryOp entry;
  Block &body;
  RowTotals batch;
  OpBuilder builder;
  Scope scope;
  Tensor counts, scale;
  Ledger sums, maxima;
  autodiff::ValueSet fractions;
};

} // namespace
} // namespace gradc::training

/// `validate` comes here as the scores of one batch, and leaves as those of all batches so far: each total over the
/// rows is over all that count, and each sum is then scaled to the length of a batch. Where rows depend on one another,
/// it gives the mean of the batches' scores instead, and has a check that refuses part of a batch.
void gradc::accumulateValidation(ModuleOp module, const PassOptions &) {
  if (EntryOp entry = presets::validate.firstIn(module))
    training::Accumulator(entry).run();
}
