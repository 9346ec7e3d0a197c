#include "codegen/cpu/turning.h"

using namespace mlir;

namespace gradc::cpu {

/// The turned rows of a few tensors must fit in the caches.
constexpr int64_t longestRow = 2048;

// Swaps ever smaller blocks across the diagonal.
void transpose(LoopBuilder &b, MutableArrayRef<Value> rows) {
  int64_t size = rows.size();
  for (int64_t block = size / 2; block > 0; block /= 2) {
    for (int64_t row = 0; row < size; ++row) {
      if (row & block)
        continue;
      Value upper = rows[row], lower = rows[row + block];
      rows[row] = b.shuffle(upper, lower, size, [&](int64_t i) { return i & block ? size + i - block : i; });
      rows[row + block] = b.shuffle(upper, lower, size, [&](int64_t i) { return i & block ? size + i : i + block; });
    }
  }
}

static std::optional<TurnedRows> turned(const Nest &nest, int buffer, DType dtype, const Index &address, int laneAxis,
                                        int64_t width) {
  Index within;
  for (int axis : nest.axesInOrder(true)) {
    std::optional<int64_t> stride = nest.stride(address, axis);
    if (!stride || *stride < 0)
      return std::nullopt;
    within = within + Index::of(axis) * *stride;
  }
  int64_t length = 1;
  for (auto [axis, stride] : within.terms())
    length += (nest.axes[axis].extent - 1) * stride;
  if (length == 1 || length > longestRow || std::abs(nest.stride(address, laneAxis).value_or(0)) <= 1 ||
      !nest.pickersOf(address).empty())
    return std::nullopt;
  return TurnedRows{buffer, dtype, address - within, within, length, width};
}

std::optional<TurnedRows> TurnedRows::of(const Nest &nest, const Nest::Node &load, int laneAxis, int64_t width) {
  if (load.kind != Nest::Kind::load || !load.operands.empty())
    return std::nullopt;
  auto rows = turned(nest, load.buffer, load.dtype, load.index, laneAxis, width);
  return rows && rows->length <= 2 * nest.points(nest.axesInOrder(true)) ? rows : std::nullopt;
}

std::optional<TurnedRows> TurnedRows::of(const Nest &nest, const Nest::Store &store, int laneAxis, int64_t width) {
  auto rows = turned(nest, store.buffer, nest.nodes[store.value].dtype, store.address, laneAxis, width);
  bool whole = rows && rows->length == nest.points(nest.axesInOrder(true));
  return whole && store.combiner == Combiner::replace ? rows : std::nullopt;
}

double TurnedRows::cycles(const Nest &nest) const {
  return 1.5 + 2.5 * llvm::alignTo(length, width) / nest.points(nest.axesInOrder(true));
}

Value TurnedRows::inTensor(LoopBuilder &b, const Point &rows, int64_t lane, Value position) const {
  Type element = b.elements.memoryType(dtype);
  return b.advance(rows.inLane(lane).pointers(buffer, start, element), element, position);
}

Value TurnedRows::slot(LoopBuilder &b, Value scratch, Value position) const {
  return b.advance(b.bytesAfter(scratch, offset), b.elements.memoryType(dtype), b.multiply(position, width));
}

/// Runs `body` for each square, with its first position and its length along the row.
static void forSquares(LoopBuilder &b, int64_t length, int64_t side, function_ref<void(Value, int64_t)> body) {
  b.loop(b.integer(0), b.integer(length / side), [&](Value square) { body(b.multiply(square, side), side); });
  if (length % side != 0)
    body(b.integer(length / side * side), length % side);
}

void TurnedRows::fill(LoopBuilder &b, const Point &rows, Value scratch) const {
  Type element = b.elements.memoryType(dtype);
  forSquares(b, length, width, [&](Value first, int64_t count) {
    Values square(width, b.zeros(VectorType::get(width, element)));
    for (int64_t lane : llvm::seq(rows.lanes().active))
      square[lane] = b.load(inTensor(b, rows, lane, first), element, {width, count});
    transpose(b, square);
    for (int64_t i : llvm::seq(count))
      b.store(square[i], slot(b, scratch, b.add(first, i)), {width, width});
  });
}

void TurnedRows::drain(LoopBuilder &b, const Point &rows, Value scratch) const {
  Type element = b.elements.memoryType(dtype);
  forSquares(b, length, width, [&](Value first, int64_t count) {
    Values square(width, b.zeros(VectorType::get(width, element)));
    for (int64_t i : llvm::seq(count))
      square[i] = b.load(slot(b, scratch, b.add(first, i)), element, {width, width});
    transpose(b, square);
    for (int64_t lane : llvm::seq(rows.lanes().active))
      b.store(square[lane], inTensor(b, rows, lane, first), {width, count});
  });
}

Value TurnedRows::load(LoopBuilder &b, Point &point, Value scratch) const {
  Lanes lanes{point.lanes().width, point.lanes().width};
  Value pointer = slot(b, scratch, point.offset(within));
  return b.elements.fromMemory(b.load(pointer, b.elements.memoryType(dtype), lanes), dtype);
}

void TurnedRows::store(LoopBuilder &b, Point &point, Value scratch, Value value) const {
  Lanes lanes{point.lanes().width, point.lanes().width};
  b.store(b.elements.toMemory(value, dtype), slot(b, scratch, point.offset(within)), lanes);
}

} // namespace gradc::cpu
