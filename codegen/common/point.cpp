#include "codegen/common/point.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace gradc {

using Kind = Nest::Kind;

/// Up to this stride, loading all that lies between the lanes beats a gather.
constexpr int64_t widestSpan = 4;

Point::Point(LoopBuilder &builder, const Nest &nest, ArrayRef<Value> buffers, ArrayRef<int> alignments)
    : b(&builder), nest(&nest), buffers(buffers), alignments(alignments), positions(nest.axes.size()) {
  for (auto [number, axis] : llvm::enumerate(nest.axes))
    known |= axis.extent == 1 ? bitOf(number) : 0;
}

Point Point::at(int axis, Value position, int64_t shift) const {
  Point inside = *this;
  inside.positions[axis] = {position, shift};
  inside.known |= bitOf(axis);
  return inside;
}

Point Point::at(ArrayRef<int> axes, ArrayRef<Value> coordinates) const {
  Point inside = *this;
  for (auto [axis, position] : llvm::zip(axes, coordinates))
    inside = inside.at(axis, position);
  return inside;
}

Point Point::along(int axis, Value position, Lanes lanes, int64_t shift) const {
  Point inside = at(axis, position, shift);
  if (lanes.width > 1) {
    inside.laneAxis = axis;
    inside.currentLanes = lanes;
  }
  return inside;
}

Point Point::moved(int axis, int64_t steps) const {
  Point single(*b, *nest, buffers, alignments);
  single.positions = positions;
  single.known = known;
  single.positions[axis].second += steps;
  return single;
}

Point Point::beside(int axis, int64_t steps) const {
  Point next = *this;
  next.positions[axis].second += steps;
  next.variables.clear();
  for (auto [node, value] : values)
    if (nest->nodes[node].axes & bitOf(axis))
      next.values.erase(node);
  return next;
}

Point Point::inLane(Value lane) const {
  auto [first, shift] = positions[laneAxis];
  return moved(laneAxis, 0).at(laneAxis, b->add(first, lane), shift);
}

Value Point::value(int node) {
  if (Value computed = values.lookup(node))
    return computed;
  auto source = sources.find(node);
  Value computed = source != sources.end() ? source->second(*this) : compute(node);
  return values[node] = computed;
}

Value Point::compute(int number) {
  const Nest::Node &node = nest->nodes[number];
  bool isVector = laneAxis >= 0 && node.axes & bitOf(laneAxis);
  Lanes lanes = isVector ? currentLanes : Lanes();
  auto operand = [&](int i) { return b->splat(value(node.operands[i]), lanes); };
  switch (node.kind) {
  case Kind::constant: return b->elements.constant(node.value);
  case Kind::position: return b->resize(position(node.index), b->elements.registerType(node.dtype));
  case Kind::within: {
    Value at = position(node.index);
    Value holds = b->splat(b->below(at, std::min(node.bound, nest->space.range(node.index).second + 1)), lanes);
    return node.operands.empty() ? holds : arith::AndIOp::create(*b, holds, operand(0));
  }
  case Kind::load:
    return load(node.buffer, node.index, node.dtype, node.operands.empty() ? Value() : value(node.operands[0]));
  case Kind::choice: {
    Value condition = operand(0), inside = operand(1), outside = operand(2);
    return arith::SelectOp::create(*b, condition, inside, outside);
  }
  case Kind::pointwise:
    return b->elements.pointwise(node.op, llvm::map_to_vector(llvm::seq<int>(node.operands.size()), operand));
  default: llvm_unreachable("the loops along the inner axes define these");
  }
}

void Point::hoist(ArrayRef<int> nodes) {
  DenseSet<int> seen;
  for (SmallVector<int> pending(nodes); !pending.empty();) {
    int node = pending.pop_back_val();
    if (!seen.insert(node).second)
      continue;
    if ((nest->nodes[node].axes & ~known) == 0)
      value(node);
    else if (!sources.contains(node) && nest->nodes[node].kind != Kind::contract)
      llvm::append_range(pending, nest->inputsOf(node));
  }
}

std::optional<int64_t> Point::laneStride(const Index &index) const {
  return laneAxis < 0 ? 0 : nest->stride(index, laneAxis);
}

std::pair<Value, int64_t> Point::uniformPart(const Index &index) {
  Value sum;
  int64_t constant = index.constant();
  for (auto [number, factor] : index.terms()) {
    Value term;
    if (number < nest->axes.size()) {
      term = positions[number].first;
      constant += factor * positions[number].second;
    } else if (!varies(Index::of(number))) {
      term = variable(number);
    }
    if (term)
      sum = sum ? b->add(sum, b->multiply(term, factor)) : b->multiply(term, factor);
  }
  return {sum ? sum : b->integer(0), constant};
}

Value Point::offset(const Index &index) {
  auto [changing, constant] = uniformPart(index);
  return b->add(changing, constant);
}

