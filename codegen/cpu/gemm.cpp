// The register-tiled GEMM that serves matrix products and convolutions alike. `GemmTiling` explains the terms.
#include "codegen/cpu/operands.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

class GemmEmitter : Operands {
public:
  GemmEmitter(LoopBuilder &builder, const Nest &nest, GemmScheduleAttr schedule, const KernelArguments &arguments)
      : Operands(builder, nest, schedule, arguments.scratch), arguments(arguments), blocked(t.blocks.pieces() > 1),
        stores(llvm::make_pointer_range(nest.stores)), top(b, nest, arguments.buffers), columns(t.columns()) {}

  int64_t run() {
    Shape sizes = columns;
    sizes.insert(sizes.begin() + t.groupPlace, t.groups);
    sizes.push_back(t.chunksPerGroup);
    top.hoist(llvm::map_to_vector(stores, [](const Nest::Store *store) { return store->value; }));
    // The tasks from `begin` to `end` start and end within some chunks.
    int64_t parts = t.tasksPerChunk;
    Value begin = t.parallel ? arguments.begin : b.integer(0),
          end = t.parallel ? arguments.end : b.integer(product(sizes));
    Value firstChunk = b.divide(begin, parts);
    b.loop(firstChunk, b.divide(b.add(end, parts - 1), parts), [&](Value number) {
      Values place = b.delinearize(number, sizes);
      Value turn = place.pop_back_val(), chunk = b.add(b.multiply(place[t.groupPlace], t.chunksPerGroup), turn);
      place.erase(place.begin() + t.groupPlace);
      auto tileAt = [&](Value task, int64_t usual) {
        Value part = b.integer(usual);
        if (parts > 1)
          part = arith::MaxSIOp::create(
              b, arith::MinSIOp::create(b, b.add(task, b.multiply(number, -parts)), b.integer(parts)), b.integer(0));
        return b.divide(b.multiply(b.add(b.multiply(chunk, parts), part), t.tiles.pieces()), t.chunks() * parts);
      };
      Value firstTile = tileAt(begin, 0), lastTile = tileAt(end, 1);
      // The chunk before has left this panel packed, if the same thread did it.
      Value packs = b.always();
      if (!blocked && t.chunksPerGroup > 1)
        packs = arith::OrIOp::create(b, b.equals(turn, 0), b.equals(arith::SubIOp::create(b, number, firstChunk), 0));
      auto emitWith = [&](int64_t count) {
        return [&, count] { emitTiles(place, count, firstTile, lastTile, packs); };
      };
      if (t.panels.wholeSteps() == t.panels.steps())
        emitWith(width)();
      else
        b.when(b.equals(place.back(), t.panels.wholeSteps()), emitWith(t.panels.extent % width), emitWith(width));
    });
    int64_t scratch = packedElements() + (blocked ? t.tilesPerChunk() : 1) * t.tileRows() * width;
    return scratch * abi::sizeOf(t.dtype);
  }

private:
  /// One tile's part in one block.
  struct Work {
    Piece tile, block;
    Panel panel;
    /// Where its sums wait.
    Value slot;
    Value isFirst;
    /// From what this reads of B to what it should prefetch, in elements. Null if nothing.
    Value ahead;
  };

  /// `place` has a position for each of `columns`.
  void emitTiles(ArrayRef<Value> place, int64_t count, Value firstTile, Value lastTile, Value packs) {
    Point point = top.at(t.others, place);
    Panel panel{b.multiply(place.back(), width), count};
    Value sums = b.advance(arguments.scratch, element, b.integer(packedElements()));
    b.loop(b.integer(0), b.integer(t.blocks.pieces()), [&](Value blockNumber) {
      Piece block = pieceOf(b, t.blocks, point, blockNumber);
      Value isLast = b.equals(blockNumber, t.blocks.pieces() - 1);
      Value toNext = t.streamsWeights ? distanceToNextBlock(place, blockNumber) : Value();
      b.when(packs, [&] { packPanel(block, panel); });
      b.loop(firstTile, lastTile, [&](Value tileNumber) {
        Value turn = b.createOrFold<arith::SubIOp>(tileNumber, firstTile);
        Work work{pieceOf(b, t.tiles, block.point, tileNumber), block, panel,
                  blocked ? rowOf(sums, b.multiply(turn, t.tileRows())) : sums, b.equals(blockNumber, 0)};
        if (toNext)
          work.ahead = b.add(toNext, b.remainder(b.multiply(turn, linesPerTile() * lineElements()),
                                                 llvm::alignTo(width, lineElements())));
        if (t.prefetchesEpilogue)
          b.when(isLast, [&] { prefetchEpilogue(work); });
        auto multiplyWith = [&](int64_t height) { return [&, height] { multiply(work, height); }; };
        if (int64_t rest = t.tiles.cutSteps() % t.tiles.size)
          b.when(b.equals(work.tile.end, t.tiles.cutSteps()), multiplyWith(rest), multiplyWith(t.tiles.size));
        else
          multiplyWith(t.tiles.size)();
        if (!t.epilogueInRegisters)
          b.when(isLast, [&] { finishFromScratch(work); });
      });
    });
  }

