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

bool wantsTurning(const Nest &nest, const Index &address, int laneAxis, int rowAxis) {
  return nest.axes[rowAxis].extent <= longestRow && nest.stride(address, rowAxis) == 1 &&
         std::abs(nest.stride(address, laneAxis).value_or(0)) > 1 && nest.pickersOf(address).empty();
}

double turningCycles(const Nest &nest, int rowAxis, int64_t lanes) {
  int64_t length = nest.axes[rowAxis].extent;
  return 1.5 + 2.5 * llvm::alignTo(length, lanes) / length;
}

int64_t TurnedRows::bytes(const Nest &nest) const {
  return llvm::alignTo(nest.axes[rowAxis].extent * width * abi::sizeOf(dtype), 64);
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

void TurnedRows::fill(LoopBuilder &b, const Nest &nest, const Point &rows, Value scratch) const {
  Type element = b.elements.memoryType(dtype);
  forSquares(b, nest.axes[rowAxis].extent, width, [&](Value first, int64_t length) {
    Values square(width, b.zeros(VectorType::get(width, element)));
    for (int64_t lane : llvm::seq(rows.lanes().active))
      square[lane] =
          b.load(rows.inLane(lane).at(rowAxis, first).pointers(buffer, address, element), element, {width, length});
    transpose(b, square);
    for (int64_t i : llvm::seq(length))
      b.store(square[i], slot(b, scratch, b.add(first, i)), {width, width});
  });
}

void TurnedRows::drain(LoopBuilder &b, const Nest &nest, const Point &rows, Value scratch) const {
  Type element = b.elements.memoryType(dtype);
  forSquares(b, nest.axes[rowAxis].extent, width, [&](Value first, int64_t length) {
    Values square(width, b.zeros(VectorType::get(width, element)));
    for (int64_t i : llvm::seq(length))
      square[i] = b.load(slot(b, scratch, b.add(first, i)), element, {width, width});
    transpose(b, square);
    for (int64_t lane : llvm::seq(rows.lanes().active))
      b.store(square[lane], rows.inLane(lane).at(rowAxis, first).pointers(buffer, address, element), {width, length});
  });
}

Value TurnedRows::load(LoopBuilder &b, Point &point, Value scratch) const {
  Lanes lanes{point.lanes().width, point.lanes().width};
  Value pointer = slot(b, scratch, point.offset(Index::of(rowAxis)));
  return b.elements.fromMemory(b.load(pointer, b.elements.memoryType(dtype), lanes), dtype);
}

void TurnedRows::store(LoopBuilder &b, Point &point, Value scratch, Value value) const {
  Lanes lanes{point.lanes().width, point.lanes().width};
  b.store(b.elements.toMemory(value, dtype), slot(b, scratch, point.offset(Index::of(rowAxis))), lanes);
}

} // namespace gradc::cpu
