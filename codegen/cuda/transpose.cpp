// An elementwise kernel that writes along one axis and reads along another. Each block turns square tiles in shared
// memory, so that both its loads and its stores are coalesced.
#include "codegen/cuda/schedule.h"

using namespace mlir;

namespace gradc::cuda {
namespace {

constexpr int64_t side = warpThreads;
/// Odd, so that a column falls in different banks.
constexpr int64_t pitch = side + 1;
constexpr int64_t tileBytes = side * pitch * sizeof(int64_t);
constexpr size_t mostTiles = 4;

class Transpose : public Schedule {
public:
  Transpose(const Task &task, int written, int read, ArrayRef<int> loads)
      : Schedule(task), written(written), read(read), loads(loads), others{nest.axesInOrder(false)} {
    llvm::erase_if(others.axes, [&](int axis) { return axis == written || axis == read; });
    blocks = stepsOf(others) * tilesAlong(read) * tilesAlong(written);
    sharedBytes = loads.size() * tileBytes;
    cycles = 1200 + 16.0 * nest.nodes.size();
  }

  void emit(const ThreadBlock &block) override {
    Values place = b.delinearize(block.number, {stepsOf(others), tilesAlong(read), tilesAlong(written)});
    Point corner = at(block.top, others, place[0]);
    auto forElements = [&](bool turned, function_ref<void(Point &, Value slot, Value exists)> body) {
      for (int64_t row = 0; row < side; row += blockThreads / side) {
        Value across = b.remainder(block.thread, side), down = b.add(b.divide(block.thread, side), row);
        Value inRead = turned ? down : across, inWritten = turned ? across : down, exists = b.always();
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
  SmallVector<int> loads;
  Run others;
};

} // namespace

std::unique_ptr<Schedule> scheduleTranspose(const Task &task) {
  const Nest &nest = task.nest;
  if (nest.sequential || !nest.axesInOrder(true).empty() || nest.stores.empty())
    return nullptr;
  auto fastest = [&](const Index &address) {
    for (int axis : nest.axesWhere([](const Nest::Axis &axis) { return axis.extent >= side / 2; }))
      if (nest.stride(address, axis) == 1)
        return axis;
    return -1;
  };
  int written = fastest(nest.stores[0].address), read = -1;
  SmallVector<int> loads;
  for (auto [number, node] : llvm::enumerate(nest.nodes)) {
    int axis = written >= 0 && node.kind == Nest::Kind::load && node.axes & bitOf(written) ? fastest(node.index) : -1;
    if (axis >= 0 && axis != written && (read < 0 || axis == read) && loads.size() < mostTiles) {
      read = axis;
      loads.push_back(number);
    }
  }
  return loads.empty() ? nullptr : std::make_unique<Transpose>(task, written, read, loads);
}

} // namespace gradc::cuda
