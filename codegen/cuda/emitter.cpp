#include "codegen/cuda/emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace gradc::cuda {

void barrier(LoopBuilder &b) { NVVM::Barrier0Op::create(b); }

Point Emitter::at(const Point &point, const Run &run, Value step) {
  if (run.axes.empty())
    return point;
  Shape sizes(llvm::map_range(run.axes, [&](int axis) { return nest.axes[axis].extent; }));
  sizes.back() /= run.width;
  Values positions = b.delinearize(step, sizes);
  return point.at(ArrayRef(run.axes).drop_back(), positions)
      .along(run.axes.back(), b.multiply(positions.back(), run.width), {run.width, run.width});
}

Value Emitter::inRange(Value step, int64_t steps, int64_t limit) {
  return limit <= steps ? b.always() : b.below(step, steps);
}

Value Emitter::both(Value first, Value second) { return b.createOrFold<arith::AndIOp>(first, second); }

Value Emitter::loadShared(Value array, Type element, Value offset, int64_t width) {
  int bytes = std::min(element.getIntOrFloatBitWidth() / 8 * width, accessBytes);
  return b.load(b.advance(array, element, offset), element, {width, width}, {}, bytes);
}

void Emitter::storeShared(Value value, Value array, Value offset) {
  auto vector = dyn_cast<VectorType>(value.getType());
  int64_t width = vector ? vector.getNumElements() : 1;
  Type element = getElementTypeOrSelf(value);
  int bytes = std::min(element.getIntOrFloatBitWidth() / 8 * width, accessBytes);
  b.store(value, b.advance(array, element, offset), {width, width}, bytes);
}

} // namespace gradc::cuda
