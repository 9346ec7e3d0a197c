// Chooses how blocks of threads share out a kernel. The emitters in codegen/cuda describe the three schedules.
#include "passes/schedule/schedule.h"

using namespace mlir;

namespace gradc {
namespace {

using cuda::accessBytes, cuda::blockThreads, cuda::warpThreads;

Dot chooseDot(const Nest &nest, cuda::Precision precision) {
  DType lhs = nest.nodes[nest.loadOf(0)].dtype;
  if (isHalf(lhs) && lhs == nest.nodes[nest.loadOf(1)].dtype)
    return lhs == DType::float16 ? Dot::f16 : Dot::bf16;
  if (nest.nodes[nest.contraction].dtype != DType::float32 || precision == cuda::Precision::float32)
    return Dot::fma;
  return precision == cuda::Precision::bf16 ? Dot::bf16 : Dot::tf32;
}

class GpuScheduler {
public:
  /// A single block does all of a parallel loop's step.
  GpuScheduler(KernelOp kernel, const Nest &nest, const GpuCosts &costs)
      : context(kernel.getContext()), nest(nest), costs(costs),
        multiprocessors(isParallelLoop(kernel->getParentOp()) ? 1 : costs.gpu.multiprocessors) {}

  GpuGemmScheduleAttr gemm() const {
    Dot dot = chooseDot(nest, costs.gpu.precision);
    int64_t depth = dot == Dot::f16 || dot == Dot::bf16 ? 32 : 16;
    Shape sizes{128, 64, 32};
    if (dot == Dot::fma)
      sizes.push_back(16);
    // Eight-byte sums take two registers each.
    if (abi::sizeOf(nest.nodes[nest.contraction].dtype) == 8)
      sizes.erase(sizes.begin());
    auto extentOf = [&](LabelRole role) {
      return nest.points(nest.axesWhere([&](const Nest::Axis &axis) { return axis.role == role; }));
    };
    int64_t batch = extentOf(LabelRole::batch), n = extentOf(nest.axes[nest.vectorAxis()].role);
    int64_t m = nest.outerPoints() / batch / n;

    GpuGemmScheduleAttr chosen;
    double best = INFINITY;
    for (int64_t rows : sizes) {
      for (int64_t columns : sizes) {
        int64_t blocks = batch * llvm::divideCeil(m, rows) * llvm::divideCeil(n, columns);
        double busy = llvm::divideCeil(blocks, multiprocessors) * costs.slabs(rows, columns, depth, dot);
        if (double time = busy + std::max(costs.loadLatency - busy, 0.0) / 2; time < best) {
          best = time;
          chosen = GpuGemmScheduleAttr::get(context, rows, columns, depth, dot, blocks);
        }
      }
    }
    return chosen;
  }

  /// Null unless the kernel is elementwise, and reads along one axis and writes along another.
  GpuTransposeScheduleAttr transpose() const {
    constexpr size_t mostTiles = 4;
    if (nest.sequential || nest.innerAxes() != 0 || nest.stores.empty())
      return {};
    auto fastest = [&](const Index &address) {
      for (int axis : nest.axesWhere([](const Nest::Axis &axis) { return axis.extent >= warpThreads / 2; }))
        if (nest.stride(address, axis) == 1)
          return axis;
      return -1;
    };
    int written = fastest(nest.stores[0].address), read = -1;
    Shape loads;
    for (auto [number, node] : llvm::enumerate(nest.nodes)) {
      int axis = written >= 0 && node.kind == Nest::Kind::load && node.axes & bitOf(written) ? fastest(node.index) : -1;
      if (axis >= 0 && axis != written && (read < 0 || axis == read) && loads.size() < mostTiles) {
        read = axis;
        loads.push_back(number);
      }
    }
    if (loads.empty())
      return {};
    int64_t blocks = nest.outerPoints();
    for (int axis : {written, read})
      blocks = blocks / nest.axes[axis].extent * llvm::divideCeil(nest.axes[axis].extent, warpThreads);
    return GpuTransposeScheduleAttr::get(context, written, read, loads, blocks);
  }

