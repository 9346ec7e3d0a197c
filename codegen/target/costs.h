// Every figure by which a pass weighs one way of running a graph against another. Those that follow from the caches or
// the cores are derived from the TargetModel, and the others were measured. A limit that is there for accuracy or for
// compile time is no cost, and stands beside the code that it limits.
#pragma once

#include "codegen/target/target_model.h"
#include "ir/kernel/tiling.h"

namespace gradc {

/// Sizes are in elements of four bytes and times in cycles, unless a name says otherwise.
struct CpuCosts {
  const TargetModel &target;
  const int64_t l1 = target.l1Bytes / 4, l2 = target.l2Bytes / 4;

  // Threads.

  /// Below this, handing work to another core costs more than it saves.
  const double worthThreads = 10000;
  /// The same for an elementwise kernel whose data lies with several cores, and would all have to come to one.
  const double worthKeepingThreads = 3000;
  /// With a few tasks for each core, an uneven share costs little.
  const int64_t mostTasks = 4 * target.cores;
  /// No GEMM is cut into shorter tasks.
  const double shortestTask = 500;
  /// From this many samples on, each thread keeps to its own and reads all the weights. Half as many will do if no step
  /// changes the weights.
  const int64_t samplesToShare = 128;
  /// The same in a loop, where the weights stay in the cache of each thread.
  const int64_t samplesToShareInLoop = 16;
  /// A place in the arena of such a size is reused only whole, by a tensor at most `placeSlack` times smaller.
  const int64_t smallestWholePlaceBytes = target.l1Bytes / 2, largestWholePlaceBytes = target.l3Bytes, placeSlack = 8;

  // Graph passes.

  /// A tensor up to this size is not worth cutting up.
  const int64_t smallTensor = l1;
  /// A long sum with a small result is split into at most this many parts, unless the cores need more.
  const int64_t mostParts = 16;
  /// A fiber this long still stays in cache from one pass over it to the next.
  const int64_t longestCachedFiber = l2 / 8;
  /// Weights from this size on are worth keeping in bfloat16, and operands are worth rematerialising.
  const int64_t largeTensor = 2 * l1;
  /// A hoisted constant may be this large, or else `mostHoistedGrowth` times the state that it comes from.
  const int64_t smallTable = l2 / 4, mostHoistedGrowth = 4;
  /// A loop with this many steps pays for a rearranged copy of its weights.
  const int64_t stepsWorthCopy = 4;
  /// Below this, attention's scores stay in cache anyway, and computing them again is a loss.
  const int64_t scoresWorthTiling = 8 * l2;
  /// The scores of one tile, and those of a head that is taken whole.
  const int64_t scoresInTile = l2 / 4, scoresInWholeHead = l2;
  /// The tiles that go through the steps of Winograd's method together.
  const int64_t smallestWinogradGroup = 12, largestWinogradGroup = 26;
  /// A kernel of so few points runs as soon as it can, while its operands are in cache.
  const int64_t tinyKernel = l1 / 2;

  /// In multiply-adds, for a 3 by 3 convolution with `pixels` results in each channel.
  double directConvolution(double pixels, double inChannels, double outChannels) const;
  /// The same for Winograd's method, with `tiles` of `side` by `side` results.
  double winograd(double side, double tiles, double inChannels, double outChannels, bool hoistsFilters,
                  bool inGroups) const;

  // Layouts, in vector instructions for each element.

  const double stridedAccess = 6, packing = 0.5;
  /// Weights that are read along their fast axis stay so for their gradient, and what follows keeps its rows.
  const double weightsAlongVectors = 0.75;

  // GEMMs.

  /// A block of a panel is read once for each tile, so it should stay in the second-level cache.
  const int64_t panelBytes = target.l2Bytes * 5 / 16;
  /// The results in a typical register tile.
  const int64_t tileElements = target.vectorRegisters * 3 / 4 * target.vectorBytes / 4;
  /// Each row of a register tile takes a general register for its address.
  const int64_t mostTileRows = 14;
  /// The vector registers that are left for the tile's sums and for B's columns.
  const int64_t tileRegisters = target.vectorRegisters - 2;
  /// A copy of a panel pays from this many tiles on, and bfloat16 pairs from this many rows and steps of the sum.
  const int64_t tilesWorthPacking = 16, sizeWorthPairs = 16;
  /// Between blocks, the partial sums of this many rows can wait in scratch memory.
  const int64_t rowsInChunk = 512;

  /// For all the tiles and panels of one point of the other axes.
  double gemm(const GemmTiling &tiling) const;

  // Other kernels.

  /// The fibers of a group, or the transposed fibers of each of a few tensors, must stay in the first-level cache.
  const int64_t groupElements = l1 / 4, longestTransposed = l1 / 4;
  /// Prefetching the next fibers pays for a kernel this large, with fibers this short and a pass this heavy.
  const int64_t pointsWorthPrefetching = l2 / 4, longestPrefetched = l1 / 2;
  const double heavyPass = 16;

  /// For `lanes` points along `axis`, or for one if `axis` is -1.
  double node(const Nest &nest, int node, int axis, int64_t lanes) const;
  /// For the whole kernel, from its vectors and its groups.
  double loops(const Nest &nest, const LoopTiling &tiling) const;
};

/// Times are in cycles of one block.
struct GpuCosts {
  const cuda::Gpu &gpu;

  const double launch = 5000, loadLatency = 400;
  /// Kernels side by side all get the registers and shared memory of the hungriest, which large ones would feel.
  const int64_t mostBlocksBeside = 4 * gpu.multiprocessors;
  /// The results of a GEMM's typical tile, and the scores of attention that fit in shared memory.
  const int64_t tileElements = 4096;
  /// No part of a split sum is shorter, and no thread takes a longer share of a fiber if others could help.
  const int64_t shortestSplit = 128, longestShare = 128;
  /// A thread can keep this many steps of a fiber in registers, with this many values in all.
  const int64_t residentSteps = 8, residentValues = 512;

  /// For one pair of slabs.
  double slabs(int64_t rows, int64_t columns, int64_t depth, Dot dot) const;
  /// For all the blocks of a scheduled kernel, if a single multiprocessor ran them.
  double kernel(const Nest &nest, mlir::Attribute schedule) const;
};

} // namespace gradc
