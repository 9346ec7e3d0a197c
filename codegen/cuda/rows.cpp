// The schedule of elementwise kernels, reductions, scans and scatters. A team of threads takes each point of the outer
// axes, and shares out its row. Neighbouring threads go along whichever is consecutive in memory: the row, or the outer
// axes. A team's totals meet in a fixed order, by warp shuffles and then through shared memory.
#include "codegen/cuda/schedule.h"
#include "codegen/row.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc::cuda {
namespace {

/// `value` as the thread whose number differs in the bits of `distance` has it.
Value exchange(LoopBuilder &b, Value value, int64_t distance) {
  Type type = value.getType(), word = b.getI32Type();
  if (auto vector = dyn_cast<VectorType>(type)) {
    auto lanes = llvm::map_to_vector(llvm::seq(vector.getNumElements()), [&](int64_t lane) {
      return exchange(b, vector::ExtractOp::create(b, value, lane), distance);
    });
    return vector::FromElementsOp::create(b, vector, lanes);
  }
  if (type.getIntOrFloatBitWidth() == 64) {
    Value words = LLVM::BitcastOp::create(b, VectorType::get(2, word), value);
    return LLVM::BitcastOp::create(b, type, exchange(b, words, distance));
  }
  Value moved = type.isF32() ? value : b.resize(value, word);
  moved = NVVM::ShflOp::create(b, moved.getType(), b.integerLike(word, -1), moved, b.integerLike(word, distance),
                               b.integerLike(word, warpThreads - 1), NVVM::ShflKind::bfly, UnitAttr());
  return type.isF32() ? moved : b.resize(moved, type);
}

class Rows : public Schedule {
public:
  Rows(const Task &task)
      : Schedule(task), outer{nest.axesInOrder(false)}, inner{nest.axesInOrder(true)}, passes(passesOverRow(nest)),
        rowStores(storesAfterRow(nest)) {
    chooseLanes();
    chooseTeam();
    teams = blockThreads / team;
    blocks = llvm::divideCeil(stepsOf(outer) * owners, teams);
    share = llvm::divideCeil(stepsOf(inner), team);
    // Kept in registers, a row is read once for all passes.
    resident = !nest.sequential && share <= 8 && share * nest.nodes.size() <= 512;
    if (memberStride() * team > warpThreads && team > 1)
      sharedBytes = blockThreads * outer.width * sizeof(int64_t);
    cycles = 600 + 300.0 * passes.size() * (resident ? 1 : share) + 4.0 * share * nest.nodes.size();
  }

  void emit(const ThreadBlock &block) override {
    Value member = b.remainder(b.divide(block.thread, memberStride()), team);
    Value number =
        b.add(b.multiply(block.number, teams), b.remainder(b.divide(block.thread, alongRow ? team : 1), teams));
    int64_t count = stepsOf(outer) * owners;
    Value exists = inRange(number, count, blocks * teams);
    Values place = b.delinearize(clamp(number, count, blocks * teams), {owners, stepsOf(outer)});
    Point row = at(block.top, outer, place[1]);
    if (team == 1)
      b.when(exists, [&] { emitRow(block, row, member, b.always(), place[0]); });
    else
      emitRow(block, row, member, exists, place[0]);
  }

private:
  int64_t busyThreads() const { return (2 * multiprocessors - 1) * blockThreads; }
  /// How far apart the threads of a team are.
  int64_t memberStride() const { return alongRow ? 1 : blockThreads / team; }

  void chooseLanes() {
    auto consecutive = [&](int axis) {
      double points = 0;
      for (const Nest::Stream &stream : nest.streams()) {
        AxisSet spanned = nest.axesOf(stream.address);
        if (nest.stride(stream.address, axis) == 1)
          points +=
              nest.points(nest.axesWhere([&](const Nest::Axis &a) { return spanned & bitOf(&a - nest.axes.data()); }));
      }
      return points;
    };
    SmallVector<int> candidates(llvm::reverse(outer.axes));
    if (!nest.sequential)
      llvm::append_range(candidates, llvm::reverse(inner.axes));
    if (candidates.empty())
      return;
    int fast = *llvm::max_element(candidates, [&](int a, int c) { return consecutive(a) < consecutive(c); });
    alongRow = nest.axes[fast].inner;
    Run &run = alongRow ? inner : outer;
    llvm::erase(run.axes, fast);
    run.axes.push_back(fast);

    int64_t narrowest = accessBytes;
    bool irregular = false;
    for (const Nest::Stream &stream : nest.streams()) {
      std::optional<int64_t> stride = nest.stride(stream.address, fast);
      irregular |= stride != 0 && stride != 1;
      if (stride == 1)
        narrowest = std::min(narrowest, std::max<int64_t>(abi::sizeOf(stream.dtype), 2));
    }
    // Wide accesses leave fewer threads, which a small kernel cannot afford.
    bool large = nest.points(outer.axes) * (nest.sequential ? 1 : nest.points(inner.axes)) >= 4 * blockThreads;
    run.width = irregular || !large ? 1 : std::gcd(accessBytes / narrowest, nest.axes[fast].extent);
  }

  void chooseTeam() {
    constexpr int64_t longestShare = 128;
    int64_t rows = stepsOf(outer), steps = stepsOf(inner);
    if (nest.sequential)
      return chooseOwners();
    // Across rows, a team is spread out, and at least eight neighbouring threads should still read together.
    int64_t most = alongRow ? blockThreads : blockThreads / std::min<int64_t>(llvm::PowerOf2Ceil(rows), 8);
    auto wantsMore = [&] {
      if (alongRow)
        return team < steps && (team < warpThreads || team * 4 < steps || rows * team < busyThreads());
      return (team * 4 <= steps && rows * team < busyThreads() && team < most) || team * longestShare < steps;
    };
    while (team < blockThreads && wantsMore())
      team *= 2;
  }

