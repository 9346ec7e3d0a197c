// Emits every kernel but a contraction. `LoopTiling` explains the terms.
#include "codegen/cpu/pass_plan.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

class LoopNestEmitter : PassPlan {
public:
  LoopNestEmitter(LoopBuilder &builder, const Nest &nest, const LoopTiling &tiling, const KernelArguments &arguments)
      : PassPlan(builder, nest, tiling, arguments.scratch), arguments(arguments) {}

  int64_t run() {
    const Partition &tasks = t.tasks;
    Point top(b, nest, arguments.buffers);
    top.hoist(early);
    forTasks(b, arguments, tasks.pieces(), [&](Value task) {
      auto [point, begin, end] = pieceOf(b, tasks, top, task);
      if (tasks.sweeps.empty())
        return emitFiber(point);
      forWhole(point, t.interchanged ? innerSweeps() : SmallVector<Sweep>(), [&](Point &step) {
        step.hoist(early);
        forSteps(b, step, tasks.sweeps[tasks.cut], begin, end,
                 [&](Point &inside) { forWhole(inside, tasks.whole(), [&](Point &fiber) { emitFiber(fiber); }); });
      });
    });
    return scratchBytes;
  }

private:
  bool rounds(int node) const { return nest.nodes[node].combiner == Combiner::add && isFloat(nest.nodes[node].dtype); }

  void forWhole(Point &point, ArrayRef<Sweep> sweeps, function_ref<void(Point &)> body) {
    if (sweeps.empty())
      return body(point);
    point.hoist(early);
    forSteps(b, point, sweeps[0], b.integer(0), b.integer(sweeps[0].steps()),
             [&](Point &inside) { forWhole(inside, sweeps.drop_front(), body); });
  }

  Values identities(const Pass &pass, Lanes lanes) {
    return llvm::map_to_vector(pass.reductions, [&](int node) { return identityOf(b, nest.nodes[node], lanes); });
  }

  /// Adds to `totals` what `part` makes of fresh ones, so that no term meets a total far larger than itself.
  Values subtotal(const Pass &pass, ValueRange totals, function_ref<Values(ValueRange)> part) {
    auto vector = dyn_cast<VectorType>(totals[0].getType());
    int64_t lanes = vector ? vector.getNumElements() : 1;
    Values sums = part(identities(pass, {lanes, lanes}));
    for (auto [node, total, sum] : llvm::zip_equal(pass.reductions, totals, sums))
      sum = b.elements.combine(nest.nodes[node].combiner, nest.nodes[node].dtype, total, sum);
    return sums;
  }

  /// Those of a fiber's totals, before its lanes are combined.
  Lanes totalLanes(const Point &fiber) const {
    if (!lanesAlongFiber())
      return fiber.lanes();
    Sweep sweep = innerSweeps().back();
    return sweep.wholeSteps() > 0 ? Lanes{t.width, t.width} : tailOf(sweep);
  }

  Values emitPass(Point &fiber, const Pass &pass) {
    for (int node : pass.recalled)
      fiber.redirect(node, [this, node](Point &point) { return recall(point, node); });
    return emitInner(fiber, pass, innerSweeps(), identities(pass, totalLanes(fiber)));
  }

  /// `fibers` has a lane for each fiber of a group.
  void emitPassOfGroup(Point &fibers, const Pass &pass) {
    Lanes all{fibers.lanes().width, fibers.lanes().width};
    int64_t kept = std::min(totalLanes(fibers).width, b.target.vectorBytes / 4);
    DenseMap<int, int64_t> places;
    for (int node : pass.totals) {
      places[node] = reserve(node, t.group);
      save(node, fibers.vector(node), scratchElement(node, places[node], b.integer(0)), all);
    }
    for (int node : pass.reductions)
      places[node] = reserve(node, t.group * kept);
    auto totalOf = [&](int node, Value number) { return scratchElement(node, places[node], b.multiply(number, kept)); };

    b.loop(b.integer(0), b.integer(fibers.lanes().active), [&](Value number) {
      llvm::SaveAndRestore current(member, number);
      Point fiber = fibers.inLane(number);
      for (int node : pass.totals)
        fiber.define(node, restore(node, scratchElement(node, places[node], number), {}));
      Values totals = emitPass(fiber, pass);
      for (auto [node, total] : llvm::zip_equal(pass.reductions, totals))
        save(node, acrossLanes(b, nest.nodes[node], {total}, kept), totalOf(node, number), {kept, kept});
    });
    for (int node : pass.reductions) {
      Values totals(all.width, identityOf(b, nest.nodes[node], {kept, kept}));
      for (int64_t lane : llvm::seq(fibers.lanes().active))
        totals[lane] = restore(node, totalOf(node, b.integer(lane)), {kept, kept});
      fibers.define(node, acrossLanes(b, nest.nodes[node], totals));
    }
  }

