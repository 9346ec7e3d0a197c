#include "ir/graph/constant_folder.h"

#include "ir/analysis/guards.h"
#include "ir/graph/primitives.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace gradc {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

constexpr int64_t maxEvaluated = 1 << 14, maxFolded = 64;

using Operands = ArrayRef<const Numbers *>;

Number numberOf(Attribute element) {
  if (auto real = dyn_cast<FloatAttr>(element))
    return real.getValueAsDouble();
  auto whole = cast<IntegerAttr>(element);
  bool isUnsigned = whole.getType().isUnsignedInteger() || whole.getType().isInteger(1);
  return isUnsigned ? whole.getValue().getZExtValue() : static_cast<Number>(whole.getValue().getSExtValue());
}

Attribute attributeOf(Number number, Type type) {
  if (isa<FloatType>(type))
    return prim::elementAttr(type, static_cast<double>(number));
  return IntegerAttr::get(type, APInt(64, static_cast<int64_t>(number)).trunc(type.getIntOrFloatBitWidth()));
}

DenseElementsAttr attributeOf(const Numbers &numbers, RankedTensorType type) {
  return DenseElementsAttr::get(
      type, llvm::map_to_vector(numbers, [&](Number number) { return attributeOf(number, type.getElementType()); }));
}

/// Rounds `number` to `type`. False if that is an integer type which cannot hold it.
bool fit(Number &number, Type type) {
  if (isa<FloatType>(type)) {
    number = numberOf(attributeOf(number, type));
    return true;
  }
  // Adding zero turns -0 into 0.
  number = type.isInteger(1) ? number != 0 : std::trunc(number) + 0;
  return number >= -0x1p63L && number < 0x1p63L && numberOf(attributeOf(number, type)) == number;
}

Number combine(Combiner combiner, Number a, Number b) {
  switch (combiner) {
  case Combiner::add: return a + b;
  case Combiner::mul: return a * b;
  case Combiner::max: return a > b || std::isnan(a) ? a : b;
  case Combiner::min: return a < b || std::isnan(a) ? a : b;
  case Combiner::replace: return b;
  }
}

bool holds(Predicate predicate, Number a, Number b) {
  return std::array{a == b, a != b, a<b, a <= b, a> b, a >= b}[static_cast<int>(predicate)];
}

/// Floats are computed as doubles, so that they round as the generated code's do.
template <typename T>
std::optional<Number> pointwise(Operation *op, T a, T b, T c) {
  auto bits = [](T value) { return static_cast<int64_t>(value); };
  return llvm::TypeSwitch<Operation *, std::optional<Number>>(op)
      .Case([&](CastOp) { return a; })
      .Case([&](NegOp) { return -a; })
      .Case([&](AbsOp) { return std::abs(a); })
      .Case([&](FloorOp) { return std::floor(a); })
      .Case([&](RoundOp) { return std::nearbyint(a); })
      .Case([&](SqrtOp) { return std::sqrt(a); })
      .Case([&](AddOp) { return a + b; })
      .Case([&](SubOp) { return a - b; })
      .Case([&](MulOp) { return a * b; })
      .Case([&](DivOp) { return a / b; })
      .Case([&](RemOp) { return std::fmod(a, b); })
      .Case([&](PowOp) { return std::pow(a, b); })
      .Case([&](CopySignOp) { return std::copysign(a, b); })
      .Case([&](MaxOp) { return combine(Combiner::max, a, b); })
      .Case([&](MinOp) { return combine(Combiner::min, a, b); })
      .Case([&](AndOp) { return bits(a) & bits(b); })
      .Case([&](OrOp) { return bits(a) | bits(b); })
      .Case([&](XorOp) { return bits(a) ^ bits(b); })
      .Case([&](CompareOp compare) { return holds(compare.getPredicate(), a, b); })
      .Case([&](SelectOp) { return a != 0 ? b : c; })
      .Default([](Operation *) { return std::nullopt; });
}

/// Notes a pointwise op that is not linear in `a` and `b`, since they may be sizes.
void guardPointwise(Operation *op, double a, double b) {
  DType from = dtypeOf(op->getOperand(0).getType()), to = dtypeOf(op->getResult(0).getType());
  auto note = [&](Guard::Kind kind, double second) { noteGuard(op->getLoc(), {kind, a, second}); };
  if (isa<CompareOp>(op) || (isa<CastOp>(op) && to == DType::boolean))
    note(Guard::comparison, b);
  else if (isa<MaxOp, MinOp, AbsOp>(op))
    note(Guard::bound, b);
  else if (isa<FloorOp, RoundOp>(op) || (isa<CastOp>(op) && isFloat(from) && !isFloat(to)))
    note(Guard::quotient, 1);
  else if (isa<RemOp>(op) || (isa<DivOp>(op) && !isFloat(to)))
    note(Guard::quotient, b);
  else if (isa<MulOp>(op))
    note(Guard::product, b);
  else if (isa<DivOp>(op))
    noteGuard(op->getLoc(), {Guard::other, b});
  else if (!isa<AddOp, SubOp, NegOp, SelectOp, CastOp>(op) || (isHalf(to) && !isHalf(from)))
    note(Guard::other, b);
}

