#include "codegen/cuda/gemm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc::cuda {

Gemm::Gemm(LoopBuilder &builder, const Nest &nest, GpuGemmScheduleAttr schedule)
    : Emitter(builder, nest), depth(schedule.getDepth()) {
  const Nest::Node &contraction = nest.nodes[nest.contraction];
  dtype = contraction.dtype;
  sumType = b.elements.registerType(dtype);
  int laneAxis = nest.vectorAxis();
  for (auto [operand, role] : {std::pair(0, LabelRole::lhs), {1, LabelRole::rhs}}) {
    int value = contraction.operands[operand], load = nest.loadOf(operand);
    sides[role == nest.axes[laneAxis].role ? columns : rows] = {value, load, nest.axesInOrder(role, load)};
  }
  sides[rows].size = schedule.getRows();
  sides[columns].size = schedule.getColumns();
  llvm::erase(sides[columns].axes, laneAxis);
  sides[columns].axes.push_back(laneAxis);
  batch.axes = nest.axesInOrder(LabelRole::batch, sides[rows].load);
  summed = nest.axesInOrder(LabelRole::summed, sides[rows].load);
  if (nest.stride(nest.nodes[sides[rows].load].index, summed.back()) != 1)
    summed = nest.axesInOrder(LabelRole::summed, sides[columns].load);
}

void Gemm::reserveShared() {
  int64_t tileBytes = sides[rows].size * tilePitch() * sumType.getIntOrFloatBitWidth() / 8;
  sharedBytes = std::max(2 * (slabBytes(sides[rows]) + slabBytes(sides[columns])), tileBytes);
}

int64_t Gemm::slabBytes(const Side &side) const {
  int64_t elements = std::max(side.size * freeStride(side), depth * sumStride(side));
  return llvm::alignTo(elements * slabType.getIntOrFloatBitWidth() / 8, accessBytes);
}

Gemm::Fetch Gemm::fetchOf(const Side &side) const {
  auto consecutive = [&](ArrayRef<int> axes) {
    return !axes.empty() && nest.stride(nest.nodes[side.load].index, axes.back()) == 1;
  };
  Fetch fetch{consecutive(summed) || !consecutive(side.axes), {side.axes}, {summed}};
  Run &fast = fetch.alongSum ? fetch.sum : fetch.free;
  int64_t most = std::min(accessBytes / std::max<int64_t>(abi::sizeOf(nest.nodes[side.load].dtype), 2),
                          side.size * depth / blockThreads);
  if (consecutive(fast.axes))
    fast.width = std::gcd(most, nest.axes[fast.axes.back()].extent);
  return fetch;
}

void Gemm::forPieces(const Side &side, Value thread, function_ref<void(Value, Value)> body) {
  Fetch how = fetchOf(side);
  int64_t frees = side.size / how.free.width, sums = depth / how.sum.width;
  int64_t across = how.alongSum ? sums : frees;
  for (int64_t first = 0; first < frees * sums; first += blockThreads) {
    Value fast = b.remainder(thread, across), slow = b.add(b.divide(thread, across), first / across);
    body(how.alongSum ? slow : fast, how.alongSum ? fast : slow);
  }
}

Values Gemm::fetch(const Side &side, const Point &point, Value thread, Value tile, Value slab) {
  Fetch how = fetchOf(side);
  int64_t frees = side.size / how.free.width, sums = depth / how.sum.width;
  int64_t sumLimit = llvm::alignTo(stepsOf(how.sum), sums);
  Values pieces;
  forPieces(side, thread, [&](Value free, Value sum) {
    // Past the free axes' end any value will do, as nothing stores its sum. Past the sum's end it must be zero.
    free = clamp(b.add(b.multiply(tile, frees), free), stepsOf(how.free), tilesOf(side) * frees);
    sum = b.add(b.multiply(slab, sums), sum);
    Value piece = at(at(point, how.free, free), how.sum, clamp(sum, stepsOf(how.sum), sumLimit)).vector(side.value);
    pieces.push_back(
        b.createOrFold<arith::SelectOp>(inRange(sum, stepsOf(how.sum), sumLimit), piece, b.zeros(piece.getType())));
  });
  return pieces;
}

void Gemm::stage(const Side &side, Value thread, ValueRange pieces, Value slab) {
  Fetch how = fetchOf(side);
  int64_t width = how.free.width * how.sum.width, stride = how.alongSum ? sumStride(side) : freeStride(side);
  auto next = pieces.begin();
  forPieces(side, thread, [&](Value free, Value sum) {
    Value piece = toSlab(*next++);
    Value offset =
        b.add(b.multiply(free, how.free.width * freeStride(side)), b.multiply(sum, how.sum.width * sumStride(side)));
    if (width == 1 || stride == 1)
      return storeShared(piece, slab, offset);
    for (int64_t lane : llvm::seq(width))
      storeShared(vector::ExtractOp::create(b, piece, lane), slab, b.add(offset, lane * stride));
  });
}

