// The schedule of every kernel but a contraction. At each point of the outer axes it passes over the inner ones, the
// row, once for each stage of reductions. Vectors run along the row, or across neighbouring rows.
//
// A short row leaves a core waiting for its totals. So a group of rows goes through each pass together, and what is
// computed once for each row is computed for all of them in one vector.
#include "codegen/cpu/lanes.h"
#include "codegen/row.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

using Kind = Nest::Kind;

struct Pass : RowPass {
  /// What later passes will read from scratch memory.
  SmallVector<int> kept;
  /// What this pass reads back and does not compute.
  SmallVector<int> recalled;
  /// What it needs from earlier reductions, once for each row.
  SmallVector<int> totals;
};

class RowEmitter {
public:
  RowEmitter(LoopBuilder &builder, const Nest &nest, const LaneChoice &choice, const KernelArguments &arguments)
      : b(builder), nest(nest), arguments(arguments), outer(nest.axesInOrder(false)), inner(nest.axesInOrder(true)),
        laneAxis(choice.axis), width(choice.width), group(choice.group), twinAxis(choice.twinAxis), twins(choice.twins),
        cycles(choice.cycles) {
    for (int axis : inner)
      innerSet |= bitOf(axis);
    if (laneAxis >= 0) {
      SmallVector<int> &axes = lanesAlongRow() ? inner : outer;
      llvm::erase(axes, laneAxis);
      axes.push_back(laneAxis);
    }
    planTurning(choice);
    planPasses();
  }

  KernelNeeds run() {
    constexpr int64_t mostTasks = 256;
    SmallVector<Sweep> sweeps = sweepsOver(outer);
    int64_t steps = Partition::stepsOf(sweeps);
    tasks = Partition::into(sweeps, cycles < worthThreads ? steps : llvm::divideCeil(steps, mostTasks));
    Point top(b, nest, arguments.buffers);
    top.hoist(early);
    forTasks(b, arguments, tasks.pieces(), [&](Value task) {
      auto [point, begin, end] = tasks.piece(b, top, task);
      if (sweeps.empty())
        return emitRow(point);
      point.hoist(early);
      forSteps(b, point, sweeps[tasks.cut], begin, end, [&](Point &inside) { emitOuter(inside, tasks.whole()); });
    });
    return {tasks.pieces(), scratchBytes};
  }

private:
  bool alongRow(int node) const { return nest.nodes[node].axes & innerSet; }
  bool rounds(int node) const { return nest.nodes[node].combiner == Combiner::add && isFloat(nest.nodes[node].dtype); }
  bool lanesAlongRow() const { return laneAxis >= 0 && nest.axes[laneAxis].inner; }

  SmallVector<Sweep> sweepsOver(ArrayRef<int> axes) const {
    return llvm::map_to_vector(axes, [&](int axis) {
      int64_t step = axis == laneAxis                    ? width
                     : axis == twinAxis                  ? twins
                     : group > 1 && axis == outer.back() ? group
                                                         : 1;
      return Sweep{axis, nest.axes[axis].extent, step, axis != twinAxis};
    });
  }

  void planTurning(const LaneChoice &choice) {
    auto placed = [&](TurnedRows rows) {
      rows.offset = std::exchange(scratchBytes, scratchBytes + rows.bytes());
      return rows;
    };
    for (auto [number, node] : llvm::enumerate(nest.nodes))
      if (auto rows = choice.turned(nest, node))
        turnedLoads.insert({number, placed(*rows)});
    for (const Nest::Store &store : nest.stores)
      if (auto rows = choice.turned(nest, store))
        turnedStores.insert({&store, placed(*rows)});
  }

  void planPasses() {
    for (const RowPass &pass : passesOverRow(nest))
      passes.push_back({pass});
    for (auto [number, node] : llvm::enumerate(nest.nodes))
      if (node.kind < Kind::reduce && node.stage == 0)
        early.push_back(number);

    DenseMap<int, Pass *> computedIn;
    for (Pass &current : passes) {
      DenseSet<int> seen;
      for (SmallVector<int> pending = current.needs; !pending.empty();) {
        int node = pending.pop_back_val();
        if (!seen.insert(node).second)
          continue;
        if (!alongRow(node)) {
          if (nest.nodes[node].stage > 0)
            current.totals.push_back(node);
          continue;
        }
        Pass *first = nest.nodes[node].root ? computedIn.try_emplace(node, &current).first->second : &current;
        if (first == &current) {
          llvm::append_range(pending, nest.inputsOf(node));
        } else {
          current.recalled.push_back(node);
          keep(node, *first);
        }
      }
    }
  }

  void keep(int node, Pass &first) {
    auto stored = llvm::find_if(first.stores, [&](const Nest::Store *store) { return store->value == node; });
    if (stored != first.stores.end()) {
      storedAt[node] = *stored;
    } else if (!scratchAt.contains(node)) {
      first.kept.push_back(node);
      scratchAt[node] = reserve(node, group * rowSlots());
    }
  }

  int64_t rowSlots() const { return Partition::stepsOf(sweepsOver(inner)) * width; }

  /// A place in scratch memory for some elements of `node`.
  int64_t reserve(int node, int64_t elements) {
    return std::exchange(scratchBytes,
                         scratchBytes + llvm::alignTo(elements * abi::sizeOf(nest.nodes[node].dtype), 64));
  }

