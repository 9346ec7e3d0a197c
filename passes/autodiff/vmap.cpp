#include "ir/graph/loop.h"
#include "ir/ops/support/operands.h"

#include "passes/autodiff/autodiff.h"

using namespace mlir;

namespace gradc::autodiff {

bool isElementwise(Operation *op) {
  return op->hasTrait<Pointwise>() || (isa<Composite>(op) && op->hasTrait<OpTrait::SameOperandsAndResultType>() &&
                                       op->getName().getAttributeNames().empty());
}

static Shape prepended(int64_t first, Dims rest) {
  Shape values{first};
  llvm::append_range(values, rest);
  return values;
}

/// The numbers of `dims` once a dimension stands before them. A gather's -1 stays.
static Shape shifted(Dims dims) {
  return Shape(llvm::map_range(dims, [](int64_t dim) { return dim < 0 ? dim : dim + 1; }));
}

static Tensor swapFirstTwo(Tensor input) {
  Shape order = dimRange(0, input.rank());
  std::swap(order[0], order[1]);
  return prim::transpose(input, order);
}

Shape Vmap::withBatch(Dims shape) const { return prepended(size, shape); }

Tensor Vmap::copyOf(Value original) const {
  return varies(original) ? varying.at(original) : Tensor(shared.lookupOrDefault(original));
}

Tensor Vmap::batched(Value original) const {
  Tensor copy = copyOf(original);
  return varies(original) ? copy : prim::broadcast(copy, withBatch(copy.shape()), dimRange(1, copy.rank() + 1));
}

void Vmap::copy(Operation *op) {
  Scope scope(Scope::current().builder, op->getLoc());
  if (llvm::none_of(op->getOperands(), [&](Value operand) { return varies(operand); }))
    scope.builder.clone(*op, shared);
  else if (auto loop = dyn_cast<LoopOp>(op))
    copyLoop(loop);
  else if (auto contract = dyn_cast<ContractOp>(op))
    vary(contract, copyContraction(contract));
  else if (isa<Composite>(op) && !isElementwise(op) && !op->hasAttr("dims"))
    vary(op->getResult(0), copyDecomposed(cast<Composite>(op)));
  else
    vary(op->getResult(0), copyAlike(op));
}

/// The same op on larger operands, with the dimensions in its attributes renumbered.
Tensor Vmap::copyAlike(Operation *op) {
  OpBuilder &builder = Scope::current().builder;
  // Many lookups can share one table, and a check's condition has any shape.
  auto staysShared = [&](OpOperand &operand) {
    return !varies(operand.get()) && ((isa<GatherOp>(op) && operand.getOperandNumber() == 0) ||
                                      (isa<CheckOp>(op) && operand.getOperandNumber() == 1));
  };
  auto operands = llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &operand) {
    return (staysShared(operand) ? copyOf(operand.get()) : batched(operand.get())).value();
  });
  Tensor original = op->getResult(0);
  Type type = prim::tensorType(withBatch(original.shape()), original.dtype());
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);

  auto edit = [&](StringRef name, auto change) {
    if (auto values = op->getAttrOfType<DenseI64ArrayAttr>(name))
      copy->setAttr(name, builder.getDenseI64ArrayAttr(change(values.asArrayRef())));
  };
  auto withFirst = [](Dims dims) { return prepended(0, shifted(dims)); };
  if (isa<BroadcastOp, GatherOp, ScatterOp>(op) && !staysShared(op->getOpOperand(0)))
    edit("dims", withFirst);
  else
    edit("dims", shifted);
  edit("permutation", withFirst);
  edit("starts", [](Dims starts) { return prepended(0, starts); });
  edit("steps", [](Dims steps) { return prepended(1, steps); });
  if (auto dim = op->getAttrOfType<IntegerAttr>("dim"))
    copy->setAttr("dim", builder.getI64IntegerAttr(dim.getInt() + 1));
  return copy->getResult(0);
}

Tensor Vmap::copyContraction(ContractOp op) {
  constexpr StringLiteral letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  size_t unused = letters.find_first_not_of(op.getEquation());
  if (unused == StringRef::npos)
    fail("a product would have more than {0} dimensions", letters.size());
  auto [lhs, rhs, result] = Equation::parse(op.getEquation());
  auto label = [&](Value operand) { return std::string(varies(operand), letters[unused]); };
  return prim::contract({label(op.getLhs()) + lhs, label(op.getRhs()) + rhs, letters[unused] + result},
                        copyOf(op.getLhs()), copyOf(op.getRhs()));
}

/// The simpler ops are built before the original, where they stay unused.
Tensor Vmap::copyDecomposed(Composite op) {
  Operation *before = op->getPrevNode();
  OpBuilder builder(op);
  Tensor result = [&] {
    Scope scope(builder, op.getLoc());
    return op.decompose();
  }();
  for (Operation *part = before ? before->getNextNode() : &op->getBlock()->front(); part != op;
       part = part->getNextNode())
    copy(part);
  return batched(result.value());
}

void Vmap::copyLoop(LoopOp loop) {
  Block &body = *loop.getBody();
  ValueSet differing;
  differing.insert_range(llvm::make_filter_range(loop.getInputs(), [&](Value operand) { return varies(operand); }));
  addDependents(loop, differing);
  auto map = [&](Value original, Tensor copy) {
    differing.contains(original) ? vary(original, copy) : share(original, copy);
  };

  // A sequence keeps its steps first.
  SmallVector<Tensor> starts, sequences;
  for (auto [i, operand, argument] : llvm::enumerate(loop.getInputs(), body.getArguments())) {
    Tensor copy = differing.contains(argument) ? batched(operand) : copyOf(operand);
    if (loop.isInvariant(i))
      map(argument, copy);
    else if (loop.isScanned(i))
      sequences.push_back(varies(operand) ? swapFirstTwo(copy) : copy);
    else
      starts.push_back(copy);
  }
  for (size_t i = 0; i < loop.getCarried(); ++i)
    if (differing.contains(body.getArgument(i)))
      differing.insert(loop.getResult(i));

  auto copyBody = [&](ArrayRef<Tensor> carried, ArrayRef<Tensor> slices) {
    for (auto [argument, value] : llvm::zip(body.getArguments(), llvm::concat<const Tensor>(carried, slices)))
      map(argument, value);
    for (Operation &op : body.without_terminator())
      copy(&op);
    SmallVector<Tensor> results;
    for (auto [yielded, result] : llvm::zip_equal(loop.getYielded(), loop.getResults()))
      results.push_back(differing.contains(result) ? batched(yielded) : copyOf(yielded));
    return results;
  };
  LoopOp copy = buildLoop(loop.getCount(), loop.getReverse(), starts, sequences, copyBody);
  for (auto [i, original, result] : llvm::enumerate(loop.getResults(), copy.getResults()))
    map(original, i >= loop.getCarried() && differing.contains(original) ? swapFirstTwo(result) : result);
}

} // namespace gradc::autodiff
