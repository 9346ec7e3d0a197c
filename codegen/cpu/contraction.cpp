// The register-tiled contraction that serves matrix products and convolutions alike; see tiling.h for its terms. A
// finished tile goes to scratch memory, still in the first-level cache, and the kernel's other ops run over it there.
#include "codegen/cpu/tiling.h"
#include "codegen/cpu/turning.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace gradc::cpu {
namespace {

class ContractionEmitter {
public:
  ContractionEmitter(LoopBuilder &builder, const Nest &nest, const KernelArguments &arguments)
      : b(builder), nest(nest), arguments(arguments), t(chooseTiling(nest, b.target)),
        element(b.elements.registerType(t.dtype)), laneAxis(t.panels.axis), width(t.panels.width),
        packs(t.packing != Tiling::Packing::none), blocked(t.blocks.pieces() > 1),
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
  struct Panel {
    Value start;
    int64_t columns;
  };
  using Piece = Partition::Piece;
  /// `number` counts the points of a piece in row-major order.
  using PointBody = function_ref<Values(Point &point, Value number, ValueRange carried)>;

  int64_t packedElements() const { return packs ? t.blockDepth() * width : 0; }
  Lanes wholeLanes() const { return {t.lanes, t.lanes}; }
  int64_t vectorsOf(Panel panel) const { return llvm::divideCeil(panel.columns, t.lanes); }
  Lanes lanesOf(Panel panel, int64_t vector) const {
    return {t.lanes, std::min(t.lanes, panel.columns - vector * t.lanes)};
  }
  Value zeros() { return b.zeros(LoopBuilder::typeFor(element, wholeLanes())); }

  /// Row `row` of an array as wide as a panel.
  Value rowOf(Value array, Value row, int64_t column = 0) {
    return b.advance(b.advance(array, element, b.multiply(row, width)), element, b.integer(column));
  }

  Values forWhole(Point &point, ArrayRef<Sweep> sweeps, Value number, ValueRange carried, PointBody body,
                  int64_t unrolled) {
    if (sweeps.empty())
      return body(point, number, carried);
    auto step = [&](Value position, ValueRange values) {
      Point inside = point.at(sweeps[0].axis, position);
      return forWhole(inside, sweeps.drop_front(), b.add(b.multiply(number, sweeps[0].extent), position), values, body,
                      unrolled);
    };
    return b.loop(b.integer(0), b.integer(sweeps[0].extent), carried, step, sweeps.size() == 1 ? unrolled : 1);
  }

  /// Loops over `sweeps`, of which the first has the range of `piece`.
  Values forPoints(Piece piece, ArrayRef<Sweep> sweeps, ValueRange carried, PointBody body, int64_t unrolled = 1) {
    if (sweeps.empty())
      return body(piece.point, b.integer(0), carried);
    return b.loop(piece.begin, piece.end, carried, [&](Value position, ValueRange values) {
      Point inside = piece.point.at(sweeps[0].axis, position);
      return forWhole(inside, sweeps.drop_front(), b.createOrFold<arith::SubIOp>(position, piece.begin), values, body,
                      unrolled);
    });
  }

  static ArrayRef<Sweep> within(const Partition &partition) {
    return ArrayRef(partition.sweeps).drop_front(partition.cut);
  }

