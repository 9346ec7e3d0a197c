// The schedule of every kernel but a contraction. At each point of the outer axes it passes over the inner ones, the
// row, once for each stage of reductions. Vectors run along the row, or across neighbouring rows.
//
// A short row leaves a core waiting for its totals. So a group of rows goes through each pass together, and what is
// computed once for each row is computed for all of them in one vector.
#include "codegen/cpu/row_plan.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

class RowEmitter : RowPlan {
public:
  RowEmitter(LoopBuilder &builder, const Nest &nest, const LaneChoice &choice, const KernelArguments &arguments)
      : RowPlan(builder, nest, choice, arguments.scratch), arguments(arguments) {}

  KernelNeeds run() {
    constexpr int64_t mostTasks = 256;
    SmallVector<Sweep> sweeps = sweepsOver(outer);
    int64_t steps = Partition::stepsOf(sweeps);
    bool maps = llvm::all_of(passes, [](const Pass &pass) { return pass.reductions.empty(); });
    bool shares = choice.cycles >= (maps && arguments.followsThreads ? worthKeepingThreads : worthThreads);
    // A task holds all that lies within a step of the lanes.
    auto *lanes = std::ranges::find(sweeps, choice.axis, &Sweep::axis);
    int64_t fewest = lanes == sweeps.end() ? 1 : Partition::stepsOf({lanes + 1, sweeps.end()});
    Partition tasks =
        Partition::into(sweeps, shares ? std::max<int64_t>(llvm::divideCeil(steps, mostTasks), fewest) : steps);
    Point top(b, nest, arguments.buffers);
    top.hoist(early);
    forTasks(b, arguments, tasks.pieces(), [&](Value task) {
      auto [point, begin, end] = tasks.piece(b, top, task);
      if (sweeps.empty())
        return emitRow(point);
      forWhole(point, scattersAcrossRows() ? sweepsOver(inner) : SmallVector<Sweep>(), [&](Point &step) {
        step.hoist(early);
        forSteps(b, step, sweeps[tasks.cut], begin, end,
                 [&](Point &inside) { forWhole(inside, tasks.whole(), [&](Point &row) { emitRow(row); }); });
      });
    });
    return {tasks.pieces(), scratchBytes};
  }

private:
  bool rounds(int node) const { return nest.nodes[node].combiner == Combiner::add && isFloat(nest.nodes[node].dtype); }

  /// A scatter of single elements, whose rows lie side by side in memory. A task takes all of its rows at each step.
  bool scattersAcrossRows() const {
    auto runsAlong = [&](int axis) { return !prefetchable(nest, axis).empty(); };
    return nest.sequential && choice.axis < 0 && passes.size() == 1 && passes[0].reductions.empty() && !outer.empty() &&
           !inner.empty() && runsAlong(outer.back()) && !runsAlong(inner.back());
  }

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

  /// Those of a row's totals, before its lanes are combined.
  Lanes totalLanes(const Point &row) const {
    if (!lanesAlongRow())
      return row.lanes();
    Sweep sweep = sweepsOver(inner).back();
    return sweep.wholeSteps() > 0 ? Lanes{choice.width, choice.width} : sweep.tail();
  }

  Values emitPass(Point &row, const Pass &pass) {
    for (int node : pass.recalled)
      row.redirect(node, [this, node](Point &point) { return recall(point, node); });
    return emitInner(row, pass, sweepsOver(inner), identities(pass, totalLanes(row)));
  }

  /// `rows` has a lane for each row of a group.
  void emitPassOfGroup(Point &rows, const Pass &pass) {
    Lanes all{rows.lanes().width, rows.lanes().width};
    int64_t kept = std::min(totalLanes(rows).width, b.target.vectorBytes / 4);
    DenseMap<int, int64_t> places;
    for (int node : pass.totals) {
      places[node] = reserve(node, choice.group);
      save(node, rows.vector(node), scratchElement(node, places[node], b.integer(0)), all);
    }
    for (int node : pass.reductions)
      places[node] = reserve(node, choice.group * kept);
    auto totalOf = [&](int node, Value number) { return scratchElement(node, places[node], b.multiply(number, kept)); };

    b.loop(b.integer(0), b.integer(rows.lanes().active), [&](Value number) {
      llvm::SaveAndRestore current(member, number);
      Point row = rows.inLane(number);
      for (int node : pass.totals)
        row.define(node, restore(node, scratchElement(node, places[node], number), {}));
      Values totals = emitPass(row, pass);
      for (auto [node, total] : llvm::zip_equal(pass.reductions, totals))
        save(node, acrossLanes(b, nest.nodes[node], {total}, kept), totalOf(node, number), {kept, kept});
    });
    for (int node : pass.reductions) {
      Values totals(all.width, identityOf(b, nest.nodes[node], {kept, kept}));
      for (int64_t lane : llvm::seq(rows.lanes().active))
        totals[lane] = restore(node, totalOf(node, b.integer(lane)), {kept, kept});
      rows.define(node, acrossLanes(b, nest.nodes[node], totals));
    }
  }

