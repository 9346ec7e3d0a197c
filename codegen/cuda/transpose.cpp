// An elementwise kernel that writes along one axis and reads along another. Each block transposes square tiles in
// shared memory, so that both its loads and its stores are coalesced.
#include "codegen/cuda/emitter.h"

using namespace mlir;

namespace gradc::cuda {
namespace {

constexpr int64_t side = warpThreads;
/// Odd, so that a column falls in different banks.
constexpr int64_t pitch = side + 1;
constexpr int64_t tileBytes = side * pitch * sizeof(int64_t);

class Transpose : public Emitter {
public:
  Transpose(LoopBuilder &builder, const Nest &nest, GpuTransposeScheduleAttr schedule)
      : Emitter(builder, nest), written(schedule.getWritten()), read(schedule.getRead()), loads(schedule.getLoads()),
        others{nest.axesInOrder(false)} {
    llvm::erase_if(others.axes, [&](int axis) { return axis == written || axis == read; });
    sharedBytes = loads.size() * tileBytes;
  }

  void emit(const ThreadBlock &block) override {
    Values place = b.delinearize(block.number, {stepsOf(others), tilesAlong(read), tilesAlong(written)});
    Point corner = at(block.top, others, place[0]);
    auto forElements = [&](bool transposed, function_ref<void(Point &, Value slot, Value exists)> body) {
      for (int64_t row = 0; row < side; row += blockThreads / side) {
        Value across = b.remainder(block.thread, side), down = b.add(b.divide(block.thread, side), row);
        Value inRead = transposed ? down : across, inWritten = transposed ? across : down, exists = b.always();
        Point point = corner;
        for (auto [axis, tile, within] : {std::tuple(read, place[1], inRead), {written, place[2], inWritten}}) {
          Value position = b.add(b.multiply(tile, side), within);
          exists = both(exists, inRange(position, nest.axes[axis].extent, tilesAlong(axis) * side));
          point = point.at(axis, clamp(position, nest.axes[axis].extent, tilesAlong(axis) * side));
        }
        body(point, b.add(b.multiply(inWritten, pitch), inRead), exists);
      }
    };
    auto tile = [&](size_t number) { return b.bytesAfter(block.shared, number * tileBytes); };

    forElements(false, [&](Point &point, Value slot, Value) {
      for (auto [number, load] : llvm::enumerate(loads))
        storeShared(b.elements.toMemory(point.value(load), nest.nodes[load].dtype), tile(number), slot);
    });
    barrier(b);
    forElements(true, [&](Point &point, Value slot, Value exists) {
      for (auto [number, load] : llvm::enumerate(loads)) {
        DType dtype = nest.nodes[load].dtype;
        point.define(load, b.elements.fromMemory(loadShared(tile(number), b.elements.memoryType(dtype), slot), dtype));
      }
      b.when(exists, [&] { point.store(llvm::to_vector(llvm::make_pointer_range(nest.stores))); });
    });
  }

private:
  int64_t tilesAlong(int axis) const { return llvm::divideCeil(nest.axes[axis].extent, side); }

  int written, read;
  Dims loads;
  Run others;
};

} // namespace

std::unique_ptr<Emitter> emitterFor(LoopBuilder &builder, const Nest &nest, GpuTransposeScheduleAttr schedule) {
  return std::make_unique<Transpose>(builder, nest, schedule);
}

} // namespace gradc::cuda
