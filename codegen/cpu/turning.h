// Lets vectors run across rows whose own elements are consecutive. A vector's worth of rows is turned into scratch
// memory a square at a time, and results are turned back, which costs far less than gathering and scattering.
#pragma once

#include "codegen/cpu/kernel.h"

namespace gradc::cpu {

/// Transposes a square of vectors.
void transpose(LoopBuilder &b, llvm::MutableArrayRef<mlir::Value> rows);

/// Whether an access to `address` is better turned, for lanes along `laneAxis` and a row along `rowAxis`.
bool wantsTurning(const Nest &nest, const Index &address, int laneAxis, int rowAxis);
/// The cycles that it then takes for each step along the row.
double turningCycles(const Nest &nest, int rowAxis, int64_t lanes);

/// One tensor's rows at a point, with element i of each in the lanes of vector i.
struct TurnedRows {
  int buffer;
  Index address;
  DType dtype;
  int rowAxis;
  /// Its place in scratch memory, and the lanes of each vector there.
  int64_t offset, width;

  int64_t bytes(const Nest &nest) const;
  void fill(LoopBuilder &b, const Nest &nest, const Point &rows, mlir::Value scratch) const;
  void drain(LoopBuilder &b, const Nest &nest, const Point &rows, mlir::Value scratch) const;
  /// At a point on the row.
  mlir::Value load(LoopBuilder &b, Point &point, mlir::Value scratch) const;
  void store(LoopBuilder &b, Point &point, mlir::Value scratch, mlir::Value value) const;

private:
  mlir::Value slot(LoopBuilder &b, mlir::Value scratch, mlir::Value position) const;
};

} // namespace gradc::cpu