void Gemm::emit(const ThreadBlock &block) {
  Values place = b.delinearize(block.number, {stepsOf(batch), tilesOf(sides[rows]), tilesOf(sides[columns])});
  Point point = at(block.top, batch, place[0]);
  int64_t slabs = llvm::divideCeil(nest.points(summed), depth);
  auto slabsOf = [&](Value number) {
    Value offset = b.multiply(b.remainder(number, 2), slabBytes(sides[rows]) + slabBytes(sides[columns]));
    Value first = b.advance(block.shared, b.getI8Type(), offset);
    return std::array{first, b.bytesAfter(first, slabBytes(sides[rows]))};
  };
  // Loads slab `number`, does `meanwhile`, and only then waits for the loads.
  auto bring = [&](Value number, function_ref<void()> meanwhile) {
    std::array<Values, 2> pieces;
    for (int side : {rows, columns})
      pieces[side] = fetch(sides[side], point, block.thread, place[1 + side], number);
    meanwhile();
    for (int side : {rows, columns})
      stage(sides[side], block.thread, pieces[side], slabsOf(number)[side]);
    barrier(b);
  };

  bring(b.integer(0), [] {});
  Values sums = b.loop(b.integer(0), b.integer(slabs - 1), startSums(), [&](Value number, ValueRange carried) {
    Values next;
    bring(b.add(number, 1), [&] { next = multiply(block.thread, slabsOf(number), carried); });
    return next;
  });
  sums = multiply(block.thread, slabsOf(b.integer(slabs - 1)), sums);
  barrier(b);
  saveSums(block.thread, sums, block.shared);
  barrier(b);
  finish(block, point, ArrayRef(place).drop_front());
}

void Gemm::finish(const ThreadBlock &block, const Point &point, ValueRange tile) {
  int64_t height = sides[rows].size, width = sides[columns].size;
  int64_t most =
      std::min(accessBytes * 8 / std::max(sumType.getIntOrFloatBitWidth(), 32U), height * width / blockThreads);
  std::array<Run, 2> runs{Run{sides[rows].axes},
                          Run{sides[columns].axes, std::gcd(most, nest.axes[sides[columns].axes.back()].extent)}};
  int64_t lanes = runs[columns].width, across = width / lanes;
  b.loop(b.integer(0), b.integer(height * across / blockThreads), [&](Value turn) {
    std::array within{b.add(b.multiply(turn, blockThreads / across), b.divide(block.thread, across)),
                      b.remainder(block.thread, across)};
    Value exists = b.always();
    Point element = point;
    for (auto [side, steps] : {std::pair(rows, height), {columns, across}}) {
      Value step = b.add(b.multiply(tile[side], steps), within[side]);
      exists = both(exists, inRange(step, stepsOf(runs[side]), tilesOf(sides[side]) * steps));
      element = at(element, runs[side], step);
    }
    b.when(exists, [&] {
      Value offset = b.add(b.multiply(within[rows], tilePitch()), b.multiply(within[columns], lanes));
      element.define(nest.contraction, loadShared(block.shared, sumType, offset, lanes));
      element.store(llvm::to_vector(llvm::make_pointer_range(nest.stores)));
    });
  });
}

namespace {

/// Exact products, on the ordinary cores. The threads stand in a square, and each has a small tile of its own.
class PlainGemm : public Gemm {
public:
  PlainGemm(LoopBuilder &builder, const Nest &nest, GpuGemmScheduleAttr schedule) : Gemm(builder, nest, schedule) {
    slabType = sumType;
    reserveShared();
  }

private:
  static constexpr int64_t square = 16;

  int64_t freeStride(const Side &) const override { return 1; }
  int64_t sumStride(const Side &side) const override { return side.size + 4; }
  Value toSlab(Value loaded) override { return loaded; }

  /// A thread's part of a side is some runs of this length, which keeps a warp's reads free of bank conflicts.
  int64_t runOf(const Side &side) const { return std::min<int64_t>(side.size / square, 4); }
  int64_t runsOf(const Side &side) const { return side.size / square / runOf(side); }
  Value startOf(int side, Value thread, int64_t run) {
    Value place = side == rows ? b.divide(thread, square) : b.remainder(thread, square);
    return b.multiply(b.add(place, run * square), runOf(sides[side]));
  }
  Lanes lanes() const { return {runOf(sides[columns]), runOf(sides[columns])}; }

  Values startSums() override {
    return Values(sides[rows].size / square * runsOf(sides[columns]), b.zeros(LoopBuilder::typeFor(sumType, lanes())));
  }

  Values multiply(Value thread, std::array<Value, 2> slabs, ValueRange sums) override {
    auto step = [&](Value sum, ValueRange carried) {
      std::array<Values, 2> runs;
      for (int side : {rows, columns}) {
        for (int64_t run : llvm::seq(runsOf(sides[side]))) {
          Value offset = b.add(b.multiply(sum, sumStride(sides[side])), startOf(side, thread, run));
          runs[side].push_back(loadShared(slabs[side], slabType, offset, runOf(sides[side])));
        }
      }
      Values next;
      for (Value run : runs[rows]) {
        for (int64_t lane : llvm::seq(runOf(sides[rows]))) {
          Value factor = b.splat(runOf(sides[rows]) == 1 ? run : vector::ExtractOp::create(b, run, lane), lanes());
          for (Value column : runs[columns])
            next.push_back(b.elements.multiplyAdd(dtype, factor, column, carried[next.size()]));
        }
      }
      return next;
    };
    // The driver's compiler unrolls this.
    return b.loop(b.integer(0), b.integer(depth), sums, step);
  }

  void saveSums(Value thread, ValueRange sums, Value tile) override {
    for (auto [number, sum] : llvm::enumerate(sums)) {
      int64_t row = number / runsOf(sides[columns]), length = runOf(sides[rows]);
      Value down = b.add(startOf(rows, thread, row / length), row % length);
      storeShared(sum, tile,
                  b.add(b.multiply(down, tilePitch()), startOf(columns, thread, number % runsOf(sides[columns]))));
    }
  }
};

} // namespace

std::unique_ptr<Emitter> emitterFor(LoopBuilder &builder, const Nest &nest, GpuGemmScheduleAttr schedule) {
  return schedule.getDot() == Dot::fma ? std::make_unique<PlainGemm>(builder, nest, schedule)
                                       : onTensorCores(builder, nest, schedule);
}

} // namespace gradc::cuda
