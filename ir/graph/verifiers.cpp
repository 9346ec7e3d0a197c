// What TableGen's constraints cannot say. Users can write this dialect by hand, so nothing here is taken on trust.
#include "ir/graph/dialect.h"
#include "ir/graph/entries.h"
#include "ir/graph/primitives.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <set>

using namespace mlir;

namespace gradc {

static LogicalResult require(Operation *op, bool holds, const Twine &message) {
  return holds ? success() : op->emitOpError(message);
}

static bool risesBelow(Dims dims, int64_t rank) {
  return llvm::is_sorted(dims) && std::ranges::adjacent_find(dims) == dims.end() &&
         (dims.empty() || (dims.front() >= 0 && dims.back() < rank));
}

static Shape pick(Dims shape, Dims dims) {
  return Shape(llvm::map_range(dims, [&](int64_t dim) { return shape[dim]; }));
}

/// Whether `part`, laid from `starts` in `steps`, lies inside `whole`.
static bool fits(Dims part, Dims whole, Dims starts, Dims steps) {
  if (!llvm::all_equal({part.size(), whole.size(), starts.size(), steps.size()}))
    return false;
  return llvm::all_of(llvm::zip_equal(part, whole, starts, steps), [](auto dimension) {
    auto [size, limit, start, step] = dimension;
    __int128 last = start + static_cast<__int128>(size - 1) * step;
    return step != 0 && (size == 0 || (start >= 0 && start < limit && last >= 0 && last < limit));
  });
}

LogicalResult BroadcastOp::verify() {
  Dims shape = shapeOf(getResult());
  return require(*this, risesBelow(getDims(), shape.size()) && Dims(pick(shape, getDims())) == shapeOf(getInput()),
                 "needs rising dims at which the result has the operand's sizes");
}

LogicalResult TransposeOp::verify() {
  Dims order = getPermutation(), shape = shapeOf(getInput());
  return require(*this,
                 order.size() == shape.size() && isPermutationVector(order) &&
                     Dims(pick(shape, order)) == shapeOf(getResult()),
                 "needs a permutation that gives the result's shape");
}

LogicalResult ReshapeOp::verify() {
  return require(*this, operand().numel() == result().numel(), "must keep the number of elements");
}

LogicalResult SliceOp::verify() {
  return require(*this, fits(shapeOf(getResult()), shapeOf(getInput()), getStarts(), getSteps()),
                 "must lie inside its operand");
}

LogicalResult PadOp::verify() {
  return require(*this,
                 fits(shapeOf(getInput()), shapeOf(getResult()), getStarts(), getSteps()) &&
                     llvm::all_of(getSteps(), [](int64_t step) { return step > 0; }) &&
                     isa<IntegerAttr, FloatAttr>(getFill()) && getFill().getType() == getType().getElementType(),
                 "must hold its operand at positive steps, and a fill of its element type");
}

LogicalResult WindowOp::verify() {
  Shape shape = result().shape();
  uint64_t dim = getDim(), stride = getStride(), dilation = getDilation();
  if (shape.size() != operand().rank() + 1 || dim >= operand().rank() || stride - 1 >= maxElements ||
      dilation - 1 >= maxElements)
    return emitOpError("must add one dimension, with a positive stride and dilation");
  __int128 size = shape.pop_back_val(), count = std::exchange(shape[dim], operand().size(dim));
  return require(*this, shape == operand().shape() && (count - 1) * stride + (size - 1) * dilation < shape[dim],
                 "must lie inside its operand");
}

LogicalResult IotaOp::verify() { return require(*this, getDim() < result().rank(), "has no such dimension"); }

LogicalResult ScanOp::verify() {
  return require(*this, getDim() < result().rank() && getCombiner() != Combiner::replace,
                 "needs a dimension, and a combiner other than replace");
}

LogicalResult ConcatOp::verify() {
  Shape shape = result().shape();
  uint64_t dim = getDim();
  int64_t total = 0;
  for (Tensor input : getInputs()) {
    if (dim >= shape.size() || input.rank() != shape.size())
      return emitOpError("has no such dimension");
    total += shape[dim] = input.size(dim);
    if (shape != input.shape())
      return emitOpError("needs operands that differ only along its dimension");
  }
  return require(*this, !getInputs().empty() && total == result().size(dim), "must be as long as its operands");
}

LogicalResult ReduceOp::verify() {
  Dims shape = shapeOf(getInput());
  return require(*this,
                 getCombiner() != Combiner::replace && risesBelow(getDims(), shape.size()) &&
                     pick(shape, prim::otherDims(shape.size(), getDims())) == result().shape(),
                 "must drop its rising dims, with a combiner other than replace");
}

LogicalResult ContractOp::verify() {
  Equation equation = Equation::parse(getEquation());
  std::map<char, SmallVector<int64_t, 3>> sizes;
  for (auto [labels, tensor] :
       {std::pair{equation.lhs, operand(0)}, {equation.rhs, operand(1)}, {equation.result, result()}}) {
    if (labels.size() != tensor.rank() || std::set(labels.begin(), labels.end()).size() != labels.size())
      return emitOpError("needs a different letter for each dimension");
    for (auto [label, size] : llvm::zip_equal(labels, tensor.shape()))
      sizes[label].push_back(size);
  }
  return require(
      *this, llvm::all_of(llvm::make_second_range(sizes), [](Dims s) { return s.size() > 1 && llvm::all_equal(s); }),
      "needs each letter in at least two places, with one size");
}

/// The rule that gather and scatter share: `indices` and `dims` pick elements of `table` for each one of `picked`.
static LogicalResult verifyLookup(Operation *op, Dims table, Dims picked, ValueRange indices, Dims dims) {
  if (dims.size() != table.size() || llvm::count(dims, -1) != indices.size() || indices.empty())
    return op->emitOpError("needs an entry of dims for each dimension, and an index operand for each -1");
  for (auto [dim, size] : llvm::zip_equal(dims, table))
    if (dim != -1 && (dim < 0 || dim >= picked.size() || picked[dim] != size || llvm::count(dims, dim) != 1))
      return op->emitOpError("must follow distinct dimensions of the same size");
  return require(op, llvm::all_of(indices, [&](Value index) { return shapeOf(index) == picked; }),
                 "needs indices of the shape that they pick");
}

LogicalResult GatherOp::verify() {
  return verifyLookup(*this, shapeOf(getInput()), shapeOf(getResult()), getIndices(), getDims());
}

LogicalResult ScatterOp::verify() {
  return verifyLookup(*this, shapeOf(getBase()), shapeOf(getUpdates()), getIndices(), getDims());
}

static LogicalResult verifyRows(Operation *op, Dims dims) {
  return require(op, risesBelow(dims, shapeOf(op->getOperand(0)).size()), "needs rising dims of its operand");
}

LogicalResult SoftmaxOp::verify() { return verifyRows(*this, getDims()); }
LogicalResult LogSoftmaxOp::verify() { return verifyRows(*this, getDims()); }
LogicalResult StandardizeOp::verify() { return verifyRows(*this, getDims()); }

static LogicalResult verifyDropped(Operation *op, Dims dims) {
  Dims shape = shapeOf(op->getOperand(0));
  return require(op,
                 risesBelow(dims, shape.size()) &&
                     Dims(pick(shape, prim::otherDims(shape.size(), dims))) == shapeOf(op->getResult(0)),
                 "must drop its rising dims");
}

LogicalResult LogSumExpOp::verify() { return verifyDropped(*this, getDims()); }
LogicalResult NormOp::verify() { return verifyDropped(*this, getDims()); }

LogicalResult CrossEntropyOp::verify() {
  if (getDims().size() != 1 || shapeOf(getTarget()) != shapeOf(getResult()))
    return emitOpError("needs one dimension of classes, and a target for each result");
  return verifyDropped(*this, getDims());
}

LogicalResult ExtremeOp::verify() {
  if (getCombiner() != Combiner::max && getCombiner() != Combiner::min)
    return emitOpError("needs the combiner max or min");
  return verifyDropped(*this, getDims());
}

double windowElements(ConvolveOp op) {
  Dims input = shapeOf(op.getInput()), weight = shapeOf(op.getWeight()), output = shapeOf(op.getResult());
  double elements = std::max<double>(input[0], 1) * std::max({input[1], output[1], int64_t{1}});
  for (auto [in, size, out, spacing, stride, dilation] :
       llvm::zip_equal(input.drop_front(2), weight.drop_front(2), output.drop_front(2), op.getSpacings(),
                       op.getStrides(), op.getDilations()))
    elements *= (std::max((in - 1.0) * spacing, (out - 1.0) * stride) + (size - 1.0) * dilation + 1) * size;
  return elements;
}

LogicalResult ConvolveOp::verify() {
  Dims input = shapeOf(getInput()), weight = shapeOf(getWeight()), output = shapeOf(getResult());
  size_t count = getStarts().size();
  int64_t groups = getGroups();
  if (count > 3 || !llvm::all_equal({count + 2, input.size(), weight.size(), output.size()}) ||
      !llvm::all_equal({count, getSpacings().size(), getStrides().size(), getDilations().size()}))
    return emitOpError("needs a start, spacing, stride and dilation for each of at most three spatial dimensions");
  if (groups < 1 || input[1] % groups != 0 || input[1] / groups != weight[1] || weight[0] % groups != 0 ||
      output[0] != input[0] || output[1] != weight[0])
    return emitOpError("needs channels that match its weight and groups");
  for (Dims positive :
       {input.drop_front(2), weight.drop_front(2), output.drop_front(2), getSpacings(), getStrides(), getDilations()})
    if (llvm::any_of(positive, [](int64_t value) { return value < 1 || value > maxElements; }))
      return emitOpError("needs positive sizes and steps");
  return require(*this,
                 windowElements(*this) <= maxElements &&
                     llvm::all_of(getStarts(), [](double start) { return std::abs(start) <= maxElements; }),
                 "is past the limit of 2^40 elements in its windows");
}

LogicalResult InsertOp::verify() {
  return require(*this, fits(shapeOf(getPiece()), shapeOf(getBase()), getStarts(), Shape(result().rank(), 1)),
                 "must lie inside its base");
}

LogicalResult GradOp::verify() {
  return require(*this, getInputs().getTypes() == getResultTypes(), "must give a gradient of each input's type");
}

LogicalResult JacobianOp::verify() {
  Dims output = shapeOf(getOutput()), input = shapeOf(getInput());
  uint64_t shared = getBatchDims();
  return require(*this,
                 shared <= input.size() && output.take_front(shared) == input.take_front(shared) &&
                     llvm::equal(shapeOf(getResult()), llvm::concat<const int64_t>(output, input.drop_front(shared))),
                 "must have the dimensions of its output, then those of its input that are not batch dims");
}

LogicalResult StateOp::verify() {
  return require(*this,
                 !getInitial() || (getInitial()->getType() == getType() &&
                                   isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(*getInitial())),
                 "must start as a value of its type");
}

static LogicalResult verifyStateUse(Operation *op, SymbolTableCollection &symbols, FlatSymbolRefAttr name, Type type) {
  auto state = symbols.lookupNearestSymbolFrom<StateOp>(op, name);
  return require(op, state && state.getType() == type, "must name state of its type");
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyStateUse(*this, symbols, getStateAttr(), getType());
}

LogicalResult WriteOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyStateUse(*this, symbols, getStateAttr(), getValue().getType());
}

LogicalResult EntryOp::verifyRegions() {
  Operation *last = getBody()->getTerminator();
  if (!isa<YieldOp>(last) || getInputs().size() != getBody()->getNumArguments() ||
      getOutputs().size() != last->getNumOperands())
    return emitOpError("must name each argument, and each value that it yields");
  if (getLoss() && getOutputs().empty())
    return emitOpError("must yield its loss");
  if (isInternal(*this) && !(getInputs().empty() && getOutputs().empty()))
    return emitError(getName() + " takes and returns nothing");
  DenseSet<StringRef> written;
  for (WriteOp write : getBody()->getOps<WriteOp>())
    if (!written.insert(write.getState()).second)
      return write.emitOpError("writes state that is already written");
  return success();
}

} // namespace gradc
