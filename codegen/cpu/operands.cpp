#include "codegen/cpu/operands.h"

#include "codegen/cpu/transpose.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace gradc::cpu {

Operands::Operands(LoopBuilder &builder, const Nest &nest, GemmScheduleAttr schedule, Value scratch)
    : b(builder), nest(nest), t(nest, schedule), element(b.elements.registerType(t.dtype)), laneAxis(t.panels.axis),
      width(t.panels.width), scratch(scratch) {}

Value Operands::rowOf(Value array, Value row, int64_t column) {
  return b.advance(b.advance(array, element, b.multiply(row, width)), element, b.integer(column));
}

Values Operands::forWhole(Point &point, ArrayRef<Sweep> sweeps, Value number, ValueRange carried, PointBody body,
                          int64_t unrolled) {
  if (sweeps.empty())
    return body(point, number, carried);
  Sweep sweep = sweeps[0];
  auto run = [&](Value step, ValueRange values) {
    Point inside = point.at(sweep.axis, b.multiply(step, sweep.width));
    return forWhole(inside, sweeps.drop_front(), b.add(b.multiply(number, sweep.steps()), step), values, body,
                    unrolled);
  };
  return b.loop(b.integer(0), b.integer(sweep.steps()), carried, run, sweeps.size() == 1 ? unrolled : 1);
}

Values Operands::forPoints(Piece piece, ArrayRef<Sweep> sweeps, ValueRange carried, PointBody body, int64_t unrolled) {
  if (sweeps.empty())
    return body(piece.point, b.integer(0), carried);
  auto run = [&](Value step, ValueRange values) {
    Point inside = piece.point.at(sweeps[0].axis, b.multiply(step, sweeps[0].width));
    return forWhole(inside, sweeps.drop_front(), b.createOrFold<arith::SubIOp>(step, piece.begin), values, body,
                    unrolled);
  };
  return b.loop(piece.begin, piece.end, carried, run, sweeps.size() == 1 ? unrolled : 1);
}

void Operands::forRuns(const Piece &block, RunBody body) {
  ArrayRef<Sweep> sweeps = within(t.blocks);
  int64_t steps = fastest().steps();
  Value begin = sweeps.size() == 1 ? block.begin : b.integer(0),
        end = sweeps.size() == 1 ? block.end : b.integer(steps);
  forPoints(block, sweeps.drop_back(), {}, [&](Point &point, Value number, ValueRange) {
    auto run = [&](Value vector, int64_t count) {
      Value step = b.multiply(vector, t.lanes);
      Value depth = b.add(b.multiply(number, steps), b.createOrFold<arith::SubIOp>(step, begin));
      body(point, b.multiply(step, fastest().width), count, depth);
    };
    b.loop(b.divide(begin, t.lanes), b.divide(end, t.lanes), [&](Value vector) { run(vector, t.lanes); });
    if (steps % t.lanes != 0)
      b.when(b.equals(end, steps), [&] { run(b.integer(steps / t.lanes), steps % t.lanes); });
    return Values();
  });
}

Value Operands::asPairs(Value floats) {
  Value halves = arith::TruncFOp::create(b, VectorType::get(2 * t.lanes, b.getBF16Type()), floats);
  return LLVM::BitcastOp::create(b, VectorType::get(t.lanes, element), halves);
}

Value Operands::across(const Point &point, int load, int axis, Value position, Lanes lanes, int64_t shift) {
  Value first = point.along(axis, position, lanes, shift).vector(load);
  if (!t.pairs)
    return first;
  Value second = point.moved(fastest().axis, 1).along(axis, position, lanes, shift).vector(load);
  return asPairs(b.shuffle(first, second, 2 * t.lanes, [&](int64_t lane) { return lane / 2 + lane % 2 * t.lanes; }));
}

Value Operands::along(const Point &point, int load, Value position, int64_t count) {
  Value run = point.along(fastest().axis, position, {t.lanes * fastest().width, count * fastest().width}).vector(load);
  return t.pairs ? asPairs(run) : run;
}

