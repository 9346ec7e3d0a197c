// Which kernels share a launch. A launch costs as much as thousands of cycles of work, so kernels that do not depend on
// each other go side by side in one grid, and a chain of tiny ones runs in a single block.
#pragma once

#include "codegen/cuda/schedule.h"
#include "codegen/sequencer.h"

namespace gradc::cuda {

/// The nest and the schedule of each kernel, made once.
class Work {
public:
  Work(Emission &emission, Precision precision) : emission(emission), precision(precision) {}

  struct Plan {
    Nest nest;
    std::unique_ptr<Schedule> schedule;
  };
  const Plan &of(KernelOp kernel);
  /// Finds the kernels of `entry` that must do nothing once a check has failed.
  void findGuarded(EntryOp entry);
  bool isGuarded(mlir::Operation *kernel) const { return guarded.contains(kernel); }

private:
  Emission &emission;
  Precision precision;
  llvm::DenseMap<mlir::Operation *, std::unique_ptr<Plan>> plans;
  llvm::DenseSet<mlir::Operation *> guarded;
};

struct Launch {
  enum class Kind {
    sideBySide,
    /// Kernels and loops, one after another.
    oneBlock,
    /// A parallel loop, with a block for each step.
    steps,
    /// A loop too large for one block. It is no launch itself: its body has launches of its own.
    hostLoop,
  };
  Kind kind;
  llvm::SmallVector<mlir::Operation *> ops;
};

std::vector<Launch> groupLaunches(Sequencer::Ops ops, Work &work);

} // namespace gradc::cuda
