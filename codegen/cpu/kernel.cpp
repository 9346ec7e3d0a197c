#include "codegen/cpu/kernel.h"

using namespace mlir;

namespace gradc::cpu {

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
    b.when(b.equals(end, sweep.steps()), [&] { run(b.integer(sweep.wholeSteps()), tailOf(sweep)); });
}

Piece pieceOf(LoopBuilder &b, const Partition &partition, const Point &point, Value number) {
  const auto &[sweeps, cut, size] = partition;
  int64_t steps = partition.cutSteps();
  Shape sizes;
  SmallVector<int> axes;
  for (Sweep sweep : ArrayRef(sweeps).take_front(cut)) {
    sizes.push_back(sweep.steps());
    axes.push_back(sweep.axis);
  }
  sizes.push_back(partition.cutPieces());
  Values coordinates = b.delinearize(number, sizes);
  for (auto [coordinate, sweep] : llvm::zip(coordinates, ArrayRef(sweeps).take_front(cut)))
    coordinate = b.multiply(coordinate, sweep.width);
  Value begin = b.multiply(coordinates.back(), size), end = b.add(begin, size);
  return {point.at(axes, coordinates), begin, steps % size == 0 ? end : b.min(end, steps)};
}

} // namespace gradc::cpu
