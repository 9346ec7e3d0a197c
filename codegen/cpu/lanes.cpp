#include "codegen/cpu/lanes.h"

#include "codegen/cpu/turning.h"

using namespace mlir;

namespace gradc::cpu {

using Kind = Nest::Kind;

bool LaneChoice::turns(const Nest &nest, const Nest::Node &node) const {
  return turnedRow >= 0 && node.kind == Kind::load && node.operands.empty() &&
         wantsTurning(nest, node.index, axis, turnedRow);
}

bool LaneChoice::turns(const Nest &nest, const Nest::Store &store) const {
  return turnedRow >= 0 && store.combiner == Combiner::replace && wantsTurning(nest, store.address, axis, turnedRow);
}

/// How many lanes along `axis` fill a register.
static int64_t nativeLanes(const Nest &nest, int axis, const Target &target) {
  int64_t narrowest = 8;
  for (const Nest::Node &node : nest.nodes)
    if (node.axes & bitOf(axis) && node.dtype != DType::boolean)
      narrowest = std::min(narrowest, std::max<int64_t>(abi::sizeOf(node.dtype), 4));
  return target.vectorBytes / narrowest;
}

static double cyclesOf(const Nest &nest, const LaneChoice &choice) {
  // Adding up a vector's lanes is a long chain, and so is the scalar work that waits for it.
  constexpr double acrossLanesCycles = 16;
  int axis = choice.axis;
  SmallVector<int> inner = nest.axesInOrder(true);
  double share =
      axis < 0 ? 1 : 1.0 * Sweep{axis, nest.axes[axis].extent, choice.width}.steps() / nest.axes[axis].extent;
  bool inRow = axis >= 0 && nest.axes[axis].inner;
  double rows = nest.points(nest.axesInOrder(false));
  double perRow = inRow ? rows : rows * share, perPoint = rows * nest.points(inner) * share, total = perPoint;
  double turned = choice.turnedRow < 0 ? 0 : turningCycles(nest, choice.turnedRow, choice.width);
  for (auto [number, node] : llvm::enumerate(nest.nodes)) {
    bool alongRow = llvm::any_of(inner, [&](int other) { return node.axes & bitOf(other); });
    double times = alongRow || node.kind == Kind::reduce ? perPoint : node.axes ? perRow : 1;
    total += times * (choice.turns(nest, node) ? turned : cyclesFor(nest, number, axis, choice.width));
    total += inRow && node.kind == Kind::reduce ? acrossLanesCycles * rows : 0;
  }
  for (const Nest::Store &store : nest.stores)
    total += (store.inner ? perPoint : perRow) *
             (choice.turns(nest, store) ? turned : cyclesFor(nest, store.address, axis, choice.width));
  return total;
}

static LaneChoice cheapestChoice(const Nest &nest, const Target &target) {
  SmallVector<int> outer = nest.axesInOrder(false), inner = nest.axesInOrder(true);
  std::vector<LaneChoice> choices(1);
  for (int axis : llvm::reverse(outer))
    choices.push_back({axis, nativeLanes(nest, axis, target)});
  for (int axis : llvm::reverse(ArrayRef(inner).take_front(nest.sequential ? 0 : inner.size())))
    choices.push_back({axis, nativeLanes(nest, axis, target)});
  for (int axis : llvm::reverse(ArrayRef(outer).take_front(inner.size() == 1 ? outer.size() : 0)))
    choices.push_back({axis, nativeLanes(nest, axis, target), inner[0]});
  for (LaneChoice &choice : choices)
    choice.cycles = cyclesOf(nest, choice);
  return std::ranges::min(choices, {}, &LaneChoice::cycles);
}

LaneChoice chooseLanes(Nest &nest, const Target &target) {
  LaneChoice best = cheapestChoice(nest, target);
  if (nest.axesInOrder(true).empty() && best.axis >= 0) {
    const Nest plain = nest;
    for (int axis : plain.axesInOrder(false)) {
      Nest withRow = plain;
      withRow.axes[axis].inner = true;
      for (Nest::Store &store : withRow.stores)
        store.inner = true;
      if (LaneChoice choice = cheapestChoice(withRow, target);
          choice.turnedRow >= 0 && choice.cycles < 0.75 * best.cycles) {
        best = choice;
        nest = std::move(withRow);
      }
    }
  }
  if (best.axis < 0 || best.turnedRow >= 0)
    return best;

  // Several registers at a time hide latency, until they no longer fit.
  SmallVector<int> outer = nest.axesInOrder(false), inner = nest.axesInOrder(true);
  int64_t native = best.width, extent = nest.axes[best.axis].extent, room = target.vectorRegisters;
  double perStep = best.cycles * native / nest.points(outer) / nest.points(inner);
  best.width *= perStep > 4 * room ? 1 : inner.empty() || perStep > room ? 2 : 4;
  bool sharesRows = best.cycles >= worthThreads && outer == ArrayRef(best.axis);
  // A row that nearly fills a wider vector takes one masked step, and not two.
  while (best.width > native && best.width >= (sharesRows ? extent : 2 * extent))
    best.width /= 2;
  return best;
}

} // namespace gradc::cpu
