// Emits elementwise kernels, reductions, scans and scatters. A team of threads takes each point of the outer
// axes, and shares out its fiber. Neighbouring threads go along whichever is consecutive in memory: the fiber, or the
// outer axes. A team's totals meet in a fixed order, by warp shuffles and then through shared memory.
#include "codegen/common/reduction.h"
#include "codegen/cuda/emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc::cuda {
namespace {

/// `value` as the thread whose number differs in the bits of `distance` has it.
Value exchange(LoopBuilder &b, Value value, int64_t distance) {
  Type type = value.getType(), word = b.getI32Type();
  if (auto vector = dyn_cast<VectorType>(type)) {
    auto lanes = llvm::map_to_vector(llvm::seq(vector.getNumElements()), [&](int64_t lane) {
      return exchange(b, vector::ExtractOp::create(b, value, lane), distance);
    });
    return vector::FromElementsOp::create(b, vector, lanes);
  }
  if (type.getIntOrFloatBitWidth() == 64) {
    Value words = LLVM::BitcastOp::create(b, VectorType::get(2, word), value);
    return LLVM::BitcastOp::create(b, type, exchange(b, words, distance));
  }
  Value moved = type.isF32() ? value : b.resize(value, word);
  moved = NVVM::ShflOp::create(b, moved.getType(), b.integerLike(word, -1), moved, b.integerLike(word, distance),
                               b.integerLike(word, warpThreads - 1), NVVM::ShflKind::bfly, UnitAttr());
  return type.isF32() ? moved : b.resize(moved, type);
}

class LoopNest : public Emitter {
public:
  LoopNest(LoopBuilder &builder, const Nest &nest, GpuLoopScheduleAttr schedule)
      : Emitter(builder, nest), outer{nest.axesInOrder(false)}, inner{nest.axesInOrder(true)},
        passes(passesOverFiber(nest)), fiberStores(storesAfterFiber(nest)), resident(schedule.getResident()),
        blocks(schedule.getBlocks()), team(schedule.getTeam()), teams(blockThreads / team),
        owners(schedule.getOwners()) {
    if (int fast = schedule.getFastAxis(); fast >= 0) {
      alongFiber = nest.axes[fast].inner;
      Run &run = alongFiber ? inner : outer;
      llvm::erase(run.axes, fast);
      run.axes.push_back(fast);
      run.width = schedule.getWidth();
    }
    share = llvm::divideCeil(stepsOf(inner), team);
    if (memberStride() * team > warpThreads && team > 1)
      sharedBytes = blockThreads * outer.width * sizeof(int64_t);
  }

  void emit(const ThreadBlock &block) override {
    Value member = b.remainder(b.divide(block.thread, memberStride()), team);
    Value number =
        b.add(b.multiply(block.number, teams), b.remainder(b.divide(block.thread, alongFiber ? team : 1), teams));
    int64_t count = stepsOf(outer) * owners;
    Value exists = inRange(number, count, blocks * teams);
    Values place = b.delinearize(clamp(number, count, blocks * teams), {owners, stepsOf(outer)});
    Point fiber = at(block.top, outer, place[1]);
    if (team == 1)
      b.when(exists, [&] { emitFiber(block, fiber, member, b.always(), place[0]); });
    else
      emitFiber(block, fiber, member, exists, place[0]);
  }

private:
  /// How far apart the threads of a team are.
  int64_t memberStride() const { return alongFiber ? 1 : blockThreads / team; }