  GpuLoopScheduleAttr loops() const {
    int fast = fastAxis();
    bool alongFiber = fast >= 0 && nest.axes[fast].inner;
    Index destination = nest.sequential ? nest.pickedPart(nest.stores[0].address) : Index();
    int64_t width = fast < 0 || nest.axesOf(destination) & bitOf(fast) ? 1 : widthAlong(fast);
    int64_t fibers = nest.outerPoints() / (alongFiber ? 1 : width),
            steps = nest.innerPoints() / (alongFiber ? width : 1);

    int64_t team = nest.sequential ? 1 : teamFor(fibers, steps, alongFiber), share = llvm::divideCeil(steps, team);
    // A scatter shares out its destinations. Each owner goes through all the updates in order and applies its own, so
    // the bits are those of a single thread.
    int64_t destinations = 1 + nest.space.range(destination).second;
    int64_t owners =
        llvm::bit_floor<uint64_t>(std::max<int64_t>(std::min({destinations, steps, busyThreads() / fibers}), 1));
    bool resident =
        !nest.sequential && share <= costs.residentSteps && share * nest.nodes.size() <= costs.residentValues;
    return GpuLoopScheduleAttr::get(context, fast, width, team, owners, resident,
                                    llvm::divideCeil(fibers * owners, blockThreads / team));
  }

private:
  int64_t busyThreads() const { return (2 * multiprocessors - 1) * blockThreads; }

  /// The axis along which the most elements are consecutive in memory, or -1.
  int fastAxis() const {
    auto consecutive = [&](int axis) {
      double points = 0;
      for (const Nest::Stream &stream : nest.streams()) {
        AxisSet spanned = nest.axesOf(stream.address);
        if (nest.stride(stream.address, axis) == 1)
          points +=
              nest.points(nest.axesWhere([&](const Nest::Axis &a) { return spanned & bitOf(&a - nest.axes.data()); }));
      }
      return points;
    };
    SmallVector<int> axes = nest.sequential ? SmallVector<int>() : nest.axesInOrder(true);
    llvm::append_range(axes, nest.axesInOrder(false));
    return axes.empty() ? -1 : std::ranges::max(llvm::to_vector(llvm::reverse(axes)), {}, consecutive);
  }

  int64_t widthAlong(int fast) const {
    int64_t narrowest = accessBytes;
    bool irregular = false;
    for (const Nest::Stream &stream : nest.streams()) {
      std::optional<int64_t> stride = nest.stride(stream.address, fast);
      irregular |= stride != 0 && stride != 1;
      if (stride == 1)
        narrowest = std::min(narrowest, std::max<int64_t>(abi::sizeOf(stream.dtype), 2));
    }
    // Wide accesses leave fewer threads, which a small kernel cannot afford.
    bool large = nest.outerPoints() * (nest.sequential ? 1 : nest.innerPoints()) >= 4 * blockThreads;
    return irregular || !large ? 1 : std::gcd(accessBytes / narrowest, nest.axes[fast].extent);
  }

  int64_t teamFor(int64_t fibers, int64_t steps, bool alongFiber) const {
    // Across fibers, a team is spread out, and at least eight neighbouring threads should still read together.
    int64_t most = blockThreads / std::min<int64_t>(llvm::PowerOf2Ceil(fibers), 8), team = 1;
    auto wantsMore = [&] {
      bool idle = fibers * team < busyThreads();
      if (alongFiber)
        return team < steps && (team < warpThreads || team * 4 < steps || idle);
      return (team * 4 <= steps && idle && team < most) || team * costs.longestShare < steps;
    };
    while (team < blockThreads && wantsMore())
      team *= 2;
    return team;
  }

  MLIRContext *context;
  const Nest &nest;
  const GpuCosts &costs;
  int64_t multiprocessors;
};

} // namespace

Attribute scheduleOnGpu(KernelOp kernel, const Nest &nest, const GpuCosts &costs) {
  GpuScheduler scheduler(kernel, nest, costs);
  if (nest.contraction >= 0)
    return scheduler.gemm();
  Attribute transpose = scheduler.transpose();
  return transpose ? transpose : scheduler.loops();
}

} // namespace gradc
