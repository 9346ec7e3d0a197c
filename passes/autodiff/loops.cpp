// The gradient of a loop is a loop that runs the other way. Only the recurrence stays in it. The gradients of sequences
// and invariants are computed after it for all steps at once, which turns many small products into one large one.
#include "ir/graph/loop.h"
#include "ir/graph/primitives.h"
#include "passes/autodiff/autodiff.h"

using namespace mlir;

namespace gradc::autodiff {
namespace {

/// For values of a body, the tensor outside that holds them for every step.
using Stacks = DenseMap<Value, Tensor>;

Stacks stacksOf(LoopOp loop) {
  Stacks stacks;
  for (auto [i, yielded, result] : llvm::enumerate(loop.getYielded(), loop.getResults()))
    if (i >= loop.getCarried())
      stacks[yielded] = result;
  for (auto [i, argument, operand] : llvm::enumerate(loop.getBody()->getArguments(), loop.getInputs()))
    if (loop.isScanned(i))
      stacks[argument] = operand;
  return stacks;
}

/// What it takes to compute some values: ops in a valid order, and the stacked values that they start from.
struct Recipe {
  Recipe(ArrayRef<Tensor> wanted, const Stacks &stacks) : stacks(stacks) {
    for (Tensor value : wanted)
      if (value)
        add(value.value());
  }

  void add(Value value) {
    Operation *op = value.getDefiningOp();
    if (stacks.contains(value)) {
      leaves.insert(value);
    } else if (op && !ops.contains(op)) {
      for (Value operand : op->getOperands())
        add(operand);
      ops.insert(op);
    }
  }

  const Stacks &stacks;
  SetVector<Operation *> ops;
  SetVector<Value> leaves;
};

/// Sums over the first dimension, inside the contraction that made it if there is one.
Tensor sumSteps(Tensor steps) {
  Operation *op = steps.value().getDefiningOp();
  if (auto add = dyn_cast_if_present<AddOp>(op)) {
    Tensor first = sumSteps(add.getLhs());
    return prim::apply<AddOp>(first, sumSteps(add.getRhs()));
  }
  if (auto transpose = dyn_cast_if_present<TransposeOp>(op); transpose && transpose.getPermutation().front() == 0) {
    Shape order(llvm::map_range(transpose.getPermutation().drop_front(), [](int64_t dim) { return dim - 1; }));
    return prim::transpose(sumSteps(transpose.getInput()), order);
  }
  if (auto contract = dyn_cast_if_present<ContractOp>(op)) {
    auto [lhs, rhs, result] = Equation::parse(contract.getEquation());
    if (llvm::is_contained(lhs, result.front()) && llvm::is_contained(rhs, result.front()))
      return prim::contract({lhs, rhs, result.substr(1)}, contract.getLhs(), contract.getRhs());
  }
  return prim::reduce(Combiner::add, steps, 0);
}

class LoopGradient {
public:
  LoopGradient(LoopOp loop, ArrayRef<Tensor> seeds, const ValueSet &active)
      : loop(loop), stacks(stacksOf(loop)), gradients(loop.getNumOperands()) {
    pullBackStep(seeds, active);
    runBackwards(seeds);
    finishSequencesAndInvariants();
  }

  Gradients result() const { return gradients; }

private:
  /// Builds the gradient of one step in `step`, whose arguments stand for the gradients of what the body yields.
  void pullBackStep(ArrayRef<Tensor> seeds, const ValueSet &active) {
    SmallVector<Value> inputs;
    Gradients stepSeeds(seeds.size());
    for (auto [i, argument] : llvm::enumerate(loop.getBody()->getArguments())) {
      if (!active.contains(argument) || !isFloat(dtypeOf(argument.getType())))
        continue;
      inputs.push_back(argument);
      if (i < loop.getCarried())
        stepSeeds[carried.emplace_back(i)] = step.addArgument(argument.getType(), loop.getLoc());
    }
    for (auto [i, yielded] : llvm::enumerate(loop.getYielded())) {
      if (i < loop.getCarried() || !seeds[i])
        continue;
      stepSeeds[i] = step.addArgument(yielded.getType(), loop.getLoc());
      stacks[stepSeeds[i].value()] = seeds[i];
    }
    OpBuilder builder(loop.getContext());
    builder.setInsertionPointToEnd(&step);
    Scope scope(builder, loop.getLoc());
    for (auto [input, gradient] : llvm::zip_equal(inputs, vjp(loop.getYielded(), stepSeeds, inputs)))
      gradients[cast<BlockArgument>(input).getArgNumber()] = gradient;
  }

