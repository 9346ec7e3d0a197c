#include "codegen/cpu/lanes.h"

using namespace mlir;

namespace gradc::cpu {

using Kind = Nest::Kind;

/// How many lanes along `axis` fill a register.
static int64_t nativeLanes(const Nest &nest, int axis, const Target &target) {
  int64_t narrowest = 8;
  for (const Nest::Node &node : nest.nodes)
    if (node.axes & bitOf(axis) && node.dtype != DType::boolean)
      narrowest = std::min(narrowest, std::max<int64_t>(abi::sizeOf(node.dtype), 4));
  return target.vectorBytes / narrowest;
}

/// How many rows go through each pass together, with lanes along them. They must stay in the first-level cache.
static int64_t groupOfRows(const Nest &nest, const Target &target) {
  SmallVector<int> outer = nest.axesInOrder(false);
  if (outer.empty())
    return 1;
  constexpr int64_t groupElements = 2048, fewestGroups = 4;
  int64_t length = nest.points(nest.axesInOrder(true)), rows = nest.points(outer);
  int64_t most = std::min({groupElements / length, nest.axes[outer.back()].extent, target.vectorBytes / 4,
                           rows * length <= groupElements ? rows : rows / fewestGroups});
  return llvm::bit_floor<uint64_t>(std::max<int64_t>(most, 1));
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
  double perRow = inRow ? rows / choice.group : rows * share, perPoint = rows * nest.points(inner) * share,
         total = perPoint;
  for (auto [number, node] : llvm::enumerate(nest.nodes)) {
    bool alongRow = llvm::any_of(inner, [&](int other) { return node.axes & bitOf(other); });
    double times = alongRow || node.kind == Kind::reduce ? perPoint : node.axes ? perRow : 1;
    auto turned = choice.turned(nest, node);
    total += times * (turned ? turned->cycles(nest) : cyclesFor(nest, number, axis, choice.width));
    total += inRow && node.kind == Kind::reduce ? acrossLanesCycles * perRow + 3 * rows : 0;
  }
  for (const Nest::Store &store : nest.stores) {
    auto turned = choice.turned(nest, store);
    total += (store.inner ? perPoint : perRow) *
             (turned ? turned->cycles(nest) : cyclesFor(nest, store.address, axis, choice.width));
  }
  return total;
}

static LaneChoice cheapestChoice(const Nest &nest, const Target &target) {
  SmallVector<int> outer = nest.axesInOrder(false), inner = nest.axesInOrder(true);
  std::vector<LaneChoice> choices(1);
  for (int axis : llvm::reverse(outer))
    choices.push_back({axis, nativeLanes(nest, axis, target)});
  for (int axis : llvm::reverse(ArrayRef(inner).take_front(nest.sequential ? 0 : inner.size())))
    choices.push_back({.axis = axis, .width = nativeLanes(nest, axis, target), .group = groupOfRows(nest, target)});
  for (int axis : llvm::reverse(ArrayRef(outer).take_front(inner.empty() ? 0 : outer.size())))
    choices.push_back({axis, nativeLanes(nest, axis, target), /*turns=*/true});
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
      if (LaneChoice choice = cheapestChoice(withRow, target); choice.turns && choice.cycles < 0.75 * best.cycles) {
        best = choice;
        nest = std::move(withRow);
      }
    }
  }
  if (best.axis < 0 || best.turns)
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
