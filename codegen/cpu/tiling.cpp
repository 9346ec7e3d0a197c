#include "codegen/cpu/tiling.h"

#include "ir/storage.h"

using namespace mlir;

namespace gradc::cpu {

/// A block of a panel is read once for each tile, so it should stay in the second-level cache.
constexpr int64_t panelBytes = 320 << 10;
/// Longer sums are taken in blocks, whatever their size, which bounds the rounding error.
constexpr int64_t longestSum = 2048;

static SmallVector<Sweep> sweepsOf(const Nest &nest, LabelRole role, int load) {
  return llvm::map_to_vector(nest.axesInOrder(role, load),
                             [&](int axis) { return Sweep{axis, nest.axes[axis].extent}; });
}

/// For a core that does two multiply-adds and two loads in a cycle, and finishes each multiply-add after four.
static double tileCycles(int64_t rows, int64_t vectors, int64_t depth) {
  if (rows == 0 || vectors == 0)
    return 0;
  double step = std::max({rows * vectors / 2.0, (rows + vectors) / 2.0, 4.0}) + 0.08 * (rows + vectors);
  return depth * step + 2 * rows * vectors + 24;
}

static double totalCycles(const Partition &tiles, Sweep panels, int64_t lanes, int64_t depth) {
  int64_t whole = Partition::stepsOf(tiles.whole());
  auto panelCycles = [&](int64_t columns) {
    int64_t vectors = llvm::divideCeil(columns, lanes), wholeTiles = tiles.cutSteps() / tiles.size;
    return wholeTiles * tileCycles(tiles.size * whole, vectors, depth) +
           tileCycles(tiles.cutSteps() % tiles.size * whole, vectors, depth);
  };
  int64_t repeats = tiles.pieces() / tiles.cutPieces();
  return repeats * (panels.wholeSteps() * panelCycles(panels.width) + panelCycles(panels.extent % panels.width));
}

/// Sets the tiles and panels, and returns their cycles.
static double chooseTiles(Tiling &tiling, ArrayRef<Sweep> rows, int64_t depth, const Target &target) {
  constexpr int64_t mostRows = 14, spareRegisters = 2;
  double best = INFINITY;
  Sweep panels = tiling.panels;
  int64_t mostVectors =
      std::min<int64_t>(Partition::stepsOf(rows) <= 2 ? 8 : 4, llvm::divideCeil(panels.extent, tiling.lanes));
  for (int64_t vectors = mostVectors; vectors > 0; --vectors) {
    panels.width = vectors * tiling.lanes;
    for (int64_t height = std::min((target.vectorRegisters - spareRegisters) / vectors - 1, mostRows); height > 0;
         --height) {
      Partition tiles = Partition::into(rows, height);
      double cycles = totalCycles(tiles, panels, tiling.lanes, depth);
      // Two threads that share a panel of weights take it from each other at every update.
      if (panels.steps() == 3 || panels.steps() == 5)
        cycles *= 1.05;
      if (cycles < best) {
        best = cycles;
        tiling.tiles = tiles;
        tiling.panels = panels;
      }
    }
  }
  return best;
}

static Tiling::Packing choosePacking(const Nest &nest, const Tiling &tiling, ArrayRef<Sweep> sums) {
  const Index &address = nest.nodes[tiling.b].index;
  if (nest.stride(address, tiling.panels.axis) != 1) {
    bool transposes = nest.stride(address, sums.back().axis) == 1 && sums.back().extent >= 4;
    return transposes ? Tiling::Packing::transpose : Tiling::Packing::copy;
  }
  // Rows far apart evict each other from the cache and defeat the prefetcher.
  int64_t pitch = std::abs(nest.stride(address, sums.back().axis).value_or(0));
  bool sprawls =
      pitch > tiling.panels.width && pitch * Partition::stepsOf(sums) * abi::sizeOf(tiling.dtype) > panelBytes;
  return sprawls && tiling.tiles.pieces() >= 16 ? Tiling::Packing::copy : Tiling::Packing::none;
}

/// How many chunks the tiles are cut into.
static int64_t chooseChunks(const Nest &nest, const Tiling &tiling) {
  int64_t columns = nest.points(tiling.others) * tiling.panels.steps(), tiles = tiling.tiles.pieces();
  // Each chunk of a long sum packs its panel anew.
  bool repacks = tiling.packing != Tiling::Packing::none && tiling.blocks.pieces() > 1;
  int64_t wanted = !tiling.parallel ? 1 : !repacks ? (tiles >= 64 ? 64 : 8) : tiles * tiling.tileRows() >= 512 ? 16 : 1;
  int64_t chunks = llvm::divideCeil(wanted, columns);
  if (tiling.parallel && columns % 2 == 1 && columns < 32)
    chunks = std::max<int64_t>(chunks, 2);
  // Between blocks, a chunk's partial sums wait in scratch memory.
  if (tiling.blocks.pieces() > 1)
    chunks = std::max<int64_t>(chunks, llvm::divideCeil(tiles, 512 / tiling.tileRows()));
  return std::min<int64_t>(llvm::PowerOf2Ceil(chunks), tiles);
}

/// Each thread should keep to its own rows, as in other kernels, unless B is the larger and cannot stream past them.
static void chooseTasks(const Nest &nest, Tiling &tiling) {
  const Nest::Node &load = nest.nodes[tiling.b];
  Value weights = nest.buffers[load.buffer].tensor;
  bool state = stateBehind(weights);
  int64_t weightBytes = state ? bytesOf(weights.getType()) : 0, rows = Partition::stepsOf(tiling.tiles.sweeps);
  tiling.streamsWeights = weightBytes > panelBytes && nest.stride(load.index, tiling.panels.axis) == 1;

  int64_t chunks = chooseChunks(nest, tiling);
  auto bColumns =
      nest.axesWhere([&](const Nest::Axis &axis) { return axis.role == nest.axes[tiling.panels.axis].role; });
  // Weights that no step changes are cheaper to share. In a loop, they stay in the cache of each thread.
  bool constant = state && stateBehind(weights)->getParentOfType<EntryOp>().getName() == preparedEntry;
  bool streams = (state && rows >= (constant ? 64 : 128)) ||
                 (nest.repeats && rows >= 16 && bytesOf(weights.getType()) <= 2 * panelBytes);
  if (nest.writesState() || (rows <= nest.points(bColumns) && !streams)) {
    tiling.chunksPerGroup = chunks;
    return;
  }
  // A group's rows stay in the second-level cache while the panels pass.
  int64_t rowBytes =
      rows * std::min<int64_t>(Partition::stepsOf(tiling.blocks.sweeps), 1024) * abi::sizeOf(tiling.dtype);
  int64_t fewest = llvm::PowerOf2Ceil(std::max<int64_t>(rowBytes / (2 * panelBytes), tiling.parallel ? 2 : 1));
  bool reusesPanels = tiling.packing != Tiling::Packing::none || tiling.streamsWeights;
  tiling.groups = std::min(reusesPanels ? fewest : std::max(fewest, chunks), tiling.tiles.pieces());
  tiling.chunksPerGroup = llvm::divideCeil(chunks, tiling.groups);
  size_t batches = llvm::count_if(tiling.others, [&](int axis) { return nest.axes[axis].role == LabelRole::batch; });
  tiling.groupPlace = state && weightBytes <= 2 * panelBytes ? 0 : batches;
}

Tiling chooseTiling(const Nest &nest, const Target &target) {
  const Nest::Node &contraction = nest.nodes[nest.contraction];
  int laneAxis = nest.axesWhere([](const Nest::Axis &axis) { return axis.lanes; }).front();
  bool bIsRhs = nest.axes[laneAxis].role == LabelRole::rhs;
  // A half is a float32 as soon as it is loaded.
  auto load = [&](int node) { return nest.nodes[node].kind == Nest::Kind::load ? node : nest.nodes[node].operands[0]; };
  Tiling tiling{load(contraction.operands[!bIsRhs]), load(contraction.operands[bIsRhs]), contraction.dtype};
  tiling.panels = {laneAxis, nest.axes[laneAxis].extent};
  tiling.lanes = std::min<int64_t>(target.vectorBytes / std::max<int64_t>(abi::sizeOf(tiling.dtype), 4),
                                   llvm::PowerOf2Ceil(tiling.panels.extent));
  for (LabelRole role : {LabelRole::batch, nest.axes[laneAxis].role})
    for (Sweep sweep : sweepsOf(nest, role, tiling.b))
      if (sweep.axis != laneAxis)
        tiling.others.push_back(sweep.axis);

  SmallVector<Sweep> rows = sweepsOf(nest, bIsRhs ? LabelRole::lhs : LabelRole::rhs, tiling.a);
  SmallVector<Sweep> sums = sweepsOf(nest, LabelRole::summed, tiling.b);
  double cycles = chooseTiles(tiling, rows, Partition::stepsOf(sums), target) * nest.points(tiling.others);
  double vectors = 1.0 * Partition::stepsOf(rows) * nest.points(tiling.others) *
                   llvm::divideCeil(tiling.panels.extent, tiling.lanes);
  for (int node : llvm::seq<int>(nest.nodes.size()))
    cycles += node == tiling.a || node == tiling.b ? 0 : vectors * cyclesFor(nest, node, laneAxis, tiling.lanes);
  tiling.parallel = cycles >= worthThreads;

  tiling.packing = choosePacking(nest, tiling, sums);
  // Packing must pay for itself.
  tiling.pairs = target.multipliesInBf16 && tiling.dtype == DType::float32 && tiling.lanes * 4 == target.vectorBytes &&
                 sums.back().extent % 2 == 0 && sums.back().extent >= 16 && Partition::stepsOf(rows) >= 16;
  if (tiling.pairs) {
    sums.back().width = 2;
    tiling.packing = std::max(tiling.packing, Tiling::Packing::copy);
  }
  int64_t depth = std::min(panelBytes / tiling.panels.width / abi::sizeOf(tiling.dtype), longestSum);
  tiling.blocks = Partition::into(sums, depth);
  if (tiling.blocks.whole().empty())
    tiling.blocks = Partition::into(sums, depth, tiling.lanes);
  chooseTasks(nest, tiling);
  return tiling;
}

} // namespace gradc::cpu
