// Replaces each graph.grad with the ops that compute it. Going in program order takes nested derivatives innermost
// first. It expects that nothing has been folded, since a gradient can be asked for any value.
#include "ir/primitives.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {

/// The float values, up to `grad`, that depend on its inputs.
static DenseSet<Value> activeValues(GradOp grad) {
  DenseSet<Value> active(grad.getInputs().begin(), grad.getInputs().end());
  for (Operation &op : llvm::make_range(grad->getBlock()->begin(), grad->getIterator()))
    if (llvm::any_of(op.getOperands(), [&](Value operand) { return active.contains(operand); }))
      for (Value result : op.getResults())
        if (isFloat(dtypeOf(result.getType())))
          active.insert(result);
  return active;
}

static LogicalResult expand(GradOp grad) {
  DenseSet<Value> active = activeValues(grad);
  DenseMap<Value, Tensor> gradients{{grad.getOutput(), Tensor(grad.getSeed())}};
  OpBuilder builder(grad);
  for (Operation *op = grad->getPrevNode(); op; op = op->getPrevNode()) {
    Tensor incoming = op->getNumResults() == 1 ? gradients.lookup(op->getResult(0)) : Tensor();
    if (!incoming || llvm::none_of(op->getOperands(), [&](Value operand) { return active.contains(operand); }))
      continue;
    auto rule = dyn_cast<Differentiable>(op);
    if (!rule)
      return op->emitError("it has no gradient");
    Scope scope(builder, op->getLoc());
    for (auto [operand, part] : llvm::zip(op->getOperands(), rule.backward(incoming))) {
      if (!part || !active.contains(operand))
        continue;
      Tensor &sum = gradients[operand];
      sum = sum ? prim::apply<AddOp>(sum, part) : part;
    }
  }

  Scope scope(builder, grad.getLoc());
  for (auto [input, result] : llvm::zip_equal(grad.getInputs(), grad.getResults())) {
    Tensor sum = gradients.lookup(input);
    // A value of its own, so that a later gradient for this result is not also that of the seed or of a twin.
    sum = sum ? prim::reshape(sum, sum.shape()) : prim::full(shapeOf(input), 0, dtypeOf(input.getType()));
    result.replaceAllUsesWith(sum.value());
  }
  grad.erase();
  return success();
}

LogicalResult differentiate(ModuleOp module, const PassOptions &) {
  if (module.walk([](GradOp grad) { return WalkResult(expand(grad)); }).wasInterrupted())
    return failure();
  eraseDeadOps(module);
  return success();
}

} // namespace gradc
