// Which kernels share a launch. A launch costs as much as thousands of cycles of work, so kernels that do not depend on
// each other go side by side in one grid, and a chain of tiny ones runs in a single block.
#include "ir/kernel/storage.h"
#include "passes/schedule/schedule.h"

using namespace mlir;

namespace gradc {
namespace {

/// A kernel's parameters may take 4 KiB. The cap on kernels bounds the time that one function takes to compile.
constexpr size_t mostBuffers = 480, mostKernels = 48;

/// A part of the arena, or else the whole of what `owner` stands for.
struct Footprint {
  const void *owner;
  int64_t begin, end;
  bool written;

  bool conflicts(const Footprint &other) const {
    return (written || other.written) && owner == other.owner && begin < other.end && other.begin < end;
  }
};

Footprint footprintOf(const Buffer &buffer, bool written) {
  static constexpr char arena = 0;
  if (auto result = dyn_cast_if_present<OpResult>(buffer.tensor)) {
    if (std::optional<int64_t> offset = arenaOffset(result))
      return {&arena, *offset, *offset + bytesOf(result.getType()), written};
    if (auto read = result.getDefiningOp<ReadOp>())
      return footprintOf({.state = read.getStateAttr()}, written);
  }
  return {buffer.state ? buffer.state.getAsOpaquePointer() : buffer.tensor.getAsOpaquePointer(), 0, 1, written};
}

std::vector<Footprint> footprintsOf(const Nest &nest, bool guarded) {
  std::vector<Footprint> all;
  for (auto [number, buffer] : llvm::enumerate(nest.buffers))
    all.push_back(
        footprintOf(buffer, llvm::any_of(nest.stores, [&](const Nest::Store &s) { return s.buffer == number; })));
  if (guarded)
    all.push_back(footprintOf({}, false));
  return all;
}

/// What running some ops in a single block would take.
struct Load {
  double cycles = 0;
  size_t buffers = 0, kernels = 0;

  Load operator+(const Load &other) const {
    return {cycles + other.cycles, buffers + other.buffers, kernels + other.kernels};
  }
  bool fits() const { return buffers <= mostBuffers && kernels <= mostKernels; }
};

struct Launch {
  /// None for a loop that is too large for one block. Its body has launches of its own.
  std::optional<LaunchKind> kind;
  SmallVector<Operation *> ops;
  Load load;

  void add(ArrayRef<Operation *> more, const Load &theirs) {
    llvm::append_range(ops, more);
    load = load + theirs;
  }
};

class Grouper {
public:
  Grouper(EntryOp entry, const DenseMap<Operation *, Nest> &nests, const GpuCosts &costs)
      : nests(nests), costs(costs), guarded(guardedKernels(entry)) {}

  void group(Block &block) {
    std::vector<Launch> launches;
    for (Launch &wave : waves(block)) {
      if (launches.empty() || !isTiny(launches.back()) || !isTiny(wave) || !(launches.back().load + wave.load).fits()) {
        launches.push_back(std::move(wave));
      } else {
        launches.back().kind = LaunchKind::one_block;
        launches.back().add(wave.ops, wave.load);
      }
    }
    for (auto [number, launch] : llvm::enumerate(launches)) {
      for (Operation *op : launch.ops) {
        if (launch.kind)
          attach<LaunchAttr>(op, number, *launch.kind);
        else
          group(op->getRegion(0).front());
      }
    }
  }

private:
  bool isTiny(const Launch &launch) const {
    return launch.kind == LaunchKind::one_block ||
           (launch.kind == LaunchKind::side_by_side && launch.load.cycles <= costs.launch);
  }

  Load loadOf(Operation *op) const {
    Load load;
    op->walk([&](KernelOp kernel) {
      const Nest &nest = nests.at(kernel);
      load = load + Load{costs.kernel(nest, kernel.getScheduleAttr()), nest.buffers.size() + 1, 1};
    });
    op->walk([&](LoopOp loop) { load.buffers += loop.getNumOperands() + 2 * loop.getNumResults(); });
    return load;
  }

  /// Runs of kernels that do not depend on each other. Each loop stands alone.
  std::vector<Launch> waves(Block &block) const {
    std::vector<Launch> launches;
    std::vector<Footprint> used;
    bool open = false;
    for (Operation &op : block) {
      Load load = loadOf(&op);
      if (auto loop = dyn_cast<LoopOp>(op)) {
        Launch &launch = launches.emplace_back(Launch{std::nullopt, {&op}, load});
        if (loop.getParallel())
          launch.kind = LaunchKind::steps;
        else if (load.fits() && load.cycles <= costs.launch * load.kernels)
          launch.kind = LaunchKind::one_block;
        open = false;
      } else if (isa<KernelOp>(op)) {
        std::vector<Footprint> own = footprintsOf(nests.at(&op), guarded.contains(&op));
        bool small = tasksOf(&op) <= costs.mostBlocksBeside;
        bool joins =
            open && small && (launches.back().load + load).fits() && llvm::none_of(own, [&](const Footprint &mine) {
              return llvm::any_of(used, [&](const Footprint &other) { return mine.conflicts(other); });
            });
        if (!joins) {
          launches.push_back({LaunchKind::side_by_side});
          used.clear();
        }
        launches.back().add(&op, load);
        llvm::append_range(used, own);
        open = small;
      }
    }
    return launches;
  }

  const DenseMap<Operation *, Nest> &nests;
  const GpuCosts &costs;
  DenseSet<Operation *> guarded;
};

} // namespace

void groupLaunches(EntryOp entry, const DenseMap<Operation *, Nest> &nests, const GpuCosts &costs) {
  Grouper(entry, nests, costs).group(*entry.getBody());
}

} // namespace gradc