Value Point::position(const Index &index) {
  if (!varies(index))
    return offset(index);
  auto [least, greatest] = nest->space.range(index);
  Type type = b->getIntegerType(llvm::isInt<31>(least) && llvm::isInt<31>(greatest) ? 32 : 64);
  Value sum = b->add(b->splat(b->resize(offset(index), type), currentLanes),
                     b->ramp(type, currentLanes, index.factorOf(laneAxis)));
  for (auto [number, factor] : index.terms())
    if (number >= nest->axes.size() && varies(Index::of(number)))
      sum = b->add(sum, b->multiply(b->resize(variable(number), type), factor));
  return sum;
}

Value Point::variable(int number) {
  if (Value computed = variables.lookup(number))
    return computed;
  const IndexSpace::Variable &bounds = nest->space[number];
  Value result;
  if (bounds.divisor != 0) {
    // Shifted to start at zero, where unsigned division rounds down.
    result = b->add(b->divide(position(bounds.dividend - bounds.min * bounds.divisor), bounds.divisor), bounds.min);
  } else {
    result = value(nest->picked.at(number));
    if (!isa<VectorType>(result.getType()) || !llvm::isInt<32>(bounds.max))
      result = b->resize(result, b->getI64Type());
    result = b->min(arith::MaxSIOp::create(*b, result, b->integerLike(result.getType(), 0)), bounds.max);
  }
  return variables[number] = result;
}

Value Point::pointers(int buffer, const Index &address, Type element) {
  if (laneAxis >= 0 && laneStride(address) != 1)
    return b->advance(buffers[buffer], element, b->splat(position(address), currentLanes));
  auto [changing, constant] = uniformPart(address);
  return b->advance(b->advance(buffers[buffer], element, changing), element, b->integer(constant));
}

int Point::alignmentOf(int buffer, const Index &address, DType dtype) const {
  if (alignments.empty() || laneStride(address) != 1)
    return 1;
  int64_t elements = std::gcd(address.constant(), currentLanes.width);
  for (auto [variable, factor] : address.terms())
    if (variable != laneAxis)
      elements = std::gcd(elements, factor);
  return std::gcd(alignments[buffer], elements * abi::sizeOf(dtype));
}

Value Point::load(int buffer, const Index &address, DType dtype, Value guard) {
  Type element = b->elements.memoryType(dtype);
  std::optional<int64_t> stride = laneStride(address);
  bool masked = guard && isa<VectorType>(guard.getType());
  if (masked && stride == -1) {
    int64_t last = currentLanes.active - 1;
    auto reversed = [&](Value lanes) {
      return b->shuffle(lanes, lanes, currentLanes.width,
                        [&](int64_t lane) { return std::max<int64_t>(last - lane, 0); });
    };
    Value lowest = b->advance(buffers[buffer], element, offset(address - last));
    return b->elements.fromMemory(reversed(b->load(lowest, element, currentLanes, reversed(guard))), dtype);
  }
  if (!stride || std::abs(*stride) > widestSpan || masked)
    return b->elements.fromMemory(b->load(pointers(buffer, address, element), element, currentLanes, guard), dtype);

  int64_t reach = (currentLanes.active - 1) * *stride, lowest = std::min<int64_t>(reach, 0);
  auto [changing, constant] = uniformPart(address + lowest);
  // Where the guard fails any valid address will do, and a span that fits anywhere fits at the start.
  if (guard)
    changing = arith::SelectOp::create(*b, guard, changing, b->integer(-constant));
  Value pointer = b->advance(b->advance(buffers[buffer], element, changing), element, b->integer(constant));
  Lanes span = *stride == 0 ? Lanes()
                            : Lanes{currentLanes.width * static_cast<int64_t>(llvm::PowerOf2Ceil(std::abs(*stride))),
                                    std::abs(reach) + 1};
  Value loaded = b->load(pointer, element, span, {}, alignmentOf(buffer, address, dtype));
  if (*stride != 0 && *stride != 1)
    loaded = b->shuffle(loaded, loaded, currentLanes.width,
                        [&](int64_t lane) { return std::min(lane, currentLanes.active - 1) * *stride - lowest; });
  return b->elements.fromMemory(loaded, dtype);
}

void Point::store(ArrayRef<const Nest::Store *> stores) {
  Values results = llvm::map_to_vector(stores, [&](const Nest::Store *store) { return vector(store->value); });
  for (auto [store, result] : llvm::zip_equal(stores, results)) {
    DType dtype = nest->nodes[store->value].dtype;
    if (store->combiner != Combiner::replace)
      result = b->elements.combine(store->combiner, dtype, load(store->buffer, store->address, dtype), result);
    b->store(b->elements.toMemory(result, dtype),
             pointers(store->buffer, store->address, b->elements.memoryType(dtype)), currentLanes,
             alignmentOf(store->buffer, store->address, dtype));
  }
}

void Point::prefetch(const Nest::Stream &stream, int64_t elements, bool later) {
  Type element = b->elements.memoryType(stream.dtype);
  Value start = b->advance(buffers[stream.buffer], element, offset(stream.address));
  for (int64_t next = 0; next < elements; next += b->target.lineBytes / abi::sizeOf(stream.dtype))
    LLVM::Prefetch::create(*b, b->advance(start, element, b->integer(next)), stream.writes, /*hint=*/later ? 2 : 3,
                           /*cache=*/1);
}

} // namespace gradc
