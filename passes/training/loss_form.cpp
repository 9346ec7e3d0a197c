// Follows the power of the number of rows that each value goes with: a sum over them has 1, and a mean 0. A loss can be
// put together from its parts if it is linear in the totals, and all its terms have one power.
#include "passes/training/loss_form.h"

#include "ir/graph/origin.h"

#include <cmath>

using namespace mlir;

namespace gradc::training {
namespace {

/// The number in `op` that may count rows: a constant's value, an iota's length, or how many elements are combined into
/// one.
std::optional<double> countIn(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return constant.result().splat();
  if (auto iota = dyn_cast<IotaOp>(op))
    return iota.result().size(iota.getDim());
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return 1.0 * reduce.operand().numel() / std::max<int64_t>(reduce.result().numel(), 1);
  auto contract = dyn_cast<ContractOp>(op);
  if (!contract)
    return std::nullopt;
  Equation equation = Equation::parse(contract.getEquation());
  double count = 1;
  for (auto [label, size] : llvm::zip_equal(equation.lhs, shapeOf(contract.getLhs())))
    count *= llvm::is_contained(equation.result, label) ? 1 : size;
  return count;
}

DenseMap<Location, SmallVector<Operation *>> countsByNode(EntryOp entry) {
  DenseMap<Location, SmallVector<Operation *>> nodes;
  for (Operation &op : *entry.getBody())
    if (countIn(&op))
      nodes[op.getLoc()].push_back(&op);
  return nodes;
}

/// The power of each count, which only a second size can tell from a number that happens to equal it. NaN if it has
/// none.
DenseMap<Operation *, double> powersOfCounts(EntryOp entry, EntryOp doubled) {
  DenseMap<Operation *, double> powers;
  auto twins = countsByNode(doubled);
  for (const auto &[node, ops] : countsByNode(entry)) {
    if (!llvm::equal(ops, twins[node], [](Operation *a, Operation *b) { return a->getName() == b->getName(); }))
      continue;
    for (auto [op, twin] : llvm::zip_equal(ops, twins[node])) {
      double count = countIn(op).value_or(0), other = countIn(twin).value_or(0), power = std::log2(other / count);
      powers[op] = count == other || std::isnan(count) ? 0 : power == std::round(power) ? power : NAN;
    }
  }
  return powers;
}

bool isBatchNorm(Operation *op) {
  StringRef name = originOf(op->getLoc()).op;
  return name.contains("BatchNorm") || name.contains("batch_norm");
}

[[noreturn]] void refuse(Operation *op, const Twine &cause) {
  throw UserError(errorMessage(op->getLoc(), cause + ". Or choose how the ranks' own losses are joined, with "
                                                     "--rank-loss mean or --rank-loss sum"));
}

/// What is known of one value.
struct Term {
  double power = 0;
  /// It is empty unless the value is computed from totals.
  SmallVector<Value, 2> denominators;
  /// The first op on the way that the parts' values cannot be put together after.
  Operation *obstacle = nullptr;
  /// An op that divides by a number that may be meant to count the rows, and one that multiplies by such a number.
  Operation *division = nullptr, *multiplication = nullptr;

  bool isTotal() const { return !denominators.empty(); }
  bool isWeighted() const {
    return llvm::any_of(denominators, [](Value each) { return each != nullptr; });
  }
};

class Analysis {
public:
  Analysis(EntryOp entry, const RowTotals &batch, EntryOp doubled, const autodiff::ValueSet &trained)
      : batch(batch), trained(trained) {
    if (doubled)
      powers = powersOfCounts(entry, doubled);
    for (Operation &op : entry.getBody()->without_terminator()) {
      if (isa<ReduceOp>(op) && !originOf(op.getLoc()).op.empty())
        reducingNodes[op.getLoc()] |= batch.totals.contains(&op);
      Term term = follow(&op);
      Operation *numbers = rowNumbersIn(&op);
      for (Value result : op.getResults())
        std::tie(terms[result], rowNumbers[result]) = std::tie(term, numbers);
    }
  }

  LossForm formOf(Value loss) const {
    if (Operation *numbers = rowNumbers.lookup(loss))
      refuse(numbers, "with --distributed each rank would number its own rows from zero. Give the numbers as an input");
    Term term = terms.lookup(loss);
    bool fits = !isPerRow(loss) && (term.power == 0 || term.power == 1);
    if (term.obstacle || !fits)
      refuse(term.obstacle ? term.obstacle : loss.getParentBlock()->getParentOp(),
             "with --distributed each rank has a loss of its own rows, and the loss of all the rows does not follow "
             "from those. Write it as means over independent rows with any regulariser, or as sums over them alone");
    if (Operation *scaling = term.power == 1 ? term.division : term.isTotal() ? term.multiplication : nullptr)
      refuse(scaling, "--distributed cannot tell whether its number counts the rows, since the graph has no dim for "
                      "them that can change. Name one, or write a mean as 'mean' and a sum as 'sum'");
    return {term.power == 1, term.denominators};
  }

private:
  bool isPerRow(Value value) const { return batch.hasRows(value) && !terms.lookup(value).isTotal(); }

  /// The iota whose numbers of rows reach the result of `op`, other than by picking those very rows. Or null.
  Operation *rowNumbersIn(Operation *op) const {
    if (isa<IotaOp>(op)) {
      bool mayCountRows = originOf(op->getLoc()).op == "arange" && countIn(op) == batch.rows();
      return powers.lookup_or(op, mayCountRows) != 0 ? op : nullptr;
    }
    bool picksRows = isa<GatherOp, ScatterOp>(op) && batch.hasRows(op->getOperand(isa<ScatterOp>(op)));
    size_t values = picksRows ? 1 + isa<ScatterOp>(op) : isa<CheckOp, RandomOp>(op) ? 1 : op->getNumOperands();
    for (Value operand : op->getOperands().take_front(values))
      if (Operation *numbers = rowNumbers.lookup(operand))
        return numbers;
    return nullptr;
  }

