// Lets vectors run across rows whose own elements lie together. A vector's worth of rows is turned into scratch memory
// a square at a time, and results are turned back, which costs far less than gathering and scattering.
#pragma once

#include "codegen/cpu/kernel.h"

namespace gradc::cpu {

/// Transposes a square of vectors.
void transpose(LoopBuilder &b, llvm::MutableArrayRef<mlir::Value> rows);

/// One tensor's rows at a point, with element i of each in the lanes of vector i.
struct TurnedRows {
  int buffer;
  DType dtype;
  /// An address is where its row starts, plus its place among the row's `length` elements.
  Index start, within;
  int64_t length;
  /// The lanes of each vector in scratch memory, and the place of the first.
  int64_t width, offset = 0;

  /// Nothing if the access is better left as it is, for `width` lanes along `laneAxis`.
  static std::optional<TurnedRows> of(const Nest &nest, const Nest::Node &load, int laneAxis, int64_t width);
  static std::optional<TurnedRows> of(const Nest &nest, const Nest::Store &store, int laneAxis, int64_t width);
  /// For each step along the row.
  double cycles(const Nest &nest) const;
  int64_t bytes() const { return llvm::alignTo(length * width * abi::sizeOf(dtype), 64); }

  void fill(LoopBuilder &b, const Point &rows, mlir::Value scratch) const;
  void drain(LoopBuilder &b, const Point &rows, mlir::Value scratch) const;
  /// At a point on the row.
  mlir::Value load(LoopBuilder &b, Point &point, mlir::Value scratch) const;
  void store(LoopBuilder &b, Point &point, mlir::Value scratch, mlir::Value value) const;

private:
  mlir::Value slot(LoopBuilder &b, mlir::Value scratch, mlir::Value position) const;
  mlir::Value inTensor(LoopBuilder &b, const Point &rows, int64_t lane, mlir::Value position) const;
};

} // namespace gradc::cpu
