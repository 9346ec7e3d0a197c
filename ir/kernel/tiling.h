// A CPU's schedules as loops over a `Nest`. passes/schedule fills these in and stores them as attributes, and
// codegen/cpu reads them back. Nothing here makes a choice.
#pragma once

#include "ir/analysis/nest.h"

namespace gradc {

/// The loop over an axis, which takes `width` points at a time.
struct Sweep {
  int axis;
  int64_t extent;
  int64_t width = 1;
  /// Without this, the width divides the extent, and a step stands at the first of its points.
  bool inLanes = true;

  int64_t steps() const { return llvm::divideCeil(extent, width); }
  int64_t wholeSteps() const { return extent / width; }
};

/// Some sweeps, from the slowest to the fastest, divided into pieces that are each one range of steps: a single step of
/// the sweeps before `cut`, up to `size` steps of that one, and the later ones whole.
struct Partition {
  llvm::SmallVector<Sweep> sweeps;
  size_t cut = 0;
  int64_t size = 1;

  /// The largest pieces of at most `most` steps. If several share a sweep, their size is a multiple of `multiple`.
  static Partition into(llvm::ArrayRef<Sweep> sweeps, int64_t most, int64_t multiple = 1);
  /// The inverse of `sizes`.
  static Partition of(llvm::ArrayRef<Sweep> sweeps, Dims sizes);
  static int64_t stepsOf(llvm::ArrayRef<Sweep> sweeps);

  /// A piece's steps along each sweep from `cut` on.
  Shape sizes() const;
  int64_t cutSteps() const { return sweeps.empty() ? 1 : sweeps[cut].steps(); }
  int64_t cutPieces() const { return llvm::divideCeil(cutSteps(), size); }
  int64_t pieces() const { return stepsOf(llvm::ArrayRef(sweeps).take_front(cut)) * cutPieces(); }
  llvm::ArrayRef<Sweep> whole() const { return llvm::ArrayRef(sweeps).drop_front(sweeps.empty() ? 0 : cut + 1); }
};

/// A contraction as a GEMM. Vectors run along one axis of the result, N. The operand that has it is B, and the other
/// is A. A register tile holds some rows of A against a panel of B's columns, and goes through a block of the summed
/// axes, K. The kernel's other ops are the epilogue, which runs on each finished tile.
struct GemmTiling {
  /// Finds the operands and the axes, and leaves the rest to be chosen.
  explicit GemmTiling(const Nest &nest);
  GemmTiling(const Nest &nest, GemmScheduleAttr schedule);
  GemmScheduleAttr attribute(mlir::MLIRContext *context) const;

  /// The loads.
  int a, b;
  DType dtype;
  /// The lanes of one register.
  int64_t lanes = 1;
  /// N, a panel at a time.
  Sweep panels;
  /// The batch axes, and B's other free axes.
  llvm::SmallVector<int> others;
  /// The extents of those, and then the number of panels.
  Shape columns() const;
  /// M and K.
  Partition tiles, blocks;

  /// How each block of a panel gets into scratch memory, where its rows are consecutive.
  Packing packing = Packing::none;
  /// Two steps of the fastest summed axis are taken at once, as bfloat16 halves of one element. Both operands are then
  /// packed, and a block counts pairs.
  bool pairs = false;

  /// A chunk of tiles goes through one panel at a time. The chunks come in groups.
  int64_t groups = 1, chunksPerGroup = 1;
  /// A task is a part of a chunk. A thread takes the parts that it has of one chunk together, so many tasks cost a few
  /// threads nothing.
  int64_t tasksPerChunk = 1;
  /// Chunks count through the other axes, the panels and a group's chunks, with the groups at this place among them.
  size_t groupPlace = 0;
  /// Without this, all those are one task.
  bool parallel = false;
  /// B is weights that will not be in cache, so each block is prefetched during the one before.
  bool streamsWeights = false;
  /// The large tensors of the epilogue, such as an optimizer's state, are prefetched while the tile is multiplied.
  bool prefetchesEpilogue = false;
  /// Otherwise the epilogue is a loop over a copy of the tile in scratch memory, which keeps the code small.
  bool epilogueInRegisters = false;

  int64_t chunks() const { return groups * chunksPerGroup; }
  int64_t tasks() const { return parallel ? product(columns()) * chunks() * tasksPerChunk : 1; }
  /// At most.
  int64_t tilesPerChunk() const { return llvm::divideCeil(tiles.pieces(), chunks()); }
  int64_t tileRows() const { return tiles.size * Partition::stepsOf(tiles.whole()); }
  int64_t blockDepth() const { return blocks.size * Partition::stepsOf(blocks.whole()); }

private:
  Shape otherExtents;
};

/// One tensor's fibers at a vector's worth of outer points, transposed into scratch memory, so that element i of each
/// is in the lanes of vector i. That costs far less than gathering and scattering.
struct TransposedFibers {
  int buffer;
  DType dtype;
  /// An address is where its fiber starts, plus its place among the fiber's `length` elements.
  Index start, within;
  int64_t length;
  /// The lanes of each vector in scratch memory.
  int64_t width;

  int64_t bytes() const { return llvm::alignTo(length * width * abi::sizeOf(dtype), 64); }
};

/// Any kernel but a contraction. At each point of the outer axes it passes over the fiber, once for each stage of
/// reductions. Vectors run along the fiber, or across neighbouring fibers.
struct LoopTiling {
  LoopTiling() = default;
  /// `nest` gets the inner axis that the schedule may have given it.
  LoopTiling(Nest &nest, LoopScheduleAttr schedule);
  LoopScheduleAttr attribute(mlir::MLIRContext *context) const;

  /// The loops, from the outermost to the innermost.
  llvm::SmallVector<int> outer, inner;
  /// -1 for scalars.
  int axis = -1;
  int64_t width = 1;
  /// Fibers up to this long are transposed, where that can be done.
  int64_t longestTransposed = 0;
  /// With vectors along the fiber, how many fibers go through each pass together. What is computed once for each is
  /// then computed for all of them in one vector, so that the core does not wait for the totals of a short fiber.
  int64_t group = 1;
  /// Unroll-and-jam: this many neighbouring fibers along `jamAxis` go side by side, each with totals of its own. They
  /// share loads, and hide each other's latency.
  int jamAxis = -1;
  int64_t jam = 1;
  /// How many of the innermost loops are unrolled in full.
  int64_t unrolled = 0;
  /// The pass that prefetches the next fibers, or -1.
  int64_t prefetchPass = -1;
  /// The inner loops go outside the outer ones of a task.
  bool interchanged = false;
  /// Of the outer axes.
  Partition tasks;

  bool vectorsAlongFiber(const Nest &nest) const { return axis >= 0 && nest.axes[axis].inner; }
  llvm::SmallVector<Sweep> sweepsOver(const Nest &nest, llvm::ArrayRef<int> axes) const;
  /// Nothing if the access is left as it is.
  std::optional<TransposedFibers> transposed(const Nest &nest, const Nest::Node &load) const;
  std::optional<TransposedFibers> transposed(const Nest &nest, const Nest::Store &store) const;

private:
  std::optional<TransposedFibers> transposed(const Nest &nest, int buffer, DType dtype, const Index &address) const;
};

} // namespace gradc
