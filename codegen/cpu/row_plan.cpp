#include "codegen/cpu/row_plan.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc::cpu {

RowPlan::RowPlan(LoopBuilder &builder, const Nest &nest, const LaneChoice &choice, Value scratch)
    : b(builder), nest(nest), choice(choice), outer(nest.axesInOrder(false)), inner(nest.axesInOrder(true)),
      scratch(scratch) {
  for (int axis : inner)
    innerSet |= bitOf(axis);
  if (choice.axis >= 0) {
    // A few points that lie between the lanes are taken while their cache lines are here, and by the same thread.
    constexpr int64_t fewPoints = 16;
    SmallVector<int> &axes = lanesAlongRow() ? inner : outer;
    int *place = llvm::find(axes, choice.axis);
    if (lanesAlongRow() || nest.points({place + 1, axes.end()}) > fewPoints)
      std::rotate(place, place + 1, axes.end());
  }
  planTurning();
  planPasses();
  planPrefetching();
}

SmallVector<Sweep> RowPlan::sweepsOver(ArrayRef<int> axes) const {
  return llvm::map_to_vector(axes, [&](int axis) {
    int64_t step = axis == choice.axis                        ? choice.width
                   : axis == choice.twinAxis                  ? choice.twins
                   : choice.group > 1 && axis == outer.back() ? choice.group
                                                              : 1;
    return Sweep{axis, nest.axes[axis].extent, step, axis != choice.twinAxis};
  });
}

void RowPlan::planTurning() {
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

void RowPlan::planPasses() {
  for (const RowPass &pass : passesOverRow(nest))
    passes.push_back({pass});
  for (auto [number, node] : llvm::enumerate(nest.nodes))
    if (node.kind < Nest::Kind::reduce && node.stage == 0)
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

void RowPlan::planPrefetching() {
  constexpr int64_t cachedPoints = 1 << 16, longestRow = 4096;
  if (passes.size() < 2 || !lanesAlongRow() || outer.empty() || nest.points(inner) > longestRow ||
      nest.points(outer) * nest.points(inner) < cachedPoints)
    return;
  std::vector<double> cycles(passes.size());
  for (auto [number, node] : llvm::enumerate(nest.nodes))
    if (alongRow(number) && node.stage < passes.size())
      cycles[node.stage] += cyclesFor(nest, number, choice.axis, choice.width);
  // A light pass is waiting for memory already.
  constexpr double heavyPass = 16;
  if (auto heaviest = llvm::max_element(cycles); *heaviest >= heavyPass)
    prefetching = &passes[heaviest - cycles.begin()];
}

void RowPlan::keep(int node, Pass &first) {
  auto stored = llvm::find_if(first.stores, [&](const Nest::Store *store) { return store->value == node; });
  if (stored != first.stores.end()) {
    storedAt[node] = *stored;
  } else if (!scratchAt.contains(node)) {
    first.kept.push_back(node);
    scratchAt[node] = reserve(node, choice.group * rowSlots());
  }
}

int64_t RowPlan::rowSlots() const { return Partition::stepsOf(sweepsOver(inner)) * choice.width; }

int64_t RowPlan::reserve(int node, int64_t elements) {
  return std::exchange(scratchBytes, scratchBytes + llvm::alignTo(elements * abi::sizeOf(nest.nodes[node].dtype), 64));
}

Value RowPlan::scratchElement(int node, int64_t place, Value number) {
  return b.advance(b.bytesAfter(scratch, place), b.elements.memoryType(nest.nodes[node].dtype), number);
}

void RowPlan::save(int node, Value value, Value pointer, Lanes lanes) {
  b.store(b.elements.toMemory(value, nest.nodes[node].dtype), pointer, lanes);
}

Value RowPlan::restore(int node, Value pointer, Lanes lanes) {
  DType dtype = nest.nodes[node].dtype;
  return b.elements.fromMemory(b.load(pointer, b.elements.memoryType(dtype), lanes), dtype);
}

/// Each step along the row has a whole vector's room, so no access needs a mask.
Value RowPlan::scratchFor(Point &point, int node) {
  Index slot;
  for (Sweep sweep : sweepsOver(inner))
    slot = slot * (sweep.steps() * sweep.width) + Index::of(sweep.axis);
  Value number = point.offset(slot * (lanesAlongRow() ? 1 : choice.width));
  return scratchElement(node, scratchAt.at(node), member ? b.add(number, b.multiply(member, rowSlots())) : number);
}

Lanes RowPlan::keptLanes(const Point &point, int node) const {
  bool isVector = choice.axis >= 0 && nest.nodes[node].axes & bitOf(choice.axis);
  return isVector ? Lanes{point.lanes().width, point.lanes().width} : Lanes();
}

Value RowPlan::recall(Point &point, int node) {
  DType dtype = nest.nodes[node].dtype;
  Lanes lanes = keptLanes(point, node);
  const Nest::Store *store = storedAt.lookup(node);
  if (!store)
    return restore(node, scratchFor(point, node), lanes);
  Value loaded = turnedStores.contains(store) ? turnedStores.find(store)->second.load(b, point, scratch)
                                              : point.load(store->buffer, store->address, dtype);
  return lanes.width == point.lanes().width ? loaded : vector::ExtractOp::create(b, loaded, 0);
}

} // namespace gradc::cpu
