// The tiled contraction that serves matrix products and convolutions alike.
//
// The free axes of each operand are counted through as one, and so are the summed axes. A block takes a tile of the
// result. It brings a slab of each operand into shared memory, and multiplies one pair of slabs while the loads of the
// next are in flight. The finished tile goes through shared memory to the kernel's other ops, in coalesced order.
#pragma once

#include "codegen/cuda/emitter.h"

namespace gradc::cuda {

class Gemm : public Emitter {
public:
  void emit(const ThreadBlock &block) final;

protected:
  /// The operand whose free axes are the tile's rows, or the one with its columns.
  struct Side {
    /// The operand, which is a load or a half that is loaded and widened.
    int value, load;
    llvm::SmallVector<int> axes;
    /// The tile's extent.
    int64_t size = 0;
  };
  static constexpr int rows = 0, columns = 1;

  Gemm(LoopBuilder &builder, const Nest &nest, GpuGemmScheduleAttr schedule);
  /// Sets `sharedBytes`, once the slabs are known.
  void reserveShared();

  /// A slab holds `depth` steps of the sum, in `slabType`, at these distances.
  virtual int64_t freeStride(const Side &side) const = 0;
  virtual int64_t sumStride(const Side &side) const = 0;
  virtual mlir::Value toSlab(mlir::Value loaded) = 0;
  /// One thread's sums, at zero.
  virtual Values startSums() = 0;
  virtual Values multiply(mlir::Value thread, std::array<mlir::Value, 2> slabs, mlir::ValueRange sums) = 0;
  /// Writes the sums into the row-major `tile`.
  virtual void saveSums(mlir::Value thread, mlir::ValueRange sums, mlir::Value tile) = 0;
  int64_t tilePitch() const { return sides[columns].size + 4; }

  std::array<Side, 2> sides;
  DType dtype;
  mlir::Type slabType, sumType;
  int64_t depth;

private:
  /// How a side's slab is shared out: along its free axes or along the sum, a run of them at a time.
  struct Fetch {
    bool alongSum;
    Run free, sum;
  };

  Fetch fetchOf(const Side &side) const;
  int64_t slabBytes(const Side &side) const;
  int64_t tilesOf(const Side &side) const { return llvm::divideCeil(nest.points(side.axes), side.size); }
  /// Calls `body` with the place in the slab of each of this thread's pieces.
  void forPieces(const Side &side, mlir::Value thread,
                 llvm::function_ref<void(mlir::Value free, mlir::Value sum)> body);
  Values fetch(const Side &side, const Point &point, mlir::Value thread, mlir::Value tile, mlir::Value slab);
  void stage(const Side &side, mlir::Value thread, mlir::ValueRange pieces, mlir::Value slab);
  void finish(const ThreadBlock &block, const Point &point, mlir::ValueRange tile);

  Run batch;
  llvm::SmallVector<int> summed;
};

std::unique_ptr<Emitter> onTensorCores(LoopBuilder &builder, const Nest &nest, GpuGemmScheduleAttr schedule);

} // namespace gradc::cuda