  int64_t lineElements() const { return b.target.lineBytes / abi::sizeOf(nest.nodes[t.b].dtype); }
  /// The tiles of a chunk share out the cache lines in each row of the next block.
  int64_t linesPerTile() const {
    return llvm::divideCeil(width, lineElements() * std::max<int64_t>(t.tiles.pieces() / t.chunks(), 1));
  }

  /// The next block is this panel's, or else the first of the next panel.
  Value distanceToNextBlock(ArrayRef<Value> place, Value blockNumber) {
    Shape sizes = columns;
    sizes.push_back(t.blocks.pieces());
    Values current(place);
    current.push_back(blockNumber);
    Value number = b.integer(0);
    for (auto [position, size] : llvm::zip_equal(current, sizes))
      number = b.add(b.multiply(number, size), position);
    auto startOf = [&](ArrayRef<Value> at) {
      Piece block = pieceOf(b, t.blocks, top.at(t.others, at), at.back());
      Sweep cut = t.blocks.sweeps[t.blocks.cut];
      Point start = block.point.at(cut.axis, b.multiply(block.begin, cut.width));
      return start.at(laneAxis, b.multiply(at[t.others.size()], width)).offset(nest.nodes[t.b].index);
    };
    Value next = startOf(b.delinearize(b.min(b.add(number, 1), product(sizes) - 1), sizes));
    return arith::SubIOp::create(b, next, startOf(current));
  }

  void multiply(const Work &work, int64_t height) {
    int64_t rows = height * Partition::stepsOf(t.tiles.whole()), vectors = vectorsOf(work.panel);
    packRows(work.tile, height, work.block);
    const Nest::Node &weights = nest.nodes[t.b];
    auto step = [&](Point &point, Value depth, ValueRange carried) {
      for (int64_t half = 0; work.ahead && half < t.blocks.sweeps.back().width; ++half)
        point.moved(t.blocks.sweeps.back().axis, half)
            .at(laneAxis, b.add(work.panel.start, work.ahead))
            .prefetch({weights.buffer, weights.index, weights.dtype}, linesPerTile() * lineElements(), /*later=*/true);
      Values factors = columnsAt(point, work.panel, depth), sums;
      for (int64_t row : llvm::seq(rows)) {
        Value factor = factorAt(point, work.tile, row, depth);
        for (Value column : factors)
          sums.push_back(multiplyAdd(factor, column, carried[sums.size()]));
      }
      return sums;
    };
    Piece steps{work.tile.point, work.block.begin, work.block.end};
    Values sums = forPoints(steps, within(t.blocks), Values(rows * vectors, zeros()), step, 3);

    auto save = [&](bool adds) {
      for (auto [number, sum] : llvm::enumerate(sums)) {
        int64_t row = number / vectors, vector = number % vectors;
        Value pointer = rowOf(work.slot, b.integer(row), vector * t.lanes);
        if (t.epilogueInRegisters)
          finish(rowPoint(work.tile.point, work.tile, row)
                     .along(laneAxis, work.panel.start, lanesOf(work.panel, vector), vector * t.lanes),
                 sum);
        else
          b.store(adds ? b.elements.combine(Combiner::add, t.dtype, b.load(pointer, element, wholeLanes()), sum) : sum,
                  pointer, wholeLanes());
      }
    };
    b.when(work.isFirst, [&] { save(false); }, [&] { save(true); });
  }

  void prefetchEpilogue(const Work &work) {
    forPoints(work.tile, within(t.tiles), {}, [&](Point &row, Value, ValueRange) {
      Point start = row.at(laneAxis, work.panel.start);
      for (const Nest::Stream &stream : nest.contiguousStreams(laneAxis))
        if (nest.axesOf(stream.address) == nest.nodes[nest.contraction].axes &&
            (stream.writes || !nest.readsWrittenState(stream.buffer)))
          start.prefetch(stream, work.panel.columns);
      return Values();
    });
  }

  void finish(Point point, Value sum) {
    point.define(nest.contraction, sum);
    point.store(stores);
  }

  /// Several registers at a time, which hides the latency of a long epilogue.
  void finishFromScratch(const Work &work) {
    Sweep sweep{laneAxis, work.panel.columns, 4 * t.lanes};
    forPoints(work.tile, within(t.tiles), {}, [&](Point &row, Value number, ValueRange) {
      for (int64_t step : llvm::seq(sweep.steps())) {
        Lanes lanes = step < sweep.wholeSteps() ? Lanes{sweep.width, sweep.width} : tailOf(sweep);
        lanes.width = std::max(lanes.width, t.lanes);
        Lanes saved{lanes.width, static_cast<int64_t>(llvm::alignTo(lanes.active, t.lanes))};
        finish(row.along(laneAxis, work.panel.start, lanes, step * sweep.width),
               b.load(rowOf(work.slot, number, step * sweep.width), element, saved));
      }
      return Values();
    });
  }

  const KernelArguments &arguments;
  bool blocked;
  SmallVector<const Nest::Store *> stores;
  Point top;
  Shape columns;
};

} // namespace

int64_t emitGemm(LoopBuilder &builder, const Nest &nest, GemmScheduleAttr schedule, const KernelArguments &arguments) {
  return GemmEmitter(builder, nest, schedule, arguments).run();
}

} // namespace gradc::cpu
