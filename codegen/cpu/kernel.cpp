#include "codegen/cpu/kernel.h"

using namespace mlir;

namespace gradc::cpu {

double cyclesFor(const Nest &nest, const Index &address, int axis, int64_t lanes) {
  std::optional<int64_t> stride = axis < 0 ? 0 : nest.stride(address, axis);
  if (stride && std::abs(*stride) <= 4)
    return *stride == 0 ? 0.5 : 1.5 * std::abs(*stride);
  int64_t extent = nest.axes[axis].extent;
  return 4 + 2.5 * extent / llvm::divideCeil(extent, lanes);
}

double cyclesFor(const Nest &nest, int number, int axis, int64_t lanes) {
  const Nest::Node &node = nest.nodes[number];
  if (node.kind == Nest::Kind::load)
    return cyclesFor(nest, node.index, axis, lanes);
  if (node.kind == Nest::Kind::constant)
    return 0;
  return node.op && node.op->hasTrait<Costly>() ? 8 : 0.5;
}

std::vector<Nest::Stream> prefetchable(const Nest &nest, int axis) {
  std::vector<Nest::Stream> found;
  for (const Nest::Stream &stream : nest.streams())
    if (nest.stride(stream.address, axis) == 1 && nest.pickersOf(stream.address).empty())
      found.push_back(stream);
  return found;
}

void forTasks(LoopBuilder &b, const KernelArguments &arguments, int64_t tasks, function_ref<void(Value)> body) {
  if (tasks == 1)
    body(b.integer(0));
  else
    b.loop(arguments.begin, arguments.end, body);
}

void forSteps(LoopBuilder &b, const Point &point, Sweep sweep, Value begin, Value end,
              function_ref<void(Point &)> body) {
  auto run = [&](Value step, Lanes lanes) {
    Point inside = point.along(sweep.axis, b.multiply(step, sweep.width), sweep.inLanes ? lanes : Lanes());
    body(inside);
  };
  bool hasTail = sweep.wholeSteps() < sweep.steps();
  if (sweep.wholeSteps() > 0)
    b.loop(begin, hasTail ? b.min(end, sweep.wholeSteps()) : end,
           [&](Value step) { run(step, {sweep.width, sweep.width}); });
  if (hasTail)
    b.when(b.equals(end, sweep.steps()), [&] { run(b.integer(sweep.wholeSteps()), sweep.tail()); });
}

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

Partition::Piece Partition::piece(LoopBuilder &b, const Point &point, Value number) const {
  Shape sizes;
  SmallVector<int> axes;
  for (Sweep sweep : ArrayRef(sweeps).take_front(cut)) {
    sizes.push_back(sweep.steps());
    axes.push_back(sweep.axis);
  }
  sizes.push_back(cutPieces());
  Values coordinates = b.delinearize(number, sizes);
  for (auto [coordinate, sweep] : llvm::zip(coordinates, ArrayRef(sweeps).take_front(cut)))
    coordinate = b.multiply(coordinate, sweep.width);
  Value begin = b.multiply(coordinates.back(), size), end = b.add(begin, size);
  return {point.at(axes, coordinates), begin, cutSteps() % size == 0 ? end : b.min(end, cutSteps())};
}

} // namespace gradc::cpu