  /// Twins have one pass, with one reduction.
  void emitTwins(Point &first) {
    Pass pass = passes[0];
    int reduction = pass.reductions[0];
    pass.reductions.assign(choice.twins, reduction);
    Values totals = emitPass(first, pass);
    for (auto [twin, total] : llvm::enumerate(totals)) {
      Point row = first.beside(choice.twinAxis, twin);
      row.define(reduction, lanesAlongRow() ? acrossLanes(b, nest.nodes[reduction], {total}) : total);
      row.store(storesAfterRow(nest));
    }
  }

  void emitRow(Point &row) {
    if (choice.twins > 1)
      return emitTwins(row);
    if (scattersAcrossRows())
      return row.store(passes[0].stores);
    for (const auto &[node, rows] : turnedLoads) {
      rows.fill(b, row, arguments.scratch);
      row.redirect(node, [this, &turned = rows](Point &point) { return turned.load(b, point, arguments.scratch); });
    }
    for (const Pass &pass : passes) {
      if (choice.group > 1) {
        emitPassOfGroup(row, pass);
        continue;
      }
      Values totals = emitPass(row, pass);
      for (auto [node, total] : llvm::zip_equal(pass.reductions, totals))
        row.define(node, lanesAlongRow() ? acrossLanes(b, nest.nodes[node], {total}) : total);
    }
    for (const auto &[store, rows] : turnedStores)
      rows.drain(b, row, arguments.scratch);
    row.store(storesAfterRow(nest));
  }

  /// A window is too short for a loop to pay.
  bool writesOut(ArrayRef<Sweep> sweeps) const {
    int64_t steps = Partition::stepsOf(sweeps);
    if (choice.twins > 1)
      return sweeps.size() == 1 && steps <= 7;
    return steps <= 9 && steps * nest.nodes.size() <= (choice.axis < 0 || lanesAlongRow() ? 64 : 256);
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
    constexpr int64_t longestRun = 64;
    int64_t steps = Partition::stepsOf(sweeps), block = llvm::divideCeil(longestRun, steps / sweep.steps());
    auto runSteps = [&](Value begin, Value end, ValueRange carried) {
      auto whole = [&](Value step, ValueRange values) { return run(step, {sweep.width, sweep.width}, values); };
      return b.loop(begin, end, carried, whole, writesOut(sweeps) ? steps : 1);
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
    return sweep.wholeSteps() < sweep.steps() ? run(b.integer(sweep.wholeSteps()), sweep.tail(), results) : results;
  }

  /// The next rows of large tensors arrive during the pass that has the most to compute.
  void prefetchNextRows(const Point &point) {
    for (const Nest::Stream &stream : prefetchable(nest, choice.axis))
      if (nest.stride(stream.address, outer.back()).value_or(0) != 0)
        point.moved(outer.back(), choice.group).prefetch(stream, point.lanes().active);
  }

  Values emitStep(Point &point, const Pass &pass, ValueRange totals) {
    if (&pass == prefetching)
      prefetchNextRows(point);
    Values next;
    for (auto [node, total] : llvm::zip_equal(pass.reductions, totals)) {
      if (choice.twins > 1 && !next.empty())
        point = point.beside(choice.twinAxis, 1);
      next.push_back(accumulate(b, nest, point, node, total));
      if (nest.nodes[node].kind == Nest::Kind::scan)
        point.define(node, next.back());
    }
    for (int node : pass.kept)
      save(node, point.value(node), scratchFor(point, node), keptLanes(point, node));
    SmallVector<const Nest::Store *> direct;
    for (const Nest::Store *store : pass.stores) {
      if (auto turned = turnedStores.find(store); turned != turnedStores.end())
        turned->second.store(b, point, arguments.scratch, point.vector(store->value));
      else
        direct.push_back(store);
    }
    point.store(direct);
    return next;
  }

  const KernelArguments &arguments;
};

} // namespace

KernelNeeds emitRows(LoopBuilder &builder, const Nest &nest, const KernelArguments &arguments) {
  Nest shaped = nest;
  LaneChoice choice = chooseLanes(shaped, builder.target);
  return RowEmitter(builder, shaped, choice, arguments).run();
}

} // namespace gradc::cpu