void Operands::packPanel(const Piece &block, Panel panel) {
  if (t.packing == Packing::copy) {
    forPoints(block, within(t.blocks), {}, [&](Point &point, Value depth, ValueRange) {
      for (int64_t vector : llvm::seq(vectorsOf(panel)))
        b.store(across(point, t.b, laneAxis, panel.start, lanesOf(panel, vector), vector * t.lanes),
                rowOf(scratch, depth, vector * t.lanes), wholeLanes());
      return Values();
    });
  } else if (t.packing == Packing::transpose) {
    auto packColumns = [&](Value column, int64_t columns) {
      forRuns(block, [&](const Point &point, Value position, int64_t count, Value depth) {
        Values square(t.lanes, zeros());
        for (int64_t i : llvm::seq(columns))
          square[i] = along(point.at(laneAxis, b.add(panel.start, column), i), t.b, position, count);
        transpose(b, square);
        for (int64_t i : llvm::seq(count))
          b.store(square[i], rowOf(b.advance(scratch, element, column), depth, i * width), wholeLanes());
      });
    };
    int64_t whole = panel.columns / t.lanes;
    b.loop(b.integer(0), b.integer(whole), [&](Value vector) { packColumns(b.multiply(vector, t.lanes), t.lanes); });
    if (panel.columns % t.lanes != 0)
      packColumns(b.integer(whole * t.lanes), panel.columns % t.lanes);
  }
}

Point Operands::rowPoint(Point point, const Piece &tile, int64_t row) {
  for (Sweep sweep : llvm::reverse(t.tiles.whole())) {
    point = point.at(sweep.axis, b.integer(0), row % sweep.extent);
    row /= sweep.extent;
  }
  return t.tiles.sweeps.empty() ? point : point.at(t.tiles.sweeps[t.tiles.cut].axis, tile.begin, row);
}

bool Operands::rowsAlongSum() const { return nest.stride(nest.nodes[t.a].index, fastest().axis) == 1; }

int64_t Operands::rowElements() const {
  if (!t.pairs)
    return 0;
  return rowsAlongSum() ? t.tileRows() * rowPitch() : t.blockDepth() * Partition::stepsOf(t.tiles.whole()) * t.lanes;
}

Value Operands::packedRow(int64_t row, Value depth) {
  int64_t whole = Partition::stepsOf(t.tiles.whole());
  Value start = b.advance(scratch, element, b.multiply(depth, rowsAlongSum() ? 1 : whole * t.lanes));
  int64_t offset = rowsAlongSum() ? row * rowPitch() : row % whole * t.lanes + row / whole;
  return b.advance(start, element, b.integer(panelElements() + offset));
}

void Operands::packRows(const Piece &tile, int64_t height, const Piece &block) {
  if (!t.pairs)
    return;
  int64_t whole = Partition::stepsOf(t.tiles.whole());
  Piece sums{tile.point, block.begin, block.end};
  if (rowsAlongSum()) {
    return forRuns(sums, [&](const Point &point, Value position, int64_t count, Value depth) {
      for (int64_t row : llvm::seq(height * whole))
        b.store(along(rowPoint(point, tile, row), t.a, position, count), packedRow(row, depth), wholeLanes());
    });
  }
  forPoints(sums, within(t.blocks), {}, [&](Point &point, Value depth, ValueRange) {
    for (int64_t row : llvm::seq(whole))
      b.store(across(rowPoint(point, tile, row), t.a, t.tiles.sweeps[t.tiles.cut].axis, tile.begin, {t.lanes, height}),
              packedRow(row, depth), wholeLanes());
    return Values();
  });
}

Values Operands::columnsAt(const Point &point, Panel panel, Value depth) {
  return llvm::map_to_vector(llvm::seq(vectorsOf(panel)), [&](int64_t vector) {
    return packs() ? b.load(rowOf(scratch, depth, vector * t.lanes), element, wholeLanes())
                   : across(point, t.b, laneAxis, panel.start, lanesOf(panel, vector), vector * t.lanes);
  });
}

Value Operands::factorAt(const Point &point, const Piece &tile, int64_t row, Value depth) {
  return b.splat(t.pairs ? b.load(packedRow(row, depth), element) : rowPoint(point, tile, row).value(t.a),
                 wholeLanes());
}

Value Operands::multiplyAdd(Value factor, Value column, Value sum) {
  if (!t.pairs)
    return b.elements.multiplyAdd(t.dtype, factor, column, sum);
  Values operands{sum};
  for (Value pairs : {column, factor})
    operands.push_back(LLVM::BitcastOp::create(b, VectorType::get(2 * t.lanes, b.getBF16Type()), pairs));
  return LLVM::CallIntrinsicOp::create(b, sum.getType(), b.getStringAttr("llvm.x86.avx512bf16.dpbf16ps.512"), operands)
      .getResult(0);
}

} // namespace gradc::cpu