  void emitFiber(const ThreadBlock &block, Point &fiber, Value member, Value exists, Value owner) {
    auto stepAt = [&](Value turn) { return b.add(b.multiply(turn, team), member); };
    std::vector<Point> kept;
    for (int64_t turn = 0; resident && !passes.empty() && turn < share; ++turn)
      kept.push_back(at(fiber, inner, clamp(stepAt(b.integer(turn)), stepsOf(inner), (turn + 1) * team)));

    int64_t width = inner.width * outer.width;
    for (const FiberPass &pass : passes) {
      Values totals = llvm::map_to_vector(pass.reductions,
                                          [&](int node) { return identityOf(b, nest.nodes[node], {width, width}); });
      if (resident) {
        // All loads come before any store, so that they are in flight together.
        for (Point &point : kept)
          point.hoist(pass.needs);
        awaitReaders(pass.stores);
        for (auto [turn, point] : llvm::enumerate(kept)) {
          Value real = inRange(stepAt(b.integer(turn)), stepsOf(inner), (turn + 1) * team);
          totals = emitStep(point, pass, totals, real, exists, owner);
        }
      } else {
        fiber.hoist(pass.needs);
        totals = b.loop(b.integer(0), b.integer(share), totals, [&](Value turn, ValueRange carried) {
          Point point = at(fiber, inner, clamp(stepAt(turn), stepsOf(inner), share * team));
          point.hoist(pass.needs);
          awaitReaders(pass.stores);
          return emitStep(point, pass, carried, inRange(stepAt(turn), stepsOf(inner), share * team), exists, owner);
        });
      }
      for (auto [node, total] : llvm::zip_equal(pass.reductions, totals)) {
        Value result =
            acrossTeam(block, nest.nodes[node], alongFiber ? acrossLanes(b, nest.nodes[node], {total}) : total);
        fiber.define(node, result);
        for (Point &point : kept)
          point.define(node, result);
      }
    }
    awaitReaders(fiberStores);
    if (!fiberStores.empty())
      b.when(both(exists, b.equals(member, 0)), [&] { fiber.store(fiberStores); });
  }

  /// State is replaced in place, and the rest of the team, or a thread past the end, may still be reading it.
  void awaitReaders(ArrayRef<const Nest::Store *> stores) {
    if (team > 1 && llvm::any_of(stores, [&](auto *store) { return nest.buffers[store->buffer].state; }))
      barrier(b);
  }

  /// A step that is not `real` repeats the last one, and must count for nothing.
  Values emitStep(Point &point, const FiberPass &pass, ValueRange totals, Value real, Value exists, Value owner) {
    Values next;
    for (auto [node, total] : llvm::zip_equal(pass.reductions, totals)) {
      next.push_back(b.createOrFold<arith::SelectOp>(real, accumulate(b, nest, point, node, total), total));
      if (nest.nodes[node].kind == Nest::Kind::scan)
        point.define(node, next.back());
    }
    Value stores = both(real, exists);
    if (owners > 1)
      stores = both(stores, arith::CmpIOp::create(
                                b, arith::CmpIPredicate::eq,
                                b.remainder(point.offset(nest.pickedPart(nest.stores[0].address)), owners), owner));
    if (!pass.stores.empty())
      b.when(stores, [&] { Point(point).store(pass.stores); });
    return next;
  }

  Value acrossTeam(const ThreadBlock &block, const Nest::Node &reduction, Value total) {
    auto combine = [&](Value a, Value c) { return b.elements.combine(reduction.combiner, reduction.dtype, a, c); };
    int64_t distance = memberStride(), end = distance * team;
    for (; distance < std::min(end, warpThreads); distance *= 2)
      total = combine(total, exchange(b, total, distance));
    if (distance >= end)
      return total;

    // Each thread reads the threads in its own place in the team's other warps.
    Type element = b.elements.memoryType(reduction.dtype);
    storeShared(b.elements.toMemory(total, reduction.dtype), block.shared, b.multiply(block.thread, outer.width));
    barrier(b);
    Value first = b.add(b.multiply(b.divide(block.thread, end), end), b.remainder(block.thread, distance));
    for (int64_t other = 0; other < end; other += distance) {
      Value part = loadShared(block.shared, element, b.multiply(b.add(first, other), outer.width), outer.width);
      part = b.elements.fromMemory(part, reduction.dtype);
      total = other == 0 ? part : combine(total, part);
    }
    barrier(b);
    return total;
  }

  Run outer, inner;
  std::vector<FiberPass> passes;
  SmallVector<const Nest::Store *> fiberStores;
  bool alongFiber = false, resident;
  int64_t blocks;
  /// The threads in a team, the teams in a block, and the steps of the fiber that each thread takes.
  int64_t team, teams, share;
  int64_t owners;
};

} // namespace

std::unique_ptr<Emitter> emitterFor(LoopBuilder &builder, const Nest &nest, GpuLoopScheduleAttr schedule) {
  return std::make_unique<LoopNest>(builder, nest, schedule);
}

} // namespace gradc::cuda
