// Replaces each graph.grad and graph.jacobian with the ops that compute it. Going in program order takes nested
// derivatives innermost first. It expects that nothing has been folded, since a gradient can be asked for any value.
#include "ir/graph/loop.h"
#include "ir/graph/names.h"
#include "ir/graph/origin.h"
#include "ir/graph/primitives.h"
#include "passes/autodiff/autodiff.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc::autodiff {

bool readsAny(Operation *op, const ValueSet &values) {
  return llvm::any_of(op->getOperands(), [&](Value operand) { return values.contains(operand); });
}

void addDependents(Block &block, ValueSet &values) {
  for (Operation &op : block) {
    if (auto loop = dyn_cast<LoopOp>(op))
      addDependents(loop, values);
    else if (readsAny(&op, values))
      values.insert_range(op.getResults());
  }
}

void addDependents(LoopOp loop, ValueSet &values) {
  Block &body = *loop.getBody();
  for (auto [operand, argument] : llvm::zip_equal(loop.getInputs(), body.getArguments()))
    if (values.contains(operand))
      values.insert(argument);
  for (bool grew = true; std::exchange(grew, false);) {
    addDependents(body, values);
    for (auto [i, yielded, result] : llvm::enumerate(loop.getYielded(), loop.getResults())) {
      if (!values.contains(yielded))
        continue;
      values.insert(result);
      grew |= i < loop.getCarried() && values.insert(body.getArgument(i)).second;
    }
  }
}

Tensor zerosLike(Value value) { return prim::full(shapeOf(value), 0, dtypeOf(value.getType())); }

Gradients vjp(ValueRange outputs, ArrayRef<Tensor> seeds, ValueRange inputs) {
  if (inputs.empty())
    return {};
  Block &block = *inputs.front().getParentBlock();
  ValueSet active(inputs.begin(), inputs.end());
  addDependents(block, active);

  DenseMap<Value, Tensor> gradients;
  auto accumulate = [&](ValueRange values, ArrayRef<Tensor> parts) {
    for (auto [value, part] : llvm::zip(values, parts)) {
      if (!part || !active.contains(value) || !isFloat(dtypeOf(value.getType())))
        continue;
      Tensor &sum = gradients[value];
      sum = sum ? prim::apply<AddOp>(sum, part) : part;
    }
  };
  auto gradientsOf = [&](ValueRange values) {
    return Gradients(llvm::map_range(values, [&](Value value) { return gradients.lookup(value); }));
  };

  accumulate(outputs, seeds);
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    Gradients incoming = gradientsOf(op->getResults());
    if (llvm::none_of(incoming, [](Tensor seed) { return static_cast<bool>(seed); }) || !readsAny(op, active))
      continue;
    Scope scope(Scope::current().builder, op->getLoc());
    if (auto loop = dyn_cast<LoopOp>(op))
      accumulate(op->getOperands(), vjpOfLoop(loop, incoming, active));
    else if (std::optional<Gradients> parts = vjpOfOp(op, incoming.front()))
      accumulate(op->getOperands(), *parts);
    else
      fail("a gradient is asked for through it, and it has none");
  }
  return gradientsOf(inputs);
}

static Gradients expandGrad(GradOp op) {
  ValueSet singular;
  if (op.getForwardMode())
    addSingular(*op->getBlock(), singular);
  if (!singular.contains(op.getOutput()))
    return vjp(op.getOutput(), Tensor(op.getSeed()), op.getInputs());
  // The tangent may also be a value that the output depends on.
  Tensor tangent = prim::reshape(op.getSeed(), shapeOf(op.getSeed()));
  Gradients results = vjp(op.getOutput(), tangent, op.getInputs());
  addSingular(*op->getBlock(), singular);
  keepZeroTangents(*op->getBlock(), tangent.value(), singular, isElementwise);
  return results;
}

static void expand(Operation *op) {
  for (LoopOp loop : llvm::to_vector(op->getBlock()->getOps<LoopOp>()))
    keepSteps(loop);
  Operation *lastForward = op->getPrevNode();
  OpBuilder builder(op);
  Scope scope(builder, op->getLoc());
  auto grad = dyn_cast<GradOp>(op);
  Gradients results = grad ? expandGrad(grad) : Gradients{expandJacobian(cast<JacobianOp>(op))};
  // Each is a value of its own, so that a later gradient for it is not also that of the seed or of a twin.
  for (auto [old, result] : llvm::zip_equal(op->getResults(), results))
    old.replaceAllUsesWith((result ? prim::reshape(result, shapeOf(old)) : zerosLike(old)).value());
  for (Operation *built = op; built != lastForward; built = built->getPrevNode())
    built->walk([](Operation *each) { each->setLoc(inPhase(Phase::backward, each->getLoc())); });
  op->erase();
}

} // namespace gradc::autodiff

void gradc::differentiate(ModuleOp module, const PassOptions &) {
  dropNames(module);
  SmallVector<Operation *> derivatives;
  module.walk([&](Operation *op) {
    if (isa<GradOp, JacobianOp>(op))
      derivatives.push_back(op);
  });
  for (Operation *op : derivatives) {
    try {
      autodiff::expand(op);
    } catch (const UserError &error) {
      // The cause may name a second node: the one that the derivative could not get through.
      StringRef cause = error.what();
      if (!cause.consume_front(errorMessage(op->getLoc(), "")))
        cause = cause.split("error: ").second;
      throw UserError(errorMessage(op->getLoc(), cause));
    }
  }
  for (EntryOp entry : module.getOps<EntryOp>())
    trimLoops(*entry.getBody());
}