  /// A scatter shares out its destinations. Each owner goes through all the updates in order and applies its own, so
  /// the bits are those of a single thread.
  void chooseOwners() {
    int64_t destinations = 1;
    for (auto [variable, factor] : nest.stores[0].address.terms()) {
      if (nest.picked.contains(variable)) {
        destination = destination + Index::of(variable);
        destinations += nest.space[variable].max;
      }
    }
    if (outer.width > 1 && nest.axesOf(destination) & bitOf(outer.axes.back()))
      outer.width = 1;
    owners = llvm::bit_floor<uint64_t>(
        std::max<int64_t>(std::min({destinations, stepsOf(inner), busyThreads() / stepsOf(outer)}), 1));
  }

  void emitRow(const ThreadBlock &block, Point &row, Value member, Value exists, Value owner) {
    auto stepAt = [&](Value turn) { return b.add(b.multiply(turn, team), member); };
    std::vector<Point> kept;
    for (int64_t turn = 0; resident && !passes.empty() && turn < share; ++turn)
      kept.push_back(at(row, inner, clamp(stepAt(b.integer(turn)), stepsOf(inner), (turn + 1) * team)));

    int64_t width = inner.width * outer.width;
    for (const RowPass &pass : passes) {
      Values totals = llvm::map_to_vector(pass.reductions,
                                          [&](int node) { return identityOf(b, nest.nodes[node], {width, width}); });
      if (resident) {
        // All loads come before any store, so that they are in flight together.
        for (Point &point : kept)
          point.hoist(pass.needs);
        awaitReaders(pass.stores);
        for (auto [turn, point] : llvm::enumerate(kept)) {
          Value real = inRange(stepAt(b.integer(turn)), stepsOf(inner), (turn + 1) * team);
          totals = emitStep(point, pass, totals, real, exists, owner);
        }
      } else {
        row.hoist(pass.needs);
        totals = b.loop(b.integer(0), b.integer(share), totals, [&](Value turn, ValueRange carried) {
          Point point = at(row, inner, clamp(stepAt(turn), stepsOf(inner), share * team));
          point.hoist(pass.needs);
          awaitReaders(pass.stores);
          return emitStep(point, pass, carried, inRange(stepAt(turn), stepsOf(inner), share * team), exists, owner);
        });
      }
      for (auto [node, total] : llvm::zip_equal(pass.reductions, totals)) {
        Value result =
            acrossTeam(block, nest.nodes[node], alongRow ? acrossLanes(b, nest.nodes[node], {total}) : total);
        row.define(node, result);
        for (Point &point : kept)
          point.define(node, result);
      }
    }
    awaitReaders(rowStores);
    if (!rowStores.empty())
      b.when(both(exists, b.equals(member, 0)), [&] { row.store(rowStores); });
  }

  /// State is replaced in place, and the rest of the team, or a thread past the end, may still be reading it.
  void awaitReaders(ArrayRef<const Nest::Store *> stores) {
    if (team > 1 && llvm::any_of(stores, [&](auto *store) { return nest.buffers[store->buffer].state; }))
      barrier(b);
  }

  /// A step that is not `real` repeats the last one, and must count for nothing.
  Values emitStep(Point &point, const RowPass &pass, ValueRange totals, Value real, Value exists, Value owner) {
    Values next;
    for (auto [node, total] : llvm::zip_equal(pass.reductions, totals)) {
      next.push_back(b.createOrFold<arith::SelectOp>(real, accumulate(b, nest, point, node, total), total));
      if (nest.nodes[node].kind == Nest::Kind::scan)
        point.define(node, next.back());
    }
    Value stores = both(real, exists);
    if (owners > 1)
      stores = both(stores, arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                                  b.remainder(point.offset(destination), owners), owner));
    if (!pass.stores.empty())
      b.when(stores, [&] { Point(point).store(pass.stores); });
    return next;
  }

  Value acrossTeam(const ThreadBlock &block, const Nest::Node &reduction, Value total) {
    auto combine = [&](Value a, Value c) { return b.elements.combine(reduction.combiner, reduction.dtype, a, c); };
    int64_t distance = memberStride(), end = distance * team;
    for (; distance < std::min(end, warpThreads); distance *= 2)
      total = combine(total, exchange(b, total, distance));
    if (distance >= end)
      return total;

    // Each thread reads the threads in its own place in the team's other warps.
    Type element = b.elements.memoryType(reduction.dtype);
    storeShared(b.elements.toMemory(total, reduction.dtype), block.shared, b.multiply(block.thread, outer.width));
    barrier(b);
    Value first = b.add(b.multiply(b.divide(block.thread, end), end), b.remainder(block.thread, distance));
    for (int64_t other = 0; other < end; other += distance) {
      Value part = loadShared(block.shared, element, b.multiply(b.add(first, other), outer.width), outer.width);
      part = b.elements.fromMemory(part, reduction.dtype);
      total = other == 0 ? part : combine(total, part);
    }
    barrier(b);
    return total;
  }

  Run outer, inner;
  std::vector<RowPass> passes;
  SmallVector<const Nest::Store *> rowStores;
  bool alongRow = false, resident = false;
  /// The threads in a team, the teams in a block, and the steps of the row that each thread takes.
  int64_t team = 1, teams = 1, share = 1;
  int64_t owners = 1;
  /// Equal for any two updates of one element.
  Index destination;
};

} // namespace

std::unique_ptr<Schedule> scheduleRows(const Task &task) { return std::make_unique<Rows>(task); }

} // namespace gradc::cuda
