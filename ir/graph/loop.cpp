#include "ir/graph/loop.h"

#include "ir/graph/primitives.h"

#include "llvm/ADT/BitVector.h"

using namespace mlir;

namespace gradc {

static Type stackedType(Type slice, int64_t count) {
  auto type = cast<RankedTensorType>(slice);
  Shape shape{count};
  llvm::append_range(shape, type.getShape());
  return type.clone(shape);
}

static SmallVector<Type> resultTypes(TypeRange yielded, int64_t count, size_t carried) {
  SmallVector<Type> types(yielded);
  for (Type &type : llvm::drop_begin(types, carried))
    type = stackedType(type, count);
  return types;
}

LogicalResult LoopOp::verifyRegions() {
  Block &body = *getBody();
  int64_t count = getCount();
  if (count < 1 || count > maxElements)
    return emitOpError("needs a count of at least 1");
  if (!isa<YieldOp>(body.getTerminator()) || body.getNumArguments() != getNumOperands() ||
      getCarried() > std::min(getNumOperands(), getNumResults()) || getScanned() > getNumOperands() - getCarried())
    return emitOpError("needs an argument for each operand, and a yield of each carried value");
  for (auto [i, operand, argument] : llvm::enumerate(getOperandTypes(), body.getArgumentTypes()))
    if (!isa<RankedTensorType>(argument) || operand != (isScanned(i) ? stackedType(argument, count) : argument) ||
        (i < getCarried() && operand != getResult(i).getType()))
      return emitOpError("has an operand that does not match its argument");
  if (getYielded().size() != getNumResults() ||
      !llvm::equal(getResultTypes(), resultTypes(getYielded().getTypes(), count, getCarried())))
    return emitOpError("must give its carried values, and then its stacked outputs");
  if (getPredicated() &&
      (getCarried() != 0 || getScanned() == 0 ||
       body.getArgument(0).getType() != RankedTensorType::get({}, IntegerType::get(getContext(), 1))))
    return emitOpError("is predicated, so it must carry nothing and scan booleans first");
  if (getParallel() && (getCarried() != 0 || getPredicated() || !isa<EntryOp>(getOperation()->getParentOp())))
    return emitOpError("is parallel, so it must carry nothing, have no predicate and stand in no other loop");
  for (Operation &op : body)
    if (isa<WriteOp>(op))
      return op.emitOpError("cannot stand in a loop");
  return success();
}

/// Moves `body` into a new loop.
static LoopOp wrap(Region &body, ValueRange operands, int64_t count, bool reverse, size_t carried, size_t scanned) {
  SmallVector<Type> types = resultTypes(body.front().getTerminator()->getOperandTypes(), count, carried);
  auto loop = build<LoopOp>(types, operands, count, reverse, carried, scanned);
  loop.getRegion().takeBody(body);
  return loop;
}

/// Makes what `body` uses from outside an argument, and returns those values.
static SmallVector<Value> capture(Block &body) {
  SmallVector<Value> captured;
  DenseMap<Value, Value> inside;
  for (Operation &op : body)
    for (OpOperand &use : op.getOpOperands()) {
      Value value = use.get();
      if (value.getParentBlock() == &body)
        continue;
      Value &copy = inside[value];
      if (!copy)
        copy = body.addArgument(captured.emplace_back(value).getType(), value.getLoc());
      use.set(copy);
    }
  return captured;
}

LoopOp buildLoop(int64_t count, bool reverse, ArrayRef<Tensor> starts, ArrayRef<Tensor> sequences, LoopBody body) {
  Scope &outer = Scope::current();
  Region region;
  Block &block = region.emplaceBlock();
  SmallVector<Value> operands;
  SmallVector<Tensor> carried, slices;
  for (Tensor start : starts)
    carried.push_back(block.addArgument(operands.emplace_back(start.value()).getType(), outer.location));
  for (Tensor sequence : sequences) {
    Dims shape = shapeOf(operands.emplace_back(sequence.value()));
    slices.push_back(block.addArgument(sequence.type().clone(shape.drop_front()), outer.location));
  }
  {
    OpBuilder::InsertionGuard guard(outer.builder);
    outer.builder.setInsertionPointToEnd(&block);
    build<YieldOp>(llvm::map_to_vector(body(carried, slices), [](Tensor tensor) { return tensor.value(); }));
  }
  llvm::append_range(operands, capture(block));
  return wrap(region, operands, count, reverse, starts.size(), sequences.size());
}

/// Replaces `loop`, whose body has been edited. Its `dropped` results have no uses.
static LoopOp rewrap(LoopOp loop, size_t carried, size_t scanned, const BitVector &dropped) {
  OpBuilder builder(loop);
  Scope scope(builder, loop.getLoc());
  LoopOp replacement = wrap(loop.getRegion(), loop.getInputs(), loop.getCount(), loop.getReverse(), carried, scanned);
  unsigned next = 0;
  for (OpResult result : loop.getResults())
    if (!dropped[result.getResultNumber()])
      result.replaceAllUsesWith(replacement.getResult(next++));
  loop.erase();
  return replacement;
}

LoopOp addOutputs(LoopOp loop, ValueRange outputs) {
  loop.getBody()->getTerminator()->insertOperands(loop.getNumResults(), outputs);
  return rewrap(loop, loop.getCarried(), loop.getScanned(), BitVector(loop.getNumResults()));
}

/// The results that have no use, not even by feeding a used one at a later step.
static BitVector unneededResults(LoopOp loop) {
  BitVector unneeded(loop.getNumResults(), true);
  SmallVector<Value> pending;
  auto need = [&](size_t result) {
    unneeded.reset(result);
    pending.push_back(loop.getYielded()[result]);
  };
  for (OpResult result : loop.getResults())
    if (!result.use_empty())
      need(result.getResultNumber());
  for (DenseSet<Value> seen; !pending.empty();) {
    Value value = pending.pop_back_val();
    if (!seen.insert(value).second)
      continue;
    if (Operation *op = value.getDefiningOp())
      llvm::append_range(pending, op->getOperands());
    else if (size_t index = cast<BlockArgument>(value).getArgNumber(); index < loop.getCarried())
      need(index);
  }
  return unneeded;
}

static void trim(LoopOp loop) {
  Block &body = *loop.getBody();
  BitVector results = unneededResults(loop), operands(loop.getNumOperands());
  body.getTerminator()->eraseOperands(results);
  trimLoops(body);
  size_t carried = 0, scanned = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    operands[i] = i < loop.getCarried() ? results[i] : body.getArgument(i).use_empty();
    carried += !operands[i] && i < loop.getCarried();
    scanned += !operands[i] && loop.isScanned(i);
  }
  body.eraseArguments(operands);
  loop->eraseOperands(operands);
  rewrap(loop, carried, scanned, results);
}

void trimLoops(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (isOpTriviallyDead(op))
      op->erase();
    else if (auto loop = dyn_cast<LoopOp>(op))
      trim(loop);
  }
}

} // namespace gradc
