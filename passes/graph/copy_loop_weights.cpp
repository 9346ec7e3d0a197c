// A contraction in a loop should not rearrange the same weights at every step. The first to meet them lays them out
// for itself. Any other, such as a gradient's, gets a copy, made before the loop, in which the summed dimensions come
// first.
#include "codegen/target/costs.h"
#include "ir/analysis/access.h"
#include "ir/graph/primitives.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {

static void copyBefore(LoopOp loop, ContractOp contract, OpOperand &factor) {
  Equation equation = Equation::parse(contract.getEquation());
  std::string &letters = factor.getOperandNumber() == 0 ? equation.lhs : equation.rhs;
  Shape order = prim::otherDims(letters.size(), {});
  std::ranges::stable_partition(order, [&](int64_t dim) { return !llvm::is_contained(equation.result, letters[dim]); });
  std::string before = std::exchange(letters, {});
  for (int64_t dim : order)
    letters += before[dim];

  OpBuilder builder(loop);
  Scope scope(builder, contract.getLoc());
  Value copy = build<CopyOp>(prim::transpose(passedAs(factor.get()), order).value());
  loop.getInputsMutable().append(copy);
  factor.set(loop.getBody()->addArgument(copy.getType(), copy.getLoc()));
  contract.setEquation(equation.str());
}

void copyLoopWeights(ModuleOp module, const PassOptions &options) {
  if (!options.optimize || options.target.gpu)
    return;
  for (auto entry : module.getOps<EntryOp>()) {
    DenseSet<Attribute> met;
    entry.walk([&](ContractOp contract) {
      auto loop = dyn_cast<LoopOp>(contract->getParentOp());
      for (OpOperand &factor : contract->getOpOperands()) {
        ReadOp weights = stateBehind(viewed(factor.get()));
        if (weights && !met.insert(weights.getStateAttr()).second && loop && !loop.getParallel() &&
            loop.getCount() >= CpuCosts{options.target}.stepsWorthCopy && passedAs(factor.get()))
          copyBefore(loop, contract, factor);
      }
    });
  }
}

} // namespace gradc
