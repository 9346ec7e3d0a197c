// Chooses the vectors, loop order and tasks of a kernel without a contraction. `LoopTiling` explains the terms.
#include "passes/schedule/schedule.h"

using namespace mlir;

namespace gradc {
namespace {

using Kind = Nest::Kind;

struct Candidate {
  LoopTiling tiling;
  double cycles;
};

/// How many lanes along `axis` fill a register.
int64_t nativeLanes(const Nest &nest, int axis, const TargetModel &target) {
  int64_t narrowest = 8;
  for (const Nest::Node &node : nest.nodes)
    if (node.axes & bitOf(axis) && node.dtype != DType::boolean)
      narrowest = std::min(narrowest, std::max<int64_t>(abi::sizeOf(node.dtype), 4));
  return target.vectorBytes / narrowest;
}

int64_t groupOfFibers(const Nest &nest, ArrayRef<int> outer, const CpuCosts &costs) {
  constexpr int64_t fewestGroups = 4;
  if (outer.empty())
    return 1;
  int64_t length = nest.innerPoints(), fibers = nest.outerPoints();
  int64_t most = std::min({costs.groupElements / length, nest.axes[outer.back()].extent, costs.target.vectorBytes / 4,
                           fibers * length <= costs.groupElements ? fibers : fibers / fewestGroups});
  return llvm::bit_floor<uint64_t>(std::max<int64_t>(most, 1));
}

/// Of scalars, vectors across fibers, vectors along them, and vectors across transposed fibers.
Candidate cheapestVectors(const Nest &nest, const CpuCosts &costs) {
  LoopTiling scalar;
  scalar.outer = nest.axesInOrder(false);
  scalar.inner = nest.axesInOrder(true);
  Candidate best{scalar, costs.loops(nest, scalar)};
  auto consider = [&](ArrayRef<int> axes, int64_t group, int64_t longestTransposed) {
    for (int axis : llvm::reverse(axes)) {
      LoopTiling trial = scalar;
      trial.axis = axis;
      trial.width = nativeLanes(nest, axis, costs.target);
      trial.group = group;
      trial.longestTransposed = longestTransposed;
      if (double cycles = costs.loops(nest, trial); cycles < best.cycles)
        best = {trial, cycles};
    }
  };
  consider(scalar.outer, 1, 0);
  if (!nest.sequential)
    consider(scalar.inner, groupOfFibers(nest, scalar.outer, costs), 0);
  if (!scalar.inner.empty())
    consider(scalar.outer, 1, costs.longestTransposed);
  return best;
}

class LoopScheduler {
public:
  LoopScheduler(Nest nest, const CpuCosts &costs) : nest(std::move(nest)), costs(costs), target(costs.target) {}

  LoopTiling run(bool followsThreads) {
    chooseVectorAxis();
    if (t.axis >= 0 && t.longestTransposed == 0) {
      chooseJam();
      widenVectors();
    }
    orderLoops();
    std::vector<FiberPass> passes = passesOverFiber(nest);
    chooseUnrolling();
    choosePrefetching(passes.size());
    bool maps = llvm::all_of(passes, [](const FiberPass &pass) { return pass.reductions.empty(); });
    t.interchanged = maps && passes.size() == 1 && scattersAcrossFibers();
    chooseTasks(target.cores > 1 &&
                cycles >= (maps && followsThreads ? costs.worthKeepingThreads : costs.worthThreads));
    return t;
  }

private:
  /// An elementwise kernel that transposes is given fibers here.
  void chooseVectorAxis() {
    Candidate best = cheapestVectors(nest, costs);
    if (best.tiling.inner.empty()) {
      const Nest plain = nest;
      for (int axis : plain.axesInOrder(false)) {
        Nest withFibers = plain;
        withFibers.makeInner(axis);
        Candidate other = cheapestVectors(withFibers, costs);
        if (other.tiling.longestTransposed > 0 && other.cycles < 0.75 * best.cycles) {
          best = other;
          nest = std::move(withFibers);
        }
      }
    }
    t = best.tiling;
    cycles = best.cycles;
  }

  /// For a kernel that only adds up products, as a depthwise convolution and a product with a vector do.
  void chooseJam() {
    SmallVector<int> outer = t.outer;
    llvm::erase(outer, t.axis);
    auto reductions =
        llvm::filter_to_vector(nest.nodes, [](const Nest::Node &node) { return node.kind == Kind::reduce; });
    if (outer.empty() || reductions.size() != 1 || !isa_and_present<MulOp>(nest.nodes[reductions[0].operands[0]].op) ||
        t.group > 1 || nest.sequential || llvm::any_of(nest.stores, [](auto &store) { return store.inner; }))
      return;
    auto shared = [&](const Nest::Node &node) {
      return node.kind == Kind::load && !(node.axes & bitOf(outer.back())) && node.axes & nest.innerAxes();
    };
    for (int64_t jam = target.vectorRegisters / 4; jam > 2 && t.jam == 1 && llvm::any_of(nest.nodes, shared); --jam)
      if (nest.axes[outer.back()].extent % jam == 0)
        std::tie(t.jamAxis, t.jam) = std::pair(outer.back(), jam);
  }

