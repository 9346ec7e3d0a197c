// A kernel as work for blocks of `blockThreads` threads, and what the emitters of the schedules share.
#pragma once

#include "codegen/common/point.h"
#include "codegen/cuda/emit.h"

namespace gradc::cuda {

/// One block's part in a kernel. All the threads of the block run the schedule's code together.
struct ThreadBlock {
  Point top;
  /// Both int64.
  mlir::Value number, thread;
  mlir::Value shared;
};

class Emitter {
public:
  Emitter(LoopBuilder &builder, const Nest &nest) : b(builder), nest(nest) {}
  virtual ~Emitter() = default;
  virtual void emit(const ThreadBlock &block) = 0;

  int64_t sharedBytes = 0;

protected:
  /// Some axes counted through as one, the last of them `width` points at a time.
  struct Run {
    llvm::SmallVector<int> axes;
    int64_t width = 1;
  };
  int64_t stepsOf(const Run &run) const { return nest.points(run.axes) / run.width; }
  Point at(const Point &point, const Run &run, mlir::Value step);
  /// `step`, or the last if it is past the end. `limit` is a bound that it is known to stay below.
  mlir::Value clamp(mlir::Value step, int64_t steps, int64_t limit) {
    return limit <= steps ? step : b.min(step, steps - 1);
  }
  mlir::Value inRange(mlir::Value step, int64_t steps, int64_t limit);
  mlir::Value both(mlir::Value first, mlir::Value second);

  /// An access to shared memory, aligned to its own size.
  mlir::Value loadShared(mlir::Value array, mlir::Type element, mlir::Value offset, int64_t width = 1);
  void storeShared(mlir::Value value, mlir::Value array, mlir::Value offset);

  LoopBuilder &b;
  const Nest &nest;
};

void barrier(LoopBuilder &b);

std::unique_ptr<Emitter> emitterFor(LoopBuilder &builder, const Nest &nest, GpuLoopScheduleAttr schedule);
std::unique_ptr<Emitter> emitterFor(LoopBuilder &builder, const Nest &nest, GpuTransposeScheduleAttr schedule);
std::unique_ptr<Emitter> emitterFor(LoopBuilder &builder, const Nest &nest, GpuGemmScheduleAttr schedule);

} // namespace gradc::cuda