  Value scratchElement(int node, int64_t place, Value number) {
    return b.advance(b.bytesAfter(arguments.scratch, place), b.elements.memoryType(nest.nodes[node].dtype), number);
  }

  void save(int node, Value value, Value pointer, Lanes lanes) {
    b.store(b.elements.toMemory(value, nest.nodes[node].dtype), pointer, lanes);
  }

  Value restore(int node, Value pointer, Lanes lanes) {
    DType dtype = nest.nodes[node].dtype;
    return b.elements.fromMemory(b.load(pointer, b.elements.memoryType(dtype), lanes), dtype);
  }

  /// Each step along the row has a whole vector's room, so no access needs a mask.
  Value scratchFor(Point &point, int node) {
    Index slot;
    for (Sweep sweep : sweepsOver(inner))
      slot = slot * (sweep.steps() * sweep.width) + Index::of(sweep.axis);
    Value number = point.offset(slot * (lanesAlongRow() ? 1 : width));
    return scratchElement(node, scratchAt.at(node), member ? b.add(number, b.multiply(member, rowSlots())) : number);
  }

  Lanes keptLanes(const Point &point, int node) const {
    bool isVector = laneAxis >= 0 && nest.nodes[node].axes & bitOf(laneAxis);
    return isVector ? Lanes{point.lanes().width, point.lanes().width} : Lanes();
  }

  Value recall(Point &point, int node) {
    DType dtype = nest.nodes[node].dtype;
    Lanes lanes = keptLanes(point, node);
    const Nest::Store *store = storedAt.lookup(node);
    if (!store)
      return restore(node, scratchFor(point, node), lanes);
    Value loaded = turnedStores.contains(store) ? turnedStores.find(store)->second.load(b, point, arguments.scratch)
                                                : point.load(store->buffer, store->address, dtype);
    return lanes.width == point.lanes().width ? loaded : vector::ExtractOp::create(b, loaded, 0);
  }

  void emitOuter(Point &point, ArrayRef<Sweep> sweeps) {
    if (sweeps.empty())
      return emitRow(point);
    point.hoist(early);
    forSteps(b, point, sweeps[0], b.integer(0), b.integer(sweeps[0].steps()),
             [&](Point &inside) { emitOuter(inside, sweeps.drop_front()); });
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
    return sweep.wholeSteps() > 0 ? Lanes{width, width} : sweep.tail();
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
      places[node] = reserve(node, group);
      save(node, rows.vector(node), scratchElement(node, places[node], b.integer(0)), all);
    }
    for (int node : pass.reductions)
      places[node] = reserve(node, group * kept);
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
    pass.reductions.assign(twins, reduction);
    Values totals = emitPass(first, pass);
    for (auto [twin, total] : llvm::enumerate(totals)) {
      Point row = first.beside(twinAxis, twin);
      row.define(reduction, lanesAlongRow() ? acrossLanes(b, nest.nodes[reduction], {total}) : total);
      row.store(storesAfterRow(nest));
    }
  }

  void emitRow(Point &row) {
    if (twins > 1)
      return emitTwins(row);
    for (const auto &[node, rows] : turnedLoads) {
      rows.fill(b, row, arguments.scratch);
      row.redirect(node, [this, &turned = rows](Point &point) { return turned.load(b, point, arguments.scratch); });
    }
    for (const Pass &pass : passes) {
      if (group > 1) {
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
      // A window is too short for a loop to pay.
      if (twins > 1)
        return b.loop(begin, end, carried, whole, sweeps.size() == 1 && steps <= 7 ? steps : 1);
      return b.loop(begin, end, carried, whole,
                    steps <= 9 && steps * nest.nodes.size() <= (laneAxis < 0 || lanesAlongRow() ? 64 : 256) ? steps
                                                                                                            : 1);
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

  Values emitStep(Point &point, const Pass &pass, ValueRange totals) {
    Values next;
    for (auto [node, total] : llvm::zip_equal(pass.reductions, totals)) {
      if (twins > 1 && !next.empty())
        point = point.beside(twinAxis, 1);
      next.push_back(accumulate(b, nest, point, node, total));
      if (nest.nodes[node].kind == Kind::scan)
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

  LoopBuilder &b;
  const Nest &nest;
  const KernelArguments &arguments;
  SmallVector<int> outer, inner;
  AxisSet innerSet = 0;
  int laneAxis;
  int64_t width, group;
  int twinAxis;
  int64_t twins;
  /// Which row of its group is being emitted.
  Value member;
  double cycles;
  Partition tasks;

  std::vector<Pass> passes;
  /// The nodes that wait for no reduction, and so may be computed before a row begins.
  SmallVector<int> early;
  DenseMap<int, const Nest::Store *> storedAt;
  DenseMap<int, int64_t> scratchAt;
  llvm::MapVector<int, TurnedRows> turnedLoads;
  llvm::MapVector<const Nest::Store *, TurnedRows> turnedStores;
  int64_t scratchBytes = 0;
};

} // namespace

KernelNeeds emitRows(LoopBuilder &builder, const Nest &nest, const KernelArguments &arguments) {
  Nest shaped = nest;
  LaneChoice choice = chooseLanes(shaped, builder.target);
  return RowEmitter(builder, shaped, choice, arguments).run();
}

} // namespace gradc::cpu
