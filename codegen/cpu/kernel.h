// The two loop schedules, and what they share.
#pragma once

#include "codegen/point.h"

namespace gradc::cpu {

/// The arguments of an abi::Kernel, with each buffer's pointer loaded.
struct KernelArguments {
  Values buffers;
  mlir::Value scratch, begin, end;
  /// What the kernel reads lies with several threads.
  bool followsThreads = false;
};

struct KernelNeeds {
  /// One means that the kernel is too small for threads.
  int64_t tasks;
  int64_t scratchBytes;
};

KernelNeeds emitRows(LoopBuilder &builder, const Nest &nest, const KernelArguments &arguments);
KernelNeeds emitContraction(LoopBuilder &builder, const Nest &nest, const KernelArguments &arguments);

/// Below this many cycles, handing work to another core costs more than it saves.
constexpr double worthThreads = 10000;
/// For an elementwise kernel whose data lies with several cores, and would all have to come to one.
constexpr double worthKeepingThreads = 3000;

/// A guess at the cycles that `node` takes for `lanes` points along `axis`, or for one if `axis` is -1.
double cyclesFor(const Nest &nest, int node, int axis, int64_t lanes);
double cyclesFor(const Nest &nest, const Index &address, int axis, int64_t lanes);

/// The loads and stores whose lanes along `axis` lie together, at addresses that are known ahead.
std::vector<Nest::Stream> prefetchable(const Nest &nest, int axis);

/// Runs `body` for the tasks that the caller was given.
void forTasks(LoopBuilder &builder, const KernelArguments &arguments, int64_t tasks,
              llvm::function_ref<void(mlir::Value)> body);

/// An axis, taken `width` points at a time.
struct Sweep {
  int axis;
  int64_t extent;
  int64_t width = 1;
  /// Without this, the width divides the extent, and a step stands at the first of its points.
  bool inLanes = true;

  int64_t steps() const { return llvm::divideCeil(extent, width); }
  int64_t wholeSteps() const { return extent / width; }
  /// The lanes of the step after the whole ones.
  Lanes tail() const { return {std::max<int64_t>(llvm::PowerOf2Ceil(extent % width), 2), extent % width}; }
};

/// Runs `body` for steps `begin` to `end` of `sweep`.
void forSteps(LoopBuilder &builder, const Point &point, Sweep sweep, mlir::Value begin, mlir::Value end,
              llvm::function_ref<void(Point &)> body);

/// Some sweeps, from the slowest to the fastest, divided into pieces that are each one range of steps: a single step of
/// the sweeps before `cut`, up to `size` steps of that one, and the later ones whole.
struct Partition {
  llvm::SmallVector<Sweep> sweeps;
  size_t cut = 0;
  int64_t size = 1;

  /// The largest pieces of at most `most` steps. If several share a sweep, their size is a multiple of `multiple`.
  static Partition into(llvm::ArrayRef<Sweep> sweeps, int64_t most, int64_t multiple = 1);
  static int64_t stepsOf(llvm::ArrayRef<Sweep> sweeps);

  int64_t cutSteps() const { return sweeps.empty() ? 1 : sweeps[cut].steps(); }
  int64_t cutPieces() const { return llvm::divideCeil(cutSteps(), size); }
  int64_t pieces() const { return stepsOf(llvm::ArrayRef(sweeps).take_front(cut)) * cutPieces(); }
  llvm::ArrayRef<Sweep> whole() const { return llvm::ArrayRef(sweeps).drop_front(sweeps.empty() ? 0 : cut + 1); }

  struct Piece {
    /// With the sweeps before `cut` fixed.
    Point point;
    mlir::Value begin, end;
  };
  Piece piece(LoopBuilder &builder, const Point &point, mlir::Value number) const;
};

} // namespace gradc::cpu