  void emitTask(const Point &point, Panel panel, Value chunk) {
    Value firstTile = b.multiply(chunk, t.tilesPerChunk);
    Value lastTile = b.min(b.add(firstTile, t.tilesPerChunk), t.tiles.pieces());
    Value sums = b.advance(arguments.scratch, element, b.integer(packedElements()));
    b.loop(b.integer(0), b.integer(t.blocks.pieces()), [&](Value blockNumber) {
      Piece block = t.blocks.piece(b, point, blockNumber);
      if (t.packing == Tiling::Packing::copy)
        packByCopying(block, panel);
      else if (packs)
        packByTransposing(block, panel);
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

  void packByCopying(const Piece &block, Panel panel) {
    forPoints(block, within(t.blocks), {}, [&](Point &point, Value row, ValueRange) {
      for (int64_t vector : llvm::seq(vectorsOf(panel)))
        b.store(point.along(laneAxis, panel.start, lanesOf(panel, vector), vector * t.lanes).vector(t.b),
                rowOf(arguments.scratch, row, vector * t.lanes), wholeLanes());
      return Values();
    });
  }

  /// B is consecutive along the fastest summed axis, so squares of it are loaded that way and turned.
  void packByTransposing(const Piece &block, Panel panel) {
    ArrayRef<Sweep> sweeps = within(t.blocks);
    Sweep fast{sweeps.back().axis, sweeps.back().extent, t.lanes};
    Value begin = sweeps.size() == 1 ? block.begin : b.integer(0);
    Value end = sweeps.size() == 1 ? block.end : b.integer(fast.extent);
    auto packColumns = [&](const Point &point, Value firstRow, Value column, int64_t count) {
      auto packSquare = [&](Value step, int64_t depth) {
        Value position = b.multiply(step, t.lanes);
        Values square(t.lanes, zeros());
        for (int64_t i : llvm::seq(count))
          square[i] = point.at(laneAxis, b.add(panel.start, column), i)
                          .along(fast.axis, position, {t.lanes, depth})
                          .vector(t.b);
        transpose(b, square);
        Value row = b.add(firstRow, b.createOrFold<arith::SubIOp>(position, begin));
        for (int64_t i : llvm::seq(depth))
          b.store(square[i], rowOf(b.advance(arguments.scratch, element, column), row, i * width), wholeLanes());
      };
      b.loop(b.divide(begin, t.lanes), b.divide(end, t.lanes), [&](Value step) { packSquare(step, t.lanes); });
      if (fast.extent % t.lanes != 0)
        b.when(b.equals(end, fast.extent), [&] { packSquare(b.integer(fast.wholeSteps()), fast.extent % t.lanes); });
    };
    forPoints(block, sweeps.drop_back(), {}, [&](Point &point, Value number, ValueRange) {
      Value firstRow = b.multiply(number, fast.extent);
      int64_t whole = panel.columns / t.lanes;
      b.loop(b.integer(0), b.integer(whole),
             [&](Value vector) { packColumns(point, firstRow, b.multiply(vector, t.lanes), t.lanes); });
      if (panel.columns % t.lanes != 0)
        packColumns(point, firstRow, b.integer(whole * t.lanes), panel.columns % t.lanes);
      return Values();
    });
  }

  /// The point of A for each row of a tile that takes `height` steps of the axis that is cut.
  Point rowPoint(Point point, const Piece &tile, int64_t row) {
    for (Sweep sweep : llvm::reverse(t.tiles.whole())) {
      point = point.at(sweep.axis, b.integer(0), row % sweep.extent);
      row /= sweep.extent;
    }
    return t.tiles.sweeps.empty() ? point : point.at(t.tiles.sweeps[t.tiles.cut].axis, tile.begin, row);
  }

  /// Adds one block's products to `slot`, or replaces it if this is the first block or the only one.
  void multiply(const Piece &tile, int64_t height, const Piece &block, Panel panel, Value slot, Value isFirst) {
    int64_t rows = height * Partition::stepsOf(t.tiles.whole()), vectors = vectorsOf(panel);
    auto step = [&](Point &point, Value depth, ValueRange carried) {
      Values columns, sums;
      for (int64_t vector : llvm::seq(vectors))
        columns.push_back(
            packs ? b.load(rowOf(arguments.scratch, depth, vector * t.lanes), element, wholeLanes())
                  : point.along(laneAxis, panel.start, lanesOf(panel, vector), vector * t.lanes).vector(t.b));
      for (int64_t row : llvm::seq(rows)) {
        Value factor = b.spread(rowPoint(point, tile, row).value(t.a), wholeLanes());
        for (Value column : columns)
          sums.push_back(b.elements.multiplyAdd(t.dtype, factor, column, carried[sums.size()]));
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

  LoopBuilder &b;
  const Nest &nest;
  const KernelArguments &arguments;
  const Tiling t;
  Type element;
  int laneAxis;
  int64_t width;
  bool packs, blocked;
  SmallVector<const Nest::Store *> stores;
};

} // namespace

KernelNeeds emitContraction(LoopBuilder &builder, const Nest &nest, const KernelArguments &arguments) {
  return ContractionEmitter(builder, nest, arguments).run();
}

} // namespace gradc::cpu
