#include "codegen/cuda/launches.h"

#include "ir/storage.h"

using namespace mlir;

namespace gradc::cuda {
namespace {

constexpr double launchCycles = 5000;
/// A kernel's parameters may take 4 KiB. The cap on kernels bounds the time that one function takes to compile.
constexpr size_t mostBuffers = 480, mostKernels = 48;
/// Kernels side by side all get the registers and shared memory of the hungriest, which large ones would feel.
constexpr int64_t mostBlocksBeside = 512;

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

Load loadOf(ArrayRef<Operation *> ops, Work &work) {
  Load load;
  for (Operation *op : ops) {
    op->walk([&](KernelOp kernel) {
      const auto &[nest, schedule] = work.of(kernel);
      load = load + Load{schedule->blocks * schedule->cycles, nest.buffers.size() + 1, 1};
    });
    op->walk([&](LoopOp loop) { load.buffers += loop.getNumOperands() + 2 * loop.getNumResults(); });
  }
  return load;
}

/// Runs of kernels that do not depend on each other. Each loop stands alone.
std::vector<Launch> waves(Sequencer::Ops ops, Work &work) {
  std::vector<Launch> launches;
  std::vector<Footprint> used;
  bool open = false;
  for (Operation &op : ops) {
    if (isa<LoopOp>(op)) {
      Load load = loadOf(&op, work);
      bool tiny = load.fits() && load.cycles <= launchCycles * load.kernels;
      launches.push_back({op.hasAttr(parallelAttribute) ? Launch::Kind::steps
                          : tiny                        ? Launch::Kind::oneBlock
                                                        : Launch::Kind::hostLoop,
                          {&op}});
      open = false;
    } else if (auto kernel = dyn_cast<KernelOp>(op)) {
      const auto &[nest, schedule] = work.of(kernel);
      std::vector<Footprint> own = footprintsOf(nest, work.isGuarded(kernel));
      bool small = schedule->blocks <= mostBlocksBeside;
      bool joins = open && small && (loadOf(launches.back().ops, work) + loadOf(&op, work)).fits() &&
                   llvm::none_of(own, [&](const Footprint &mine) {
                     return llvm::any_of(used, [&](const Footprint &other) { return mine.conflicts(other); });
                   });
      if (!joins) {
        launches.push_back({Launch::Kind::sideBySide});
        used.clear();
      }
      launches.back().ops.push_back(&op);
      llvm::append_range(used, own);
      open = small;
    }
  }
  return launches;
}

} // namespace

const Work::Plan &Work::of(KernelOp kernel) {
  std::unique_ptr<Plan> &plan = plans[kernel];
  if (plan)
    return *plan;
  plan = std::make_unique<Plan>(emission.nestOf(kernel));
  Task task{emission.b, plan->nest, precision, kernel->getParentOp()->hasAttr(parallelAttribute) ? 1 : 128};
  plan->schedule = plan->nest.contraction >= 0 ? scheduleContraction(task) : scheduleTranspose(task);
  if (!plan->schedule)
    plan->schedule = scheduleRows(task);
  return *plan;
}

void Work::findGuarded(EntryOp entry) {
  if (holdsAssert(entry))
    for (Operation &op : llvm::make_range(firstWrite(*entry.getBody()), entry.getBody()->end()))
      op.walk([&](KernelOp kernel) { guarded.insert(kernel); });
}

std::vector<Launch> groupLaunches(Sequencer::Ops ops, Work &work) {
  auto isTiny = [&](const Launch &launch) {
    return launch.kind == Launch::Kind::oneBlock ||
           (launch.kind == Launch::Kind::sideBySide && loadOf(launch.ops, work).cycles <= launchCycles);
  };
  std::vector<Launch> launches;
  for (Launch &wave : waves(ops, work)) {
    if (launches.empty() || !isTiny(launches.back()) || !isTiny(wave) ||
        !(loadOf(launches.back().ops, work) + loadOf(wave.ops, work)).fits()) {
      launches.push_back(std::move(wave));
    } else {
      launches.back().kind = Launch::Kind::oneBlock;
      llvm::append_range(launches.back().ops, wave.ops);
    }
  }
  return launches;
}

} // namespace gradc::cuda