  /// Builds the loop that carries the gradients of the carried values, and adds what it computes to `stacks`.
  void runBackwards(ArrayRef<Tensor> seeds) {
    Gradients next, starts;
    for (size_t i : carried) {
      next.push_back(gradients[i]);
      starts.push_back(seeds[i] ? seeds[i] : zerosLike(loop.getResult(i)));
    }
    Recipe recipe(next, stacks);
    auto sequences = llvm::map_to_vector(recipe.leaves, [&](Value leaf) { return stacks.at(leaf); });
    IRMapping copies;
    for (auto [argument, operand] : invariants())
      copies.map(argument, operand);
    auto body = [&](ArrayRef<Tensor> incoming, ArrayRef<Tensor> slices) {
      for (auto [argument, value] : llvm::zip(step.getArguments(), incoming))
        copies.map(argument, value.value());
      for (auto [leaf, slice] : llvm::zip_equal(recipe.leaves, slices))
        copies.map(leaf, slice.value());
      for (Operation *op : recipe.ops)
        Scope::current().builder.clone(*op, copies);
      return llvm::map_to_vector(llvm::zip_equal(next, incoming), [&](auto pair) -> Tensor {
        auto [gradient, like] = pair;
        return gradient ? copies.lookup(gradient.value()) : zerosLike(like.value());
      });
    };
    LoopOp backwards = buildLoop(loop.getCount(), !loop.getReverse(), starts, sequences, body);
    // Keeping the steps replaces the body's own loops, so the mapping is read through a list of outputs.
    SmallVector<Value> originals(step.getArguments().take_front(carried.size()));
    for (Operation *op : recipe.ops)
      if (op->getBlock() == &step && !isa<View, ConstantOp>(op))
        llvm::append_range(originals, op->getResults());
    backwards = keepSteps(
        addOutputs(backwards, llvm::map_to_vector(originals, [&](Value value) { return copies.lookup(value); })));
    for (auto [original, stack] : llvm::zip(originals, backwards.getResults().drop_front(carried.size())))
      stacks[original] = stack;
    for (auto [i, last] : llvm::zip(carried, backwards.getResults()))
      gradients[i] = last;
  }

  void finishSequencesAndInvariants() {
    Recipe recipe(ArrayRef(gradients).drop_front(loop.getCarried()), stacks);
    Vmap vmap(loop.getCount());
    for (auto [argument, operand] : invariants())
      vmap.share(argument, operand);
    for (Value leaf : recipe.leaves)
      vmap.vary(leaf, stacks.at(leaf));
    for (Operation *op : recipe.ops)
      vmap.copy(op);
    for (auto [i, gradient] : llvm::enumerate(gradients)) {
      if (i < loop.getCarried() || !gradient)
        continue;
      Tensor steps = vmap.batched(gradient.value());
      gradient = loop.isScanned(i) ? steps : sumSteps(steps);
    }
  }

  SmallVector<std::tuple<Value, Value>> invariants() {
    auto pairs = llvm::zip_equal(loop.getBody()->getArguments(), loop.getInputs());
    return SmallVector<std::tuple<Value, Value>>(llvm::drop_begin(pairs, loop.getCarried() + loop.getScanned()));
  }

  LoopOp loop;
  Block step;
  Stacks stacks;
  /// The carried values that have a gradient.
  SmallVector<size_t> carried;
  /// For each operand: at first the gradient in one step, and in the end that of the whole loop.
  Gradients gradients;
};

} // namespace

LoopOp keepSteps(LoopOp loop) {
  Block &body = *loop.getBody();
  for (LoopOp inner : llvm::to_vector(body.getOps<LoopOp>()))
    keepSteps(inner);
  ValueRange changing = body.getArguments().take_front(loop.getCarried() + loop.getScanned());
  ValueSet varying(changing.begin(), changing.end());
  addDependents(body, varying);

  // Views and what does not vary are computed again where they are needed.
  SmallVector<Value> kept(changing);
  for (Operation &op : body)
    if (!isa<View>(op) && readsAny(&op, varying))
      llvm::append_range(kept, op.getResults());
  Stacks stacks = stacksOf(loop);
  llvm::erase_if(kept, [&](Value value) { return stacks.contains(value); });
  return addOutputs(loop, kept);
}

Gradients vjpOfLoop(LoopOp loop, ArrayRef<Tensor> seeds, const ValueSet &active) {
  return LoopGradient(loop, seeds, active).result();
}

} // namespace gradc::autodiff
