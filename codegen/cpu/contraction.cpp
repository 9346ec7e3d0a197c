// The register-tiled contraction that serves matrix products and convolutions alike; see tiling.h for its terms. A
// finished tile goes to scratch memory, still in the first-level cache, and the kernel's other ops run over it there.
#include "codegen/cpu/operands.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

class ContractionEmitter : Operands {
public:
  ContractionEmitter(LoopBuilder &builder, const Nest &nest, const KernelArguments &arguments)
      : Operands(builder, nest, arguments.scratch), arguments(arguments), blocked(t.blocks.pieces() > 1),
        stores(llvm::make_pointer_range(nest.stores)) {}

  KernelNeeds run() {
    Shape sizes(llvm::map_range(t.others, [&](int axis) { return nest.axes[axis].extent; }));
    sizes.push_back(t.panels.steps());
    size_t batches = llvm::count_if(t.others, [&](int axis) { return nest.axes[axis].role == LabelRole::batch; });
    size_t chunkDim = t.rowsFirst ? batches : sizes.size();
    sizes.insert(sizes.begin() + chunkDim, t.chunks());

    Point top(b, nest, arguments.buffers);
    top.hoist(llvm::map_to_vector(stores, [](const Nest::Store *store) { return store->value; }));
    auto runTask = [&](Value task) {
      Values coordinates = b.delinearize(task, sizes);
      Value chunk = coordinates[chunkDim];
      coordinates.erase(coordinates.begin() + chunkDim);
      Point point = top.at(t.others, coordinates);
      Value start = b.multiply(coordinates.back(), width);
      auto emitWith = [&](int64_t columns) { return [&, columns] { emitTask(point, {start, columns}, chunk); }; };
      if (t.panels.wholeSteps() == t.panels.steps())
        emitWith(width)();
      else
        b.when(b.equals(coordinates.back(), t.panels.wholeSteps()), emitWith(t.panels.extent % width), emitWith(width));
    };
    if (t.parallel)
      forTasks(b, arguments, product(sizes), runTask);
    else
      b.loop(b.integer(0), b.integer(product(sizes)), runTask);
    int64_t scratch = packedElements() + (blocked ? t.tilesPerChunk : 1) * t.tileRows() * width;
    return {t.parallel ? product(sizes) : 1, scratch * abi::sizeOf(t.dtype)};
  }

private:
  void emitTask(const Point &point, Panel panel, Value chunk) {
    Value firstTile = b.multiply(chunk, t.tilesPerChunk);
    Value lastTile = b.min(b.add(firstTile, t.tilesPerChunk), t.tiles.pieces());
    Value sums = b.advance(arguments.scratch, element, b.integer(packedElements()));
    b.loop(b.integer(0), b.integer(t.blocks.pieces()), [&](Value blockNumber) {
      Piece block = t.blocks.piece(b, point, blockNumber);
      packPanel(block, panel);
      b.loop(firstTile, lastTile, [&](Value tileNumber) {
        Piece tile = t.tiles.piece(b, block.point, tileNumber);
        Value slot =
            blocked ? rowOf(sums, b.multiply(arith::SubIOp::create(b, tileNumber, firstTile), t.tileRows())) : sums;
        b.when(b.equals(blockNumber, t.blocks.pieces() - 1), [&] { prefetchEpilogue(tile, panel); });
        auto multiplyWith = [&](int64_t height) {
          return
              [&, height] { multiply(tile, height, block, panel, slot, blocked ? b.equals(blockNumber, 0) : Value()); };
        };
        if (int64_t rest = t.tiles.cutSteps() % t.tiles.size)
          b.when(b.equals(tile.end, t.tiles.cutSteps()), multiplyWith(rest), multiplyWith(t.tiles.size));
        else
          multiplyWith(t.tiles.size)();
        b.when(b.equals(blockNumber, t.blocks.pieces() - 1), [&] { finish(tile, panel, slot); });
      });
    });
  }

