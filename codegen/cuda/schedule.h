// A kernel as work for blocks of `blockThreads` threads, and what the schedules share.
#pragma once

#include "codegen/cuda/emit.h"
#include "codegen/point.h"

namespace gradc::cuda {

constexpr int64_t warpThreads = 32;
/// The widest access of a thread.
constexpr int64_t accessBytes = 16;

/// What a schedule is made for.
struct Task {
  LoopBuilder &builder;
  const Nest &nest;
  Precision precision;
  /// Those of a large GPU, or 1 if a single block will do all the work.
  int64_t multiprocessors;
};

/// One block's part in a kernel. All the threads of the block run the schedule's code together.
struct ThreadBlock {
  Point top;
  /// Both int64.
  mlir::Value number, thread;
  mlir::Value shared;
};

class Schedule {
public:
  explicit Schedule(const Task &task) : b(task.builder), nest(task.nest), multiprocessors(task.multiprocessors) {}
  virtual ~Schedule() = default;
  virtual void emit(const ThreadBlock &block) = 0;

  int64_t blocks = 1, sharedBytes = 0;
  /// A guess, for one block.
  double cycles = 0;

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
  int64_t multiprocessors;
};

void barrier(LoopBuilder &b);

std::unique_ptr<Schedule> scheduleRows(const Task &task);
/// Null unless the kernel reads along one axis and writes along another.
std::unique_ptr<Schedule> scheduleTranspose(const Task &task);
std::unique_ptr<Schedule> scheduleContraction(const Task &task);

} // namespace gradc::cuda
