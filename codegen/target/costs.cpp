#include "codegen/target/costs.h"

using namespace mlir;

namespace gradc {
namespace {

/// A weight takes as long to arrive from memory as this many multiply-adds, which go on meanwhile.
constexpr double weightFetch = 20;

double filledVectors(double channels) { return llvm::alignTo(channels, 16); }

/// For a core that does two multiply-adds and two loads in a cycle, and finishes each multiply-add after four.
double tileCycles(int64_t rows, int64_t vectors, int64_t depth) {
  if (rows == 0 || vectors == 0)
    return 0;
  double step = std::max({rows * vectors / 2.0, (rows + vectors) / 2.0, 4.0}) + 0.08 * (rows + vectors);
  return depth * step + 2 * rows * vectors + 24;
}

double accessCycles(const Nest &nest, const Index &address, int axis, int64_t lanes) {
  std::optional<int64_t> stride = axis < 0 ? 0 : nest.stride(address, axis);
  if (stride && std::abs(*stride) <= 4)
    return *stride == 0 ? 0.5 : 1.5 * std::abs(*stride);
  int64_t extent = nest.axes[axis].extent;
  return 4 + 2.5 * extent / llvm::divideCeil(extent, lanes);
}

/// For each step along the fiber.
double transposeCycles(const Nest &nest, const TransposedFibers &fibers) {
  return 1.5 + 2.5 * llvm::alignTo(fibers.length, fibers.width) / nest.innerPoints();
}

} // namespace

double CpuCosts::directConvolution(double pixels, double inChannels, double outChannels) const {
  return 0.9 * 3 * 3 * inChannels * filledVectors(outChannels) * std::max(pixels, weightFetch);
}

double CpuCosts::winograd(double side, double tiles, double inChannels, double outChannels, bool hoistsFilters,
                          bool inGroups) const {
  constexpr double step = 8;
  double size = side + 2;
  double products = inChannels * filledVectors(outChannels) *
                    (std::max(tiles + 4, weightFetch) + (hoistsFilters ? 0 : 2 * (weightFetch + step)));
  double transforms =
      tiles * (2 * filledVectors(inChannels) + 1.5 * filledVectors(outChannels)) * (size + step + (inGroups ? 0 : 6));
  return size * size * (products + transforms);
}

double CpuCosts::gemm(const GemmTiling &tiling) const {
  const Partition &tiles = tiling.tiles;
  Sweep panels = tiling.panels;
  int64_t whole = Partition::stepsOf(tiles.whole()), depth = Partition::stepsOf(tiling.blocks.sweeps);
  auto panelCycles = [&](int64_t columns) {
    int64_t vectors = llvm::divideCeil(columns, tiling.lanes), wholeTiles = tiles.cutSteps() / tiles.size;
    return wholeTiles * tileCycles(tiles.size * whole, vectors, depth) +
           tileCycles(tiles.cutSteps() % tiles.size * whole, vectors, depth);
  };
  int64_t repeats = tiles.pieces() / tiles.cutPieces();
  double cycles =
      repeats * (panels.wholeSteps() * panelCycles(panels.width) + panelCycles(panels.extent % panels.width));
  // A few panels that are odd in number cannot be shared out evenly. Threads that then share a panel of weights take it
  // from each other at every update.
  return panels.steps() == 3 || panels.steps() == 5 ? cycles * 1.05 : cycles;
}

double CpuCosts::node(const Nest &nest, int number, int axis, int64_t lanes) const {
  const Nest::Node &node = nest.nodes[number];
  if (node.kind == Nest::Kind::load)
    return accessCycles(nest, node.index, axis, lanes);
  if (node.kind == Nest::Kind::constant)
    return 0;
  return node.op && node.op->hasTrait<Costly>() ? 8 : 0.5;
}

double CpuCosts::loops(const Nest &nest, const LoopTiling &tiling) const {
  // Adding up a vector's lanes is a long chain, and so is the scalar work that waits for it.
  constexpr double acrossLanes = 16;
  int axis = tiling.axis;
  double share =
      axis < 0 ? 1 : 1.0 * Sweep{axis, nest.axes[axis].extent, tiling.width}.steps() / nest.axes[axis].extent;
  bool inFiber = tiling.vectorsAlongFiber(nest);
  double fibers = nest.outerPoints();
  double perFiber = inFiber ? fibers / tiling.group : fibers * share, perPoint = fibers * nest.innerPoints() * share,
         total = perPoint;
  AxisSet inner = nest.innerAxes();
  for (auto [number, each] : llvm::enumerate(nest.nodes)) {
    bool reduces = each.kind == Nest::Kind::reduce;
    double times = each.axes & inner || reduces ? perPoint : each.axes ? perFiber : 1;
    auto transposed = tiling.transposed(nest, each);
    total += times * (transposed ? transposeCycles(nest, *transposed) : node(nest, number, axis, tiling.width));
    total += inFiber && reduces ? acrossLanes * perFiber + 3 * fibers : 0;
  }
  for (const Nest::Store &store : nest.stores) {
    auto transposed = tiling.transposed(nest, store);
    total += (store.inner ? perPoint : perFiber) *
             (transposed ? transposeCycles(nest, *transposed) : accessCycles(nest, store.address, axis, tiling.width));
  }
  return total;
}

double GpuCosts::slabs(int64_t rows, int64_t columns, int64_t depth, Dot dot) const {
  double area = rows * columns / 64.0;
  return dot == Dot::fma ? depth * (area + (rows + columns) / 4.0) : area + 2.0 * (rows + columns);
}

double GpuCosts::kernel(const Nest &nest, Attribute schedule) const {
  return TypeSwitch<Attribute, double>(schedule)
      .Case([&](GpuGemmScheduleAttr gemm) {
        double each = std::max(loadLatency, slabs(gemm.getRows(), gemm.getColumns(), gemm.getDepth(), gemm.getDot()));
        return gemm.getBlocks() * (1200 + llvm::divideCeil(nest.innerPoints(), gemm.getDepth()) * each);
      })
      .Case(
          [&](GpuTransposeScheduleAttr transpose) { return transpose.getBlocks() * (1200 + 16.0 * nest.nodes.size()); })
      .Case([&](GpuLoopScheduleAttr loops) {
        bool alongFiber = loops.getFastAxis() >= 0 && nest.axes[loops.getFastAxis()].inner;
        int64_t share = llvm::divideCeil(nest.innerPoints() / (alongFiber ? loops.getWidth() : 1), loops.getTeam());
        return loops.getBlocks() * (600 + 300.0 * passesOverFiber(nest).size() * (loops.getResident() ? 1 : share) +
                                    4.0 * share * nest.nodes.size());
      });
}

} // namespace gradc
