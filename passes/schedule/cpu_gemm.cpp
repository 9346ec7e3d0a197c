// Cuts a contraction into register tiles, cache blocks and tasks. `GemmTiling` explains the terms.
#include "ir/graph/entries.h"
#include "ir/kernel/storage.h"
#include "passes/schedule/schedule.h"

using namespace mlir;

namespace gradc {
namespace {

/// Longer sums are taken in blocks, whatever their size, which bounds the rounding error.
constexpr int64_t longestSum = 2048;
/// An epilogue in registers is emitted once for each register of the tile, which only a short one is worth.
constexpr int64_t shortSum = 64, shortEpilogue = 8;

class GemmScheduler {
public:
  GemmScheduler(KernelOp kernel, const Nest &nest, const CpuCosts &costs)
      : kernel(kernel), nest(nest), costs(costs), target(costs.target), t(nest),
        rows(Partition::stepsOf(t.tiles.sweeps)), elementBytes(abi::sizeOf(t.dtype)) {}

  GemmScheduleAttr run() {
    t.lanes =
        std::min<int64_t>(target.vectorBytes / std::max<int64_t>(elementBytes, 4), llvm::PowerOf2Ceil(t.panels.extent));
    chooseTiles();
    t.parallel = target.cores > 1 && cycles() >= costs.worthThreads;
    choosePacking();
    chooseBlocks();
    chooseGroups();
    if (t.parallel)
      chooseTasks();
    t.epilogueInRegisters = t.blocks.pieces() == 1 && t.blockDepth() <= shortSum && nest.nodes.size() <= shortEpilogue;
    t.prefetchesEpilogue = nest.outerPoints() * elementBytes >= target.l1Bytes && t.blockDepth() >= 16;
    return t.attribute(kernel.getContext());
  }

private:
  void chooseTiles() {
    GemmTiling trial = t;
    double best = INFINITY;
    int64_t mostVectors = std::min<int64_t>(rows <= 2 ? 8 : 4, llvm::divideCeil(t.panels.extent, t.lanes));
    for (int64_t vectors = mostVectors; vectors > 0; --vectors) {
      trial.panels.width = vectors * t.lanes;
      for (int64_t height = std::min(costs.tileRegisters / vectors - 1, costs.mostTileRows); height > 0; --height) {
        trial.tiles = Partition::into(t.tiles.sweeps, height);
        if (double cycles = costs.gemm(trial); cycles < best)
          std::tie(best, t) = std::tie(cycles, trial);
      }
    }
  }

  double cycles() const {
    double total = costs.gemm(t) * nest.points(t.others);
    double vectors = 1.0 * rows * nest.points(t.others) * llvm::divideCeil(t.panels.extent, t.lanes);
    for (int node : llvm::seq<int>(nest.nodes.size()))
      total += node == t.a || node == t.b ? 0 : vectors * costs.node(nest, node, t.panels.axis, t.lanes);
    return total;
  }

  void choosePacking() {
    const Index &address = nest.nodes[t.b].index;
    Sweep &fastest = t.blocks.sweeps.back();
    std::optional<int64_t> alongSum = nest.stride(address, fastest.axis);
    // Rows far apart evict each other from the cache and defeat the prefetcher.
    int64_t pitch = std::abs(alongSum.value_or(0));
    bool sprawls = pitch > t.panels.width && pitch * nest.innerPoints() * elementBytes > costs.panelBytes;
    if (nest.stride(address, t.panels.axis) != 1)
      t.packing = alongSum == 1 && fastest.extent >= 4 ? Packing::transpose : Packing::copy;
    else if (sprawls && t.tiles.pieces() >= costs.tilesWorthPacking)
      t.packing = Packing::copy;

    t.pairs = target.multipliesInBf16 && t.dtype == DType::float32 && t.lanes * 4 == target.vectorBytes &&
              fastest.extent % 2 == 0 && std::min(fastest.extent, rows) >= costs.sizeWorthPairs;
    if (t.pairs) {
      fastest.width = 2;
      t.packing = std::max(t.packing, Packing::copy);
    }
  }

