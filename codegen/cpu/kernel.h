// The emitters of the two kinds of schedule, and what they share.
#pragma once

#include "codegen/common/point.h"
#include "ir/kernel/tiling.h"

namespace gradc::cpu {

/// The arguments of an abi::Kernel, with each buffer's pointer loaded.
struct KernelArguments {
  Values buffers;
  mlir::Value scratch, begin, end;
};

// These return the bytes of scratch memory that the kernel needs.
int64_t emitLoopNest(LoopBuilder &builder, Nest nest, LoopScheduleAttr schedule, const KernelArguments &arguments);
int64_t emitGemm(LoopBuilder &builder, const Nest &nest, GemmScheduleAttr schedule, const KernelArguments &arguments);

/// Runs `body` for the tasks that the caller was given.
void forTasks(LoopBuilder &builder, const KernelArguments &arguments, int64_t tasks,
              llvm::function_ref<void(mlir::Value)> body);

/// The lanes of the step after the whole ones.
inline Lanes tailOf(Sweep sweep) {
  int64_t rest = sweep.extent % sweep.width;
  return {std::max<int64_t>(llvm::PowerOf2Ceil(rest), 2), rest};
}

/// Runs `body` for steps `begin` to `end` of `sweep`.
void forSteps(LoopBuilder &builder, const Point &point, Sweep sweep, mlir::Value begin, mlir::Value end,
              llvm::function_ref<void(Point &)> body);

/// One piece of a Partition.
struct Piece {
  /// With the sweeps before the cut fixed.
  Point point;
  mlir::Value begin, end;
};
Piece pieceOf(LoopBuilder &builder, const Partition &partition, const Point &point, mlir::Value number);

} // namespace gradc::cpu
