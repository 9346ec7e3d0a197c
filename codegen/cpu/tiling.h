// How a contraction is cut up, from the target's registers and the shapes alone.
//
// Vectors run along one axis of the result. The operand that has it is B, and the other is A. A tile holds some rows of
// A against a panel of B's columns in registers, and goes through a block of the summed axes.
#pragma once

#include "codegen/cpu/kernel.h"

namespace gradc::cpu {

struct Tiling {
  /// The loads.
  int a, b;
  DType dtype;
  /// The lanes of one register.
  int64_t lanes;
  /// The columns, a panel at a time.
  Sweep panels;
  /// The batch axes, and B's other free axes.
  llvm::SmallVector<int> others;
  Partition tiles, blocks;

  enum class Packing { none, copy, transpose };
  /// How each block of a panel gets into scratch memory, where its rows are consecutive.
  Packing packing = Packing::none;

  /// Two steps of the fastest summed axis are taken at once, as bfloat16 halves of one element. Both operands are then
  /// packed, and a block counts pairs.
  bool pairs = false;

  /// A task takes a chunk of tiles through one panel. The chunks come in groups.
  int64_t groups = 1, chunksPerGroup = 1;
  /// Tasks count through the other axes, the panels and a group's chunks, with the groups at this place among them.
  size_t groupPlace = 0;
  bool parallel;
  /// B is weights that will not be in cache, so each block is prefetched during the one before.
  bool streamsWeights;

  int64_t chunks() const { return groups * chunksPerGroup; }
  /// At most.
  int64_t tilesPerChunk() const { return llvm::divideCeil(tiles.pieces(), chunks()); }
  int64_t tileRows() const { return tiles.size * Partition::stepsOf(tiles.whole()); }
  int64_t blockDepth() const { return blocks.size * Partition::stepsOf(blocks.whole()); }
};

Tiling chooseTiling(const Nest &nest, const Target &target);

} // namespace gradc::cpu