  void chooseBlocks() {
    int64_t depth = std::min(costs.panelBytes / t.panels.width / elementBytes, longestSum);
    t.blocks = Partition::into(t.blocks.sweeps, depth);
    if (t.blocks.whole().empty())
      t.blocks = Partition::into(t.blocks.sweeps, depth, t.lanes);
  }

  /// How many chunks the tiles are cut into.
  int64_t chooseChunks() const {
    int64_t columns = product(t.columns()), tiles = t.tiles.pieces();
    // Each chunk of a long sum packs its panel anew.
    bool repacks = t.packing != Packing::none && t.blocks.pieces() > 1;
    int64_t wanted = !t.parallel ? 1 : !repacks ? (tiles >= 64 ? 64 : 8) : tiles * t.tileRows() >= 512 ? 16 : 1;
    int64_t chunks = llvm::divideCeil(wanted, columns);
    if (t.blocks.pieces() > 1)
      chunks = std::max<int64_t>(chunks, llvm::divideCeil(tiles, costs.rowsInChunk / t.tileRows()));
    return std::min<int64_t>(llvm::PowerOf2Ceil(chunks), tiles);
  }

  /// Each thread should keep to its own rows, as in other kernels, unless B is the larger and cannot stream past them.
  void chooseGroups() {
    const Nest::Node &load = nest.nodes[t.b];
    Value weights = nest.buffers[load.buffer].tensor;
    bool state = stateBehind(weights);
    int64_t bytes = bytesOf(weights.getType());
    t.streamsWeights = state && bytes > costs.panelBytes && nest.stride(load.index, t.panels.axis) == 1;

    int64_t chunks = chooseChunks();
    auto bColumns = nest.axesWhere([&](const Nest::Axis &axis) { return axis.role == nest.axes[t.panels.axis].role; });
    bool cached = bytes <= 2 * costs.panelBytes, constant = isInference(kernel->getParentOfType<EntryOp>());
    bool streams = (state && rows >= costs.samplesToShare / (constant ? 2 : 1)) ||
                   (nest.repeats && rows >= costs.samplesToShareInLoop && cached);
    if (nest.writesState() || (rows <= nest.points(bColumns) && !streams)) {
      t.chunksPerGroup = chunks;
      return;
    }
    // A group's rows stay in the second-level cache while the panels pass. Threads share out the groups first.
    int64_t rowBytes = rows * std::min<int64_t>(Partition::stepsOf(t.blocks.sweeps), longestSum / 2) * elementBytes;
    int64_t fewest = llvm::PowerOf2Ceil(std::max<int64_t>(rowBytes / (2 * costs.panelBytes), t.parallel ? 2 : 1));
    bool reusesPanels = t.packing != Packing::none || t.streamsWeights;
    t.groups = std::min(reusesPanels ? fewest : std::max(fewest, chunks), t.tiles.pieces());
    t.chunksPerGroup = llvm::divideCeil(chunks, t.groups);
    size_t batches = llvm::count_if(t.others, [&](int axis) { return nest.axes[axis].role == LabelRole::batch; });
    t.groupPlace = state && cached ? 0 : batches;
  }

  void chooseTasks() {
    int64_t chunks = t.tasks();
    int64_t wanted = llvm::divideCeil(std::min<int64_t>(costs.mostTasks, cycles() / costs.shortestTask), chunks);
    t.tasksPerChunk = std::max<int64_t>(std::min(wanted, t.tiles.pieces() / t.chunks()), 1);
  }

  KernelOp kernel;
  const Nest &nest;
  const CpuCosts &costs;
  const TargetModel &target;
  GemmTiling t;
  int64_t rows, elementBytes;
};

} // namespace

GemmScheduleAttr scheduleGemm(KernelOp kernel, const Nest &nest, const CpuCosts &costs) {
  return GemmScheduler(kernel, nest, costs).run();
}

} // namespace gradc