std::optional<Numbers> mapped(Operation *op, Operands operands) {
  bool real = isFloat(dtypeOf(op->getOperands().back().getType()));
  Numbers result;
  for (size_t i = 0; i < operands[0]->size(); ++i) {
    auto at = [&](size_t operand) { return operand < operands.size() ? (*operands[operand])[i] : 0; };
    std::optional<Number> element =
        real ? pointwise<double>(op, at(0), at(1), at(2)) : pointwise<Number>(op, at(0), at(1), at(2));
    if (!element)
      return std::nullopt;
    guardPointwise(op, at(0), at(1));
    result.push_back(*element);
  }
  return result;
}

/// Calls `body` with each element's place in row-major order and its index.
void forEachElement(Value tensor, function_ref<void(int64_t, Shape)> body) {
  Dims shape = shapeOf(tensor);
  Shape index(shape.size(), 0);
  for (int64_t place = 0; place < product(shape); ++place) {
    body(place, index);
    for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
      if (++index[dim] < shape[dim])
        break;
      index[dim] = 0;
    }
  }
}

int64_t placeIn(Value tensor, Dims index) {
  int64_t place = 0;
  for (auto [size, at] : llvm::zip_equal(shapeOf(tensor), index))
    place = place * size + at;
  return place;
}

Shape picked(Dims index, Dims dims) {
  return Shape(llvm::map_range(dims, [&](int64_t dim) { return index[dim]; }));
}

Shape strided(Shape index, Dims starts, Dims steps) {
  for (auto [at, start, step] : llvm::zip_equal(index, starts, steps))
    at = start + at * step;
  return index;
}

/// The index into `table` of a gather's or a scatter's element.
Shape lookedUp(Value table, Dims dims, Operands indices, int64_t place, Dims index) {
  Shape result;
  for (auto [dim, size] : llvm::zip_equal(dims, shapeOf(table)))
    result.push_back(dim >= 0 ? index[dim] : std::clamp<int64_t>((*indices.consume_front())[place], 0, size - 1));
  return result;
}

/// The ops that move or combine elements.
std::optional<Numbers> arranged(Operation *op, Operands operands) {
  Value output = op->getResult(0), input = operands.empty() ? Value() : op->getOperand(0);
  Numbers result(Tensor(output).numel());
  auto join = [&](Combiner combiner, Number a, Number b) {
    if (combiner != Combiner::add && combiner != Combiner::replace)
      noteGuard(op->getLoc(), {combiner == Combiner::mul ? Guard::product : Guard::bound, static_cast<double>(a),
                               static_cast<double>(b)});
    return combine(combiner, a, b);
  };
  auto read = [&](auto source) {
    forEachElement(output,
                   [&](int64_t i, Shape index) { result[i] = (*operands[0])[placeIn(input, source(i, index))]; });
  };
  auto write = [&](size_t operand, Combiner combiner, auto destination) {
    forEachElement(op->getOperand(operand), [&](int64_t i, Shape index) {
      Number &element = result[placeIn(output, destination(i, index))];
      element = join(combiner, element, (*operands[operand])[i]);
    });
  };
  if (isa<GatherOp, ScatterOp>(op) && operands[0]->empty())
    return std::nullopt;
  if (isa<GatherOp, ScatterOp>(op))
    for (const Numbers *indices : operands.drop_front(isa<GatherOp>(op) ? 1 : 2))
      for (Number index : *indices)
        noteGuard(op->getLoc(), {Guard::other, static_cast<double>(index)});

  if (isa<ReshapeOp, DetachOp>(op) || (isa<CheckOp>(op) && !llvm::is_contained(*operands[1], 0))) {
    result = *operands[0];
  } else if (auto iota = dyn_cast<IotaOp>(op)) {
    forEachElement(output, [&](int64_t i, Shape index) { result[i] = index[iota.getDim()]; });
  } else if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
    read([&](int64_t, Dims index) { return picked(index, broadcast.getDims()); });
  } else if (auto slice = dyn_cast<SliceOp>(op)) {
    read([&](int64_t, Shape index) { return strided(index, slice.getStarts(), slice.getSteps()); });
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    read([&](int64_t i, Dims index) { return lookedUp(input, gather.getDims(), operands.drop_front(), i, index); });
  } else if (auto transpose = dyn_cast<TransposeOp>(op)) {
    write(0, Combiner::replace, [&](int64_t, Dims index) { return picked(index, transpose.getPermutation()); });
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    llvm::fill(result, numberOf(pad.getFill()));
    write(0, Combiner::replace, [&](int64_t, Shape index) { return strided(index, pad.getStarts(), pad.getSteps()); });
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    int64_t start = 0, dim = concat.getDim();
    for (auto [operand, part] : llvm::enumerate(concat.getInputs())) {
      write(operand, Combiner::replace, [&](int64_t, Shape index) {
        index[dim] += start;
        return index;
      });
      start += shapeOf(part)[dim];
    }
  } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
    llvm::fill(result, numberOf(prim::identityOf(reduce.getCombiner(), reduce.getType().getElementType())));
    Shape kept = prim::otherDims(shapeOf(input).size(), reduce.getDims());
    write(0, reduce.getCombiner(), [&](int64_t, Dims index) { return picked(index, kept); });
  } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
    result = *operands[0];
    write(1, scatter.getCombiner(),
          [&](int64_t i, Dims index) { return lookedUp(input, scatter.getDims(), operands.drop_front(2), i, index); });
  } else if (auto scan = dyn_cast<ScanOp>(op)) {
    result = *operands[0];
    forEachElement(output, [&](int64_t i, Shape index) {
      if (index[scan.getDim()]-- > 0)
        result[i] = join(scan.getCombiner(), result[placeIn(output, index)], result[i]);
    });
  } else {
    return std::nullopt;
  }
  return result;
}

} // namespace

