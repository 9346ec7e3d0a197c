// How a contraction's factors reach its register tile: straight from their tensors, or packed at the start of scratch
// memory. `GemmTiling` explains the terms.
#pragma once

#include "codegen/cpu/kernel.h"

namespace gradc::cpu {

class Operands {
protected:
  struct Panel {
    mlir::Value start;
    int64_t columns;
  };
  /// `number` counts the points of a piece in row-major order.
  using PointBody = llvm::function_ref<Values(Point &point, mlir::Value number, mlir::ValueRange carried)>;

  Operands(LoopBuilder &builder, const Nest &nest, GemmScheduleAttr schedule, mlir::Value scratch);

  int64_t packedElements() const { return panelElements() + rowElements(); }
  void packPanel(const Piece &block, Panel panel);
  /// For a tile that takes `height` steps of the axis that is cut.
  void packRows(const Piece &tile, int64_t height, const Piece &block);

  /// `point` is step `depth` of a block.
  Values columnsAt(const Point &point, Panel panel, mlir::Value depth);
  mlir::Value factorAt(const Point &point, const Piece &tile, int64_t row, mlir::Value depth);
  mlir::Value multiplyAdd(mlir::Value factor, mlir::Value column, mlir::Value sum);

  Lanes wholeLanes() const { return {t.lanes, t.lanes}; }
  int64_t vectorsOf(Panel panel) const { return llvm::divideCeil(panel.columns, t.lanes); }
  Lanes lanesOf(Panel panel, int64_t vector) const {
    return {t.lanes, std::min(t.lanes, panel.columns - vector * t.lanes)};
  }
  mlir::Value zeros() { return b.zeros(LoopBuilder::typeFor(element, wholeLanes())); }
  /// Row `row` of an array as wide as a panel.
  mlir::Value rowOf(mlir::Value array, mlir::Value row, int64_t column = 0);

  static llvm::ArrayRef<Sweep> within(const Partition &partition) {
    return llvm::ArrayRef(partition.sweeps).drop_front(partition.cut);
  }
  Point rowPoint(Point point, const Piece &tile, int64_t row);
  /// Loops over `sweeps`, of which the first has the range of `piece`.
  Values forPoints(Piece piece, llvm::ArrayRef<Sweep> sweeps, mlir::ValueRange carried, PointBody body,
                   int64_t unrolled = 1);

  LoopBuilder &b;
  const Nest &nest;
  const GemmTiling t;
  mlir::Type element;
  int laneAxis;
  int64_t width;

private:
  /// A vector's worth of steps along the fastest summed axis, of which `count` exist.
  using RunBody = llvm::function_ref<void(const Point &point, mlir::Value position, int64_t count, mlir::Value depth)>;

  bool packs() const { return t.packing != Packing::none; }
  Sweep fastest() const { return t.blocks.sweeps.back(); }
  int64_t panelElements() const { return packs() ? t.blockDepth() * width : 0; }
  /// Whether packed rows run along the sum, as A does, or else across the tile.
  bool rowsAlongSum() const;
  int64_t rowPitch() const { return llvm::alignTo(t.blockDepth(), t.lanes) + t.lanes; }
  int64_t rowElements() const;
  mlir::Value packedRow(int64_t row, mlir::Value depth);

  Values forWhole(Point &point, llvm::ArrayRef<Sweep> sweeps, mlir::Value number, mlir::ValueRange carried,
                  PointBody body, int64_t unrolled);
  void forRuns(const Piece &block, RunBody body);
  /// One step of the sum, for lanes along a free axis.
  mlir::Value across(const Point &point, int load, int axis, mlir::Value position, Lanes lanes, int64_t shift = 0);
  /// `count` steps of the sum, in the lanes.
  mlir::Value along(const Point &point, int load, mlir::Value position, int64_t count);
  mlir::Value asPairs(mlir::Value floats);

  mlir::Value scratch;
};

} // namespace gradc::cpu
