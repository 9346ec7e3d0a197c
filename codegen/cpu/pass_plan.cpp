#include "codegen/cpu/pass_plan.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc::cpu {

PassPlan::PassPlan(LoopBuilder &builder, const Nest &nest, const LoopTiling &tiling, Value scratch)
    : b(builder), nest(nest), t(tiling), scratch(scratch), innerSet(nest.innerAxes()) {
  planTransposes();
  planPasses();
}

void PassPlan::planTransposes() {
  auto placed = [&](const TransposedFibers &fibers) {
    return TransposedBuffer(fibers, std::exchange(scratchBytes, scratchBytes + fibers.bytes()));
  };
  for (auto [number, node] : llvm::enumerate(nest.nodes))
    if (auto fibers = t.transposed(nest, node))
      transposedLoads.insert({number, placed(*fibers)});
  for (const Nest::Store &store : nest.stores)
    if (auto fibers = t.transposed(nest, store))
      transposedStores.insert({&store, placed(*fibers)});
}

void PassPlan::planPasses() {
  for (const FiberPass &pass : passesOverFiber(nest))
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
      if (!alongFiber(node)) {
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

void PassPlan::keep(int node, Pass &first) {
  auto stored = llvm::find_if(first.stores, [&](const Nest::Store *store) { return store->value == node; });
  if (stored != first.stores.end()) {
    storedAt[node] = *stored;
  } else if (!scratchAt.contains(node)) {
    first.kept.push_back(node);
    scratchAt[node] = reserve(node, t.group * fiberSlots());
  }
}

int64_t PassPlan::fiberSlots() const { return Partition::stepsOf(innerSweeps()) * t.width; }

int64_t PassPlan::reserve(int node, int64_t elements) {
  return std::exchange(scratchBytes, scratchBytes + llvm::alignTo(elements * abi::sizeOf(nest.nodes[node].dtype), 64));
}

Value PassPlan::scratchElement(int node, int64_t place, Value number) {
  return b.advance(b.bytesAfter(scratch, place), b.elements.memoryType(nest.nodes[node].dtype), number);
}

void PassPlan::save(int node, Value value, Value pointer, Lanes lanes) {
  b.store(b.elements.toMemory(value, nest.nodes[node].dtype), pointer, lanes);
}

Value PassPlan::restore(int node, Value pointer, Lanes lanes) {
  DType dtype = nest.nodes[node].dtype;
  return b.elements.fromMemory(b.load(pointer, b.elements.memoryType(dtype), lanes), dtype);
}

/// Each step along the fiber has a whole vector's room, so no access needs a mask.
Value PassPlan::scratchFor(Point &point, int node) {
  Index slot;
  for (Sweep sweep : innerSweeps())
    slot = slot * (sweep.steps() * sweep.width) + Index::of(sweep.axis);
  Value number = point.offset(slot * (lanesAlongFiber() ? 1 : t.width));
  return scratchElement(node, scratchAt.at(node), member ? b.add(number, b.multiply(member, fiberSlots())) : number);
}

Lanes PassPlan::keptLanes(const Point &point, int node) const {
  bool isVector = t.axis >= 0 && nest.nodes[node].axes & bitOf(t.axis);
  return isVector ? Lanes{point.lanes().width, point.lanes().width} : Lanes();
}

Value PassPlan::recall(Point &point, int node) {
  DType dtype = nest.nodes[node].dtype;
  Lanes lanes = keptLanes(point, node);
  const Nest::Store *store = storedAt.lookup(node);
  if (!store)
    return restore(node, scratchFor(point, node), lanes);
  Value loaded = transposedStores.contains(store) ? transposedStores.find(store)->second.load(b, point, scratch)
                                                  : point.load(store->buffer, store->address, dtype);
  return lanes.width == point.lanes().width ? loaded : vector::ExtractOp::create(b, loaded, 0);
}

} // namespace gradc::cpu
