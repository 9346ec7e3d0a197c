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

/// For a kernel that only adds up products, as a depthwise convolution and a product with a vector do.
static void chooseTwins(const Nest &nest, LaneChoice &choice, const Target &target) {
  SmallVector<int> outer = nest.axesInOrder(false), inner = nest.axesInOrder(true);
  llvm::erase(outer, choice.axis);
  auto reductions =
      llvm::filter_to_vector(nest.nodes, [](const Nest::Node &node) { return node.kind == Kind::reduce; });
  if (outer.empty() || reductions.size() != 1 || !isa_and_present<MulOp>(nest.nodes[reductions[0].operands[0]].op) ||
      choice.group > 1 || nest.sequential || llvm::any_of(nest.stores, [](auto &store) { return store.inner; }))
    return;
  auto shared = [&](const Nest::Node &node) {
    return node.kind == Kind::load && !(node.axes & bitOf(outer.back())) &&
           llvm::any_of(inner, [&](int axis) { return node.axes & bitOf(axis); });
  };
  for (int64_t twins = target.vectorRegisters / 4; twins > 2 && choice.twins == 1 && llvm::any_of(nest.nodes, shared);
       --twins)
    if (nest.axes[outer.back()].extent % twins == 0)
      std::tie(choice.twinAxis, choice.twins) = std::pair(outer.back(), twins);
}

LaneChoice chooseLanes(Nest &nest, const Target &target) {
  LaneChoice best = cheapestChoice(nest, target);
  if (nest.axesInOrder(true).empty()) {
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

  chooseTwins(nest, best, target);
  // Several registers at a time hide latency, until they no longer fit.
  SmallVector<int> outer = nest.axesInOrder(false), inner = nest.axesInOrder(true);
  int64_t native = best.width, extent = nest.axes[best.axis].extent, room = target.vectorRegisters;
  double perStep = best.cycles * native / nest.points(outer) / nest.points(inner);
  best.width *= perStep > 4 * room ? 1 : perStep > room ? 2 : 4;
  while (best.width > native && best.width / native * best.twins > room / 2)
    best.width /= 2;
  bool sharesRows = best.cycles >= worthThreads && outer == ArrayRef(best.axis);
  // A row that nearly fills a wider vector takes one masked step, and not two.
  while (best.width > native && best.width >= (sharesRows ? extent : 2 * extent))
    best.width /= 2;
  return best;
}

} // namespace gradc::cpu
