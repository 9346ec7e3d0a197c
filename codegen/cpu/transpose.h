// In-register transposes, and the moves of `TransposedFibers` between their tensor and scratch memory.
#pragma once

#include "codegen/cpu/kernel.h"

namespace gradc::cpu {

/// Transposes a square of vectors.
void transpose(LoopBuilder &b, llvm::MutableArrayRef<mlir::Value> rows);

class TransposedBuffer : public TransposedFibers {
public:
  /// `offset` is its place in scratch memory.
  TransposedBuffer(const TransposedFibers &fibers, int64_t offset) : TransposedFibers(fibers), offset(offset) {}

  void fill(LoopBuilder &b, const Point &fibers, mlir::Value scratch) const;
  void drain(LoopBuilder &b, const Point &fibers, mlir::Value scratch) const;
  /// At a point on the fiber.
  mlir::Value load(LoopBuilder &b, Point &point, mlir::Value scratch) const;
  void store(LoopBuilder &b, Point &point, mlir::Value scratch, mlir::Value value) const;

private:
  mlir::Value slot(LoopBuilder &b, mlir::Value scratch, mlir::Value position) const;
  mlir::Value inTensor(LoopBuilder &b, const Point &fibers, int64_t lane, mlir::Value position) const;

  int64_t offset;
};

} // namespace gradc::cpu
