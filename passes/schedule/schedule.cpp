// Chooses each kernel's tiles, vectors and tasks, and on a GPU its launch. It expects planned kernels, and leaves code
// generation nothing to decide.
#include "passes/schedule/schedule.h"

#include "passes/passes.h"

using namespace mlir;

namespace gradc {

/// Whether several threads have made something that `op`, or the loop around it, reads.
static bool followsThreads(Operation *op) {
  auto isShared = [](Value operand) {
    Operation *maker = operand.getDefiningOp();
    return maker && tasksOf(maker) > 1 && !isInParallelLoop(maker);
  };
  return llvm::any_of(op->getOperands(), isShared) ||
         (isa<LoopOp>(op->getParentOp()) && followsThreads(op->getParentOp()));
}

static void scheduleForCpu(EntryOp entry, SymbolTable &symbols, const CpuCosts &costs) {
  entry.walk([&](KernelOp kernel) {
    Nest nest = buildNest(kernel, symbols);
    if (nest.contraction >= 0)
      return kernel.setScheduleAttr(scheduleGemm(kernel, nest, costs));
    bool follows = followsThreads(kernel) && !nest.writesState();
    kernel.setScheduleAttr(scheduleLoops(kernel, std::move(nest), follows, costs));
  });
}

static void scheduleForGpu(EntryOp entry, SymbolTable &symbols, const GpuCosts &costs) {
  DenseMap<Operation *, Nest> nests;
  entry.walk([&](KernelOp kernel) {
    kernel.setScheduleAttr(scheduleOnGpu(kernel, nests[kernel] = buildNest(kernel, symbols), costs));
  });
  groupLaunches(entry, nests, costs);
}

void scheduleKernels(ModuleOp module, const PassOptions &options) {
  SymbolTable symbols(module);
  for (auto entry : module.getOps<EntryOp>()) {
    if (options.target.gpu)
      scheduleForGpu(entry, symbols, {*options.target.gpu});
    else
      scheduleForCpu(entry, symbols, {options.target});
  }
}

} // namespace gradc