  /// Adds one block's products to `slot`, or replaces it if this is the first block or the only one.
  void multiply(const Piece &tile, int64_t height, const Piece &block, Panel panel, Value slot, Value isFirst) {
    int64_t rows = height * Partition::stepsOf(t.tiles.whole()), vectors = vectorsOf(panel);
    packRows(tile, height, block);
    auto step = [&](Point &point, Value depth, ValueRange carried) {
      Values columns = columnsAt(point, panel, depth), sums;
      for (int64_t row : llvm::seq(rows)) {
        Value factor = factorAt(point, tile, row, depth);
        for (Value column : columns)
          sums.push_back(multiplyAdd(factor, column, carried[sums.size()]));
      }
      return sums;
    };
    Values sums =
        forPoints({tile.point, block.begin, block.end}, within(t.blocks), Values(rows * vectors, zeros()), step, 3);

    auto save = [&](bool adds) {
      return [&, adds] {
        for (auto [number, sum] : llvm::enumerate(sums)) {
          Value pointer = rowOf(slot, b.integer(number / vectors), number % vectors * t.lanes);
          Value total =
              adds ? b.elements.combine(Combiner::add, t.dtype, b.load(pointer, element, wholeLanes()), sum) : sum;
          b.store(total, pointer, wholeLanes());
        }
      };
    };
    if (isFirst)
      b.when(isFirst, save(false), save(true));
    else
      save(false)();
  }

  /// Large tensors that the epilogue touches, such as an optimizer's state, arrive while the tile is multiplied.
  void prefetchEpilogue(const Piece &tile, Panel panel) {
    constexpr int64_t cachedBytes = 256 << 10;
    const Nest::Node &result = nest.nodes[nest.contraction];
    int64_t points = nest.points(nest.axesInOrder(false));
    if (points * abi::sizeOf(t.dtype) < cachedBytes || t.blockDepth() < 16)
      return;
    forPoints(tile, within(t.tiles), {}, [&](Point &row, Value, ValueRange) {
      Point start = row.at(laneAxis, panel.start);
      auto prefetch = [&](int buffer, const Index &address, DType dtype, bool writes) {
        if (nest.axesOf(address) == result.axes && nest.stride(address, laneAxis) == 1 && nest.pickersOf(address).empty())
          start.prefetch(buffer, address, dtype, panel.columns, writes);
      };
      for (const Nest::Store *store : stores)
        prefetch(store->buffer, store->address, nest.nodes[store->value].dtype, true);
      for (const Nest::Node &node : nest.nodes)
        if (node.kind == Nest::Kind::load && !isWritten(node.buffer))
          prefetch(node.buffer, node.index, node.dtype, false);
      return Values();
    });
  }

  bool isWritten(int buffer) const {
    auto read = nest.buffers[buffer].tensor.getDefiningOp<ReadOp>();
    return read && llvm::is_contained(nest.buffers, Buffer{.state = read.getStateAttr()});
  }

  /// The epilogue.
  void finish(const Piece &tile, Panel panel, Value slot) {
    int64_t unrolled = nest.nodes.size() <= 12 ? 4 : 1, whole = panel.columns / t.lanes;
    forPoints(tile, within(t.tiles), {}, [&](Point &row, Value number, ValueRange) {
      auto finishVector = [&](Value vector, Lanes lanes) {
        Value column = b.multiply(vector, t.lanes);
        Point point = row.along(laneAxis, b.add(panel.start, column), lanes);
        point.define(nest.contraction, b.load(b.advance(rowOf(slot, number), element, column), element, wholeLanes()));
        point.store(stores);
      };
      b.loop(b.integer(0), b.integer(whole), [&](Value vector) { finishVector(vector, wholeLanes()); }, unrolled);
      if (whole < vectorsOf(panel))
        finishVector(b.integer(whole), lanesOf(panel, whole));
      return Values();
    });
  }

  const KernelArguments &arguments;
  bool blocked;
  SmallVector<const Nest::Store *> stores;
};

} // namespace

KernelNeeds emitContraction(LoopBuilder &builder, const Nest &nest, const KernelArguments &arguments) {
  return ContractionEmitter(builder, nest, arguments).run();
}

} // namespace gradc::cpu