  /// Jammed fibers have one pass, with one reduction.
  void emitJammed(Point &first) {
    Pass pass = passes[0];
    int reduction = pass.reductions[0];
    pass.reductions.assign(t.jam, reduction);
    Values totals = emitPass(first, pass);
    for (auto [copy, total] : llvm::enumerate(totals)) {
      Point fiber = first.beside(t.jamAxis, copy);
      fiber.define(reduction, lanesAlongFiber() ? acrossLanes(b, nest.nodes[reduction], {total}) : total);
      fiber.store(storesAfterFiber(nest));
    }
  }

  void emitFiber(Point &fiber) {
    if (t.jam > 1)
      return emitJammed(fiber);
    if (t.interchanged)
      return fiber.store(passes[0].stores);
    for (const auto &[node, fibers] : transposedLoads) {
      fibers.fill(b, fiber, arguments.scratch);
      fiber.redirect(
          node, [this, &transposed = fibers](Point &point) { return transposed.load(b, point, arguments.scratch); });
    }
    for (const Pass &pass : passes) {
      if (t.group > 1) {
        emitPassOfGroup(fiber, pass);
        continue;
      }
      Values totals = emitPass(fiber, pass);
      for (auto [node, total] : llvm::zip_equal(pass.reductions, totals))
        fiber.define(node, lanesAlongFiber() ? acrossLanes(b, nest.nodes[node], {total}) : total);
    }
    for (const auto &[store, fibers] : transposedStores)
      fibers.drain(b, fiber, arguments.scratch);
    fiber.store(storesAfterFiber(nest));
  }

  Values emitInner(Point &point, const Pass &pass, ArrayRef<Sweep> sweeps, ValueRange totals) {
    if (sweeps.empty())
      return emitStep(point, pass, totals);
    point.hoist(pass.needs);
    Sweep sweep = sweeps[0];
    auto run = [&](Value step, Lanes lanes, ValueRange carried) {
      Point inside = point.along(sweep.axis, b.multiply(step, sweep.width), lanes);
      return emitInner(inside, pass, sweeps.drop_front(), carried);
    };
    // A long sum takes subtotals, which bounds the rounding error.
    constexpr int64_t longestRun = 64;
    int64_t steps = Partition::stepsOf(sweeps), block = llvm::divideCeil(longestRun, steps / sweep.steps());
    auto runSteps = [&](Value begin, Value end, ValueRange carried) {
      auto whole = [&](Value step, ValueRange values) { return run(step, {sweep.width, sweep.width}, values); };
      return b.loop(begin, end, carried, whole, sweeps.size() <= t.unrolled ? steps : 1);
    };
    Values results;
    if (steps > 2 * longestRun && !nest.sequential &&
        llvm::any_of(pass.reductions, [&](int node) { return rounds(node); })) {
      Value blocks = b.integer(llvm::divideCeil(sweep.wholeSteps(), block));
      results = b.loop(b.integer(0), blocks, totals, [&](Value number, ValueRange carried) {
        Value begin = b.multiply(number, block), end = b.min(b.add(begin, block), sweep.wholeSteps());
        return subtotal(pass, carried, [&](ValueRange fresh) { return runSteps(begin, end, fresh); });
      });
    } else {
      results = runSteps(b.integer(0), b.integer(sweep.wholeSteps()), totals);
    }
    return sweep.wholeSteps() < sweep.steps() ? run(b.integer(sweep.wholeSteps()), tailOf(sweep), results) : results;
  }

  void prefetchNextFibers(const Point &point) {
    for (const Nest::Stream &stream : nest.contiguousStreams(t.axis))
      if (nest.stride(stream.address, t.outer.back()).value_or(0) != 0)
        point.moved(t.outer.back(), t.group).prefetch(stream, point.lanes().active);
  }

  Values emitStep(Point &point, const Pass &pass, ValueRange totals) {
    if (&pass - passes.data() == t.prefetchPass)
      prefetchNextFibers(point);
    Values next;
    for (auto [node, total] : llvm::zip_equal(pass.reductions, totals)) {
      if (t.jam > 1 && !next.empty())
        point = point.beside(t.jamAxis, 1);
      next.push_back(accumulate(b, nest, point, node, total));
      if (nest.nodes[node].kind == Nest::Kind::scan)
        point.define(node, next.back());
    }
    for (int node : pass.kept)
      save(node, point.value(node), scratchFor(point, node), keptLanes(point, node));
    SmallVector<const Nest::Store *> direct;
    for (const Nest::Store *store : pass.stores) {
      if (auto transposed = transposedStores.find(store); transposed != transposedStores.end())
        transposed->second.store(b, point, arguments.scratch, point.vector(store->value));
      else
        direct.push_back(store);
    }
    point.store(direct);
    return next;
  }

  const KernelArguments &arguments;
};

} // namespace

int64_t emitLoopNest(LoopBuilder &builder, Nest nest, LoopScheduleAttr schedule, const KernelArguments &arguments) {
  LoopTiling tiling(nest, schedule);
  return LoopNestEmitter(builder, nest, tiling, arguments).run();
}

} // namespace gradc::cpu