  Term follow(Operation *op) const {
    // What a check tests has no part in its result, and nor has the place of a random number in its stream.
    OperandRange operands = op->getOperands().take_front(isa<CheckOp, RandomOp>(op) ? 1 : op->getNumOperands());
    auto inputs = llvm::map_to_vector(operands, [&](Value operand) { return terms.lookup(operand); });
    Term term;
    for (const Term &input : inputs) {
      if (input.obstacle)
        return input;
      term.power += input.power;
      term.division = term.division ? term.division : input.division;
      term.multiplication = term.multiplication ? term.multiplication : input.multiplication;
      for (Value denominator : input.denominators)
        if (!llvm::is_contained(term.denominators, denominator))
          term.denominators.push_back(denominator);
    }
    // Batch norm is meant to take each rank's own statistics.
    if (op->getNumResults() == 0 || isa<IotaOp>(op) || isBatchNorm(op))
      return {};

    auto perRow = llvm::count_if(operands, [&](Value operand) { return isPerRow(operand); });
    if (perRow > 1 && !isa<AddOp, SubOp>(op))
      term.division = term.multiplication = nullptr;
    double own = powers.lookup_or(op, batch.totals.contains(op));
    bool holds = false;
    if (isa<ConstantOp>(op)) {
      term.power = own;
      holds = true;
    } else if (own != 0) {
      auto reduce = dyn_cast<ReduceOp>(op);
      holds = own == 1 && !term.isTotal() && (!reduce || reduce.getCombiner() == Combiner::add);
      term.power += 1;
      term.denominators = {nullptr};
    } else {
      auto hasRows = [&](Value result) { return batch.hasRows(result); };
      bool mixes = perRow > 0 && (term.isTotal() || llvm::none_of(op->getResults(), hasRows));
      holds = !mixes && combine(op, inputs, term);
    }
    return holds ? term : Term{.obstacle = op};
  }

  /// Corrects `term`, which is as for the product of `inputs`. False if `op` leaves no form.
  bool combine(Operation *op, ArrayRef<Term> inputs, Term &term) const {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (isa<BroadcastOp, ReshapeOp, SliceOp, TransposeOp, NegOp, CheckOp>(op) ||
        (reduce && reduce.getCombiner() == Combiner::add) ||
        (isa<CastOp>(op) && (isFloat(dtypeOf(op->getResult(0).getType())) || !term.isTotal())))
      return true;
    if (isa<AddOp, SubOp>(op)) {
      auto isZero = [&](unsigned i) { return autodiff::uniformValue(op->getOperand(i)) == 0; };
      term.power = inputs[isZero(0)].power;
      return inputs[0].power == inputs[1].power || isZero(0) || isZero(1);
    }
    if (isa<MulOp, ContractOp>(op)) {
      for (Value factor : op->getOperands())
        noteScaling(op, factor, /*divides=*/false, term);
      return !(inputs[0].isTotal() && inputs[1].isTotal());
    }
    if (isa<DivOp>(op) && isFloat(dtypeOf(op->getResult(0).getType()))) {
      Value divisor = op->getOperand(1);
      term.power = inputs[0].power - inputs[1].power;
      noteScaling(op, divisor, /*divides=*/true, term);
      if (!inputs[1].isTotal())
        return true;
      term = {.denominators = {divisor}};
      return inputs[0].isTotal() && inputs[0].power == inputs[1].power && !inputs[0].isWeighted() &&
             !inputs[1].isWeighted() && Tensor(divisor).numel() == 1 && !trained.contains(divisor);
    }
    term = {};
    return llvm::none_of(inputs, [](const Term &input) { return input.power != 0 || input.isTotal(); });
  }

  /// For a number whose power no second size has told.
  void noteScaling(Operation *op, Value operand, bool divides, Term &term) const {
    std::optional<double> number = autodiff::uniformValue(operand);
    while (number && !operand.getDefiningOp<ConstantOp>())
      operand = operand.getDefiningOp()->getOperand(0);
    if (!number || powers.contains(operand.getDefiningOp()))
      return;
    double divisor = std::abs(divides ? *number : 1 / *number), share = divisor / batch.rows();
    auto isNear = [](double a, double b) { return std::abs(a - b) <= 1e-6 * b; };
    bool isMultiple = share > 0.5 && isNear(share, std::round(share));
    // An op that reduces divides by a count of its own, which is of rows if it takes a total over them.
    if (auto node = reducingNodes.find(op->getLoc()); node != reducingNodes.end())
      term.power -= node->second && divides && isMultiple && term.isTotal();
    else if (isMultiple && (divides || divisor > 1))
      term.division = op;
    else if (batch.rows() > 1 && isNear(divisor * batch.rows(), 1))
      term.multiplication = op;
  }

  const RowTotals &batch;
  const autodiff::ValueSet &trained;
  DenseMap<Operation *, double> powers;
  /// The nodes with a reduction, and whether one is over the rows.
  DenseMap<Location, bool> reducingNodes;
  DenseMap<Value, Term> terms;
  DenseMap<Value, Operation *> rowNumbers;
};

} // namespace

LossForm formOfLoss(EntryOp entry, const RowTotals &batch, EntryOp doubled, const autodiff::ValueSet &trained) {
  return Analysis(entry, batch, doubled, trained).formOf(entry.getBody()->getTerminator()->getOperand(0));
}

} // namespace gradc::training
