#include "passes/training/totals.h"

#include "ir/graph/primitives.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc::training {
namespace {

int64_t rowsOf(EntryOp entry) {
  Shape firstAxes;
  for (Tensor input : entry.getBody()->getArguments())
    if (input.rank() > 0 && input.numel() > 0)
      firstAxes.push_back(input.size(0));
  for (DimOp dim : entry->getParentOfType<ModuleOp>().getOps<DimOp>())
    if (dim.getName() == "batch" && llvm::is_contained(firstAxes, dim.getSize()))
      return dim.getSize();
  return firstAxes.empty() ? 1 : firstAxes.front();
}

} // namespace

RowTotals::RowTotals(EntryOp entry) : tracker(rowsOf(entry)) {
  rewriteOps(entry, [](Operation *op) {
    auto composite = dyn_cast<Composite>(op);
    bool plain = composite && !isa<ConvolveOp>(op) && Tensor(op->getOperand(0)).numel() > 0;
    return plain ? composite.decompose() : Tensor();
  });
  eraseDeadOps(entry);
  for (Tensor input : entry.getBody()->getArguments())
    if (input.rank() > 0 && input.numel() > 0 && input.size(0) == rows())
      tracker.assign(input.value(), input.numel() / rows());
  for (Operation &op : entry.getBody()->without_terminator())
    follow(&op);
}

void RowTotals::follow(Operation *op) {
  // What a check tests has no part in its result.
  OperandRange operands = isa<CheckOp>(op) ? op->getOperands().take_front() : op->getOperands();
  bool takesRows = llvm::any_of(operands, [&](Value operand) { return hasRows(operand); });
  bool takesTotals = llvm::any_of(operands, [&](Value operand) { return followsTotals(operand); });
  if (takesTotals && (takesRows || isa<WriteOp>(op)) && !mixing)
    mixing = op;
  if (isa<WriteOp>(op) || !(takesRows || takesTotals))
    return;

  if (std::optional<Combiner> combiner = takesRows ? totalTaken(op) : std::nullopt) {
    totals[op] = *combiner;
  } else if (takesRows && rows() == 1) {
    for (Value result : op->getResults())
      tracker.assign(result, std::max<int64_t>(Tensor(result).numel(), 1));
    return;
  } else if (takesRows && tracker.track(*op)) {
    return;
  } else if (takesRows && !mixing) {
    mixing = op;
  }
  for (Value result : op->getResults()) {
    tracker.strides.erase(result);
    following.insert(result);
  }
}

std::optional<Combiner> RowTotals::totalTaken(Operation *op) const {
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && reduce.getCombiner() != Combiner::mul) {
    // A single row has no place that could be followed, but a total over all of a value is one over its rows too.
    bool whole = reduce.result().rank() == 0 && (rows() > 1 || llvm::is_contained(shapeOf(reduce.getInput()), 1));
    auto place = rows() > 1 ? tracker.placeIn(reduce.getInput()) : std::nullopt;
    if (whole || (place && llvm::is_contained(reduce.getDims(), place->dim)))
      return reduce.getCombiner();
  }
  auto contract = dyn_cast<ContractOp>(op);
  if (!contract || rows() == 1)
    return std::nullopt;
  Equation equation = Equation::parse(contract.getEquation());
  SmallVector<std::pair<char, int64_t>> summed;
  for (auto [operand, labels] : {std::pair(op->getOperand(0), equation.lhs), {op->getOperand(1), equation.rhs}}) {
    if (!hasRows(operand))
      continue;
    auto place = tracker.placeIn(operand);
    if (!place || llvm::is_contained(equation.result, labels[place->dim]))
      return std::nullopt;
    summed.emplace_back(labels[place->dim], place->stride);
  }
  return llvm::all_equal(summed) ? std::optional(Combiner::add) : std::nullopt;
}

Tensor RowTotals::spread(Tensor flags, Value value) const {
  int64_t inner = tracker.strides.lookup(value), outer = Tensor(value).numel() / (rows() * inner);
  return prim::reshape(prim::broadcast(flags, {outer, rows(), inner}, 1), shapeOf(value));
}

} // namespace gradc::training