std::optional<Numbers> ConstantFolder::evaluate(Operation *op) {
  auto copyOf = [&](Tensor same) {
    const Numbers *elements = same ? elementsOf(same) : nullptr;
    return elements ? std::optional(*elements) : std::nullopt;
  };
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    auto elements = llvm::map_range(constant.getValue().getValues<Attribute>(), numberOf);
    return Numbers(elements.begin(), elements.end());
  }
  if (auto read = dyn_cast<ReadOp>(op))
    return copyOf(startOf ? startOf(read) : Tensor());

  SmallVector<const Numbers *> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(elementsOf(operand)))
      return std::nullopt;
  if (auto composite = dyn_cast<Composite>(op))
    return copyOf(composite.decompose());
  std::optional<Numbers> result = op->hasTrait<Pointwise>() ? mapped(op, operands) : arranged(op, operands);
  Type type = Tensor(op->getResult(0)).type().getElementType();
  if (result && !llvm::all_of(*result, [&](Number &number) { return fit(number, type); }))
    return std::nullopt;
  return result;
}

const Numbers *ConstantFolder::elementsOf(Tensor tensor) {
  if (auto found = known.find(tensor.value()); found != known.end())
    return found->second.get();
  Operation *op = tensor.value().getDefiningOp();
  std::optional<Numbers> elements;
  if (tensor.numel() == 0)
    elements.emplace();
  else if (op && tensor.numel() <= maxEvaluated)
    elements = evaluate(op);
  return (known[tensor.value()] = elements ? std::make_unique<Numbers>(std::move(*elements)) : nullptr).get();
}

Tensor ConstantFolder::folded(Tensor tensor) {
  if (tensor.numel() == 0 || tensor.numel() > maxFolded || tensor.value().getDefiningOp<ConstantOp>())
    return tensor.value();
  const Numbers *elements = elementsOf(tensor);
  if (!elements)
    return tensor;
  return prim::constant(attributeOf(*elements, tensor.type()));
}

Attribute foldExactly(Operation *op) {
  auto isSmallAndExact = [](Tensor tensor) { return !isFloat(tensor.dtype()) && tensor.numel() <= maxFolded; };
  if (!(op->hasTrait<Pointwise>() || isa<GatherOp>(op)) || isa<PowOp>(op) ||
      !llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()), isSmallAndExact) ||
      !llvm::all_of(op->getOperands(), [](Value operand) { return operand.getDefiningOp<ConstantOp>(); }))
    return {};
  Tensor result = op->getResult(0);
  // Booleans wrap, as all integers do.
  if (result.dtype() == DType::boolean && isa<AddOp, SubOp>(op))
    return {};
  ConstantFolder folder;
  const Numbers *elements = folder.elementsOf(result);
  return elements ? attributeOf(*elements, result.type()) : nullptr;
}

} // namespace gradc