  /// Several registers at a time hide latency, until they no longer fit.
  void widenVectors() {
    int64_t native = t.width, extent = nest.axes[t.axis].extent, room = target.vectorRegisters;
    double perStep = cycles * native / nest.outerPoints() / nest.innerPoints();
    t.width *= perStep > 4 * room ? 1 : perStep > room ? 2 : 4;
    while (t.width > native && t.width / native * t.jam > room / 2)
      t.width /= 2;
    bool isShared = cycles >= costs.worthThreads && t.outer == ArrayRef(t.axis);
    // An axis that nearly fills a wider vector takes one masked step, and not two.
    while (t.width > native && t.width >= (isShared ? extent : 2 * extent))
      t.width /= 2;
  }

  /// The vector axis goes innermost. But a few points that lie between its lanes are taken while their cache lines are
  /// here, and by the same thread.
  void orderLoops() {
    if (t.axis < 0)
      return;
    SmallVector<int> &axes = t.vectorsAlongFiber(nest) ? t.inner : t.outer;
    int *place = llvm::find(axes, t.axis);
    if (t.vectorsAlongFiber(nest) || nest.points({place + 1, axes.end()}) > target.lineBytes / 4)
      std::rotate(place, place + 1, axes.end());
  }

  /// A window is too short for a loop to pay.
  void chooseUnrolling() {
    SmallVector<Sweep> sweeps = t.sweepsOver(nest, t.inner);
    auto pays = [&](size_t loops) {
      int64_t steps = Partition::stepsOf(ArrayRef(sweeps).take_back(loops));
      if (t.jam > 1)
        return loops == 1 && steps <= 7;
      return steps <= 9 && steps * nest.nodes.size() <= (t.axis < 0 || t.vectorsAlongFiber(nest) ? 64 : 256);
    };
    while (t.unrolled < sweeps.size() && pays(t.unrolled + 1))
      ++t.unrolled;
  }

  /// The next fibers of large tensors arrive during the pass that has the most to compute. A light pass is waiting for
  /// memory already.
  void choosePrefetching(size_t passes) {
    if (passes < 2 || !t.vectorsAlongFiber(nest) || t.outer.empty() || nest.innerPoints() > costs.longestPrefetched ||
        nest.outerPoints() * nest.innerPoints() < costs.pointsWorthPrefetching)
      return;
    std::vector<double> passCycles(passes);
    for (auto [number, node] : llvm::enumerate(nest.nodes))
      if (node.axes & nest.innerAxes() && node.stage < passes)
        passCycles[node.stage] += costs.node(nest, number, t.axis, t.width);
    if (auto heaviest = llvm::max_element(passCycles); *heaviest >= costs.heavyPass)
      t.prefetchPass = heaviest - passCycles.begin();
  }

  /// A scatter of single elements, whose fibers lie side by side in memory.
  bool scattersAcrossFibers() const {
    auto runsAlong = [&](int axis) { return !nest.contiguousStreams(axis).empty(); };
    return nest.sequential && t.axis < 0 && !t.outer.empty() && !t.inner.empty() && runsAlong(t.outer.back()) &&
           !runsAlong(t.inner.back());
  }

  void chooseTasks(bool parallel) {
    SmallVector<Sweep> sweeps = t.sweepsOver(nest, t.outer);
    int64_t steps = Partition::stepsOf(sweeps);
    // A task holds all that lies within a step of the vector axis.
    auto *vectors = std::ranges::find(sweeps, t.axis, &Sweep::axis);
    int64_t fewest = vectors == sweeps.end() ? 1 : Partition::stepsOf({vectors + 1, sweeps.end()});
    t.tasks =
        Partition::into(sweeps, parallel ? std::max<int64_t>(llvm::divideCeil(steps, costs.mostTasks), fewest) : steps);
  }

  Nest nest;
  const CpuCosts &costs;
  const TargetModel &target;
  LoopTiling t;
  double cycles = 0;
};

} // namespace

LoopScheduleAttr scheduleLoops(KernelOp kernel, Nest nest, bool followsThreads, const CpuCosts &costs) {
  return LoopScheduler(std::move(nest), costs).run(followsThreads).attribute(kernel.getContext());
}

} // namespace gradc
