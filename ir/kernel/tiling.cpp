#include "ir/kernel/tiling.h"

using namespace mlir;

namespace gradc {

int64_t Partition::stepsOf(ArrayRef<Sweep> sweeps) {
  return llvm::product_of(llvm::map_range(sweeps, [](Sweep sweep) { return sweep.steps(); }));
}

Partition Partition::into(ArrayRef<Sweep> sweeps, int64_t most, int64_t multiple) {
  Partition partition{SmallVector<Sweep>(sweeps)};
  while (stepsOf(partition.whole()) > most)
    ++partition.cut;
  int64_t steps = partition.cutSteps(), pieces = llvm::divideCeil(steps, most / stepsOf(partition.whole()));
  partition.size = std::min<int64_t>(steps, llvm::alignTo(llvm::divideCeil(steps, pieces), multiple));
  return partition;
}

Partition Partition::of(ArrayRef<Sweep> sweeps, Dims sizes) {
  return {SmallVector<Sweep>(sweeps), sweeps.size() - sizes.size(), sizes.empty() ? 1 : sizes.front()};
}

Shape Partition::sizes() const {
  Shape all(sweeps.empty() ? 0 : 1, size);
  for (Sweep sweep : whole())
    all.push_back(sweep.steps());
  return all;
}

GemmTiling::GemmTiling(const Nest &nest) : dtype(nest.nodes[nest.contraction].dtype) {
  int vectorAxis = nest.vectorAxis();
  bool bIsRhs = nest.axes[vectorAxis].role == LabelRole::rhs;
  a = nest.loadOf(!bIsRhs);
  b = nest.loadOf(bIsRhs);
  panels = {vectorAxis, nest.axes[vectorAxis].extent};
  for (LabelRole role : {LabelRole::batch, nest.axes[vectorAxis].role})
    llvm::append_range(others, nest.axesInOrder(role, b));
  llvm::erase(others, vectorAxis);
  for (int axis : others)
    otherExtents.push_back(nest.axes[axis].extent);
  auto sweepOf = [&](int axis) { return Sweep{axis, nest.axes[axis].extent}; };
  tiles.sweeps = llvm::map_to_vector(nest.axesInOrder(bIsRhs ? LabelRole::lhs : LabelRole::rhs, a), sweepOf);
  blocks.sweeps = llvm::map_to_vector(nest.axesInOrder(LabelRole::summed, b), sweepOf);
}

GemmTiling::GemmTiling(const Nest &nest, GemmScheduleAttr schedule) : GemmTiling(nest) {
  lanes = schedule.getLanes();
  panels.width = schedule.getPanel();
  packing = schedule.getPacking();
  pairs = schedule.getDot() == Dot::bf16;
  blocks.sweeps.back().width = pairs ? 2 : 1;
  tiles = Partition::of(tiles.sweeps, schedule.getTile());
  blocks = Partition::of(blocks.sweeps, schedule.getBlock());
  groups = schedule.getGroups();
  chunksPerGroup = schedule.getChunks();
  groupPlace = schedule.getGroupPlace();
  parallel = schedule.getTasks() > 1;
  tasksPerChunk = parallel ? schedule.getTasks() / product(columns()) / chunks() : 1;
  streamsWeights = schedule.getPrefetchWeights();
  prefetchesEpilogue = schedule.getPrefetchEpilogue();
  epilogueInRegisters = schedule.getEpilogueInRegisters();
}

GemmScheduleAttr GemmTiling::attribute(MLIRContext *context) const {
  return GemmScheduleAttr::get(context, tiles.sizes(), panels.width, blocks.sizes(), lanes, packing,
                               pairs ? Dot::bf16 : Dot::fma, tasks(), groups, chunksPerGroup, groupPlace,
                               streamsWeights, prefetchesEpilogue, epilogueInRegisters);
}

Shape GemmTiling::columns() const {
  Shape all = otherExtents;
  all.push_back(panels.steps());
  return all;
}

LoopTiling::LoopTiling(Nest &nest, LoopScheduleAttr schedule)
    : outer(schedule.getOuter()), inner(schedule.getInner()), axis(schedule.getVectorAxis()),
      width(schedule.getWidth()), longestTransposed(schedule.getTransposesUpTo()), group(schedule.getGroup()),
      jamAxis(schedule.getJamAxis()), jam(schedule.getJam()), unrolled(schedule.getUnrolled()),
      prefetchPass(schedule.getPrefetchPass()), interchanged(schedule.getInterchanged()) {
  if (!inner.empty() && !nest.axes[inner.front()].inner)
    nest.makeInner(inner.front());
  tasks = Partition::of(sweepsOver(nest, outer), schedule.getTask());
}

LoopScheduleAttr LoopTiling::attribute(MLIRContext *context) const {
  return LoopScheduleAttr::get(context, Shape(ArrayRef(outer)), Shape(ArrayRef(inner)), axis, width, tasks.sizes(),
                               tasks.pieces(), group, jamAxis, jam, unrolled, prefetchPass, longestTransposed,
                               interchanged);
}

SmallVector<Sweep> LoopTiling::sweepsOver(const Nest &nest, ArrayRef<int> axes) const {
  return llvm::map_to_vector(axes, [&](int each) {
    int64_t step = each == axis ? width : each == jamAxis ? jam : group > 1 && each == outer.back() ? group : 1;
    return Sweep{each, nest.axes[each].extent, step, each != jamAxis};
  });
}

std::optional<TransposedFibers> LoopTiling::transposed(const Nest &nest, int buffer, DType dtype,
                                                       const Index &address) const {
  if (longestTransposed == 0)
    return std::nullopt;
  Index within;
  for (int each : nest.axesWhere([](const Nest::Axis &one) { return one.inner; })) {
    std::optional<int64_t> stride = nest.stride(address, each);
    if (!stride || *stride < 0)
      return std::nullopt;
    within = within + Index::of(each) * *stride;
  }
  int64_t length = 1;
  for (auto [each, stride] : within.terms())
    length += (nest.axes[each].extent - 1) * stride;
  if (length == 1 || length > longestTransposed || std::abs(nest.stride(address, axis).value_or(0)) <= 1 ||
      !nest.pickersOf(address).empty())
    return std::nullopt;
  return TransposedFibers{buffer, dtype, address - within, within, length, width};
}

std::optional<TransposedFibers> LoopTiling::transposed(const Nest &nest, const Nest::Node &load) const {
  if (load.kind != Nest::Kind::load || !load.operands.empty())
    return std::nullopt;
  auto fibers = transposed(nest, load.buffer, load.dtype, load.index);
  return fibers && fibers->length <= 2 * nest.innerPoints() ? fibers : std::nullopt;
}

std::optional<TransposedFibers> LoopTiling::transposed(const Nest &nest, const Nest::Store &store) const {
  auto fibers = transposed(nest, store.buffer, nest.nodes[store.value].dtype, store.address);
  return fibers && fibers->length == nest.innerPoints() && store.combiner == Combiner::replace ? fibers : std::nullopt;
}

} // namespace gradc
