// The choices behind the pass `schedule`. ir/kernel/schedules.td has what they decide.
#pragma once

#include "codegen/target/costs.h"

namespace gradc {

GemmScheduleAttr scheduleGemm(KernelOp kernel, const Nest &nest, const CpuCosts &costs);
/// `followsThreads` says that what the kernel reads lies with several threads.
LoopScheduleAttr scheduleLoops(KernelOp kernel, Nest nest, bool followsThreads, const CpuCosts &costs);

mlir::Attribute scheduleOnGpu(KernelOp kernel, const Nest &nest, const GpuCosts &costs);
/// Gives the ops of `entry` their launches. `nests` has the nest of each of its kernels, which are scheduled.
void groupLaunches(EntryOp entry, const llvm::DenseMap<mlir::Operation *, Nest> &nests, const GpuCosts &costs);

} // namespace gradc
