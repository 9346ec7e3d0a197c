#include "codegen/cpu/transpose.h"

using namespace mlir;

namespace gradc::cpu {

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

Value TransposedBuffer::inTensor(LoopBuilder &b, const Point &fibers, int64_t lane, Value position) const {
  Type element = b.elements.memoryType(dtype);
  return b.advance(fibers.inLane(lane).pointers(buffer, start, element), element, position);
}

Value TransposedBuffer::slot(LoopBuilder &b, Value scratch, Value position) const {
  return b.advance(b.bytesAfter(scratch, offset), b.elements.memoryType(dtype), b.multiply(position, width));
}

/// Runs `body` for each square, with its first position and its length along the fiber.
static void forSquares(LoopBuilder &b, int64_t length, int64_t side, function_ref<void(Value, int64_t)> body) {
  b.loop(b.integer(0), b.integer(length / side), [&](Value square) { body(b.multiply(square, side), side); });
  if (length % side != 0)
    body(b.integer(length / side * side), length % side);
}

void TransposedBuffer::fill(LoopBuilder &b, const Point &fibers, Value scratch) const {
  Type element = b.elements.memoryType(dtype);
  forSquares(b, length, width, [&](Value first, int64_t count) {
    Values square(width, b.zeros(VectorType::get(width, element)));
    for (int64_t lane : llvm::seq(fibers.lanes().active))
      square[lane] = b.load(inTensor(b, fibers, lane, first), element, {width, count});
    transpose(b, square);
    for (int64_t i : llvm::seq(count))
      b.store(square[i], slot(b, scratch, b.add(first, i)), {width, width});
  });
}

void TransposedBuffer::drain(LoopBuilder &b, const Point &fibers, Value scratch) const {
  Type element = b.elements.memoryType(dtype);
  forSquares(b, length, width, [&](Value first, int64_t count) {
    Values square(width, b.zeros(VectorType::get(width, element)));
    for (int64_t i : llvm::seq(count))
      square[i] = b.load(slot(b, scratch, b.add(first, i)), element, {width, width});
    transpose(b, square);
    for (int64_t lane : llvm::seq(fibers.lanes().active))
      b.store(square[lane], inTensor(b, fibers, lane, first), {width, count});
  });
}

Value TransposedBuffer::load(LoopBuilder &b, Point &point, Value scratch) const {
  Lanes lanes{point.lanes().width, point.lanes().width};
  Value pointer = slot(b, scratch, point.offset(within));
  return b.elements.fromMemory(b.load(pointer, b.elements.memoryType(dtype), lanes), dtype);
}

void TransposedBuffer::store(LoopBuilder &b, Point &point, Value scratch, Value value) const {
  Lanes lanes{point.lanes().width, point.lanes().width};
  b.store(b.elements.toMemory(value, dtype), slot(b, scratch, point.offset(within)), lanes);
}

} // namespace gradc::cpu
