// Winograd's minimal filtering for 3 by 3 convolutions in float32. Tiles of the image and the filters are each moved to
// a basis in which a tile of n by n results takes (n + 2)^2 products and not 9 n^2. Every step is a contraction.
// The change of basis mixes all the pixels of a tile. Where that would show in the results, the tile is convolved
// directly.
#include "codegen/target/costs.h"
#include "ir/analysis/access.h"
#include "ir/graph/entries.h"
#include "ir/graph/loop.h"
#include "ir/graph/primitives.h"
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"
#include "passes/graph/winograd_guard.h"
#include "passes/passes.h"

using namespace mlir;

namespace gradc {
namespace {

constexpr int64_t taps = 3;
constexpr int64_t fewestGroups = 4;

/// The three changes of basis for `side` results, by Toom and Cook's interpolation at some points and at infinity.
struct Bases {
  explicit Bases(int64_t side) {
    // These round less than the usual 0, ±1, ±2.
    ArrayRef<double> points = ArrayRef(allPoints).take_front(side + 1);
    int64_t size = side + 2;
    std::vector<float> toImage, toFilter, toResult;
    for (int64_t j : llvm::seq(size)) {
      bool finite = j < points.size();
      std::vector<double> polynomial(size);
      polynomial[0] = 1;
      double scale = 1;
      for (auto [l, root] : llvm::enumerate(points)) {
        if (l == j)
          continue;
        for (int64_t power = size - 1; power >= 0; --power)
          polynomial[power] = (power > 0 ? polynomial[power - 1] : 0) - root * polynomial[power];
        scale *= finite ? points[j] - root : 1;
      }
      llvm::append_range(toImage, polynomial);
      for (int64_t k : llvm::seq(taps))
        toFilter.push_back(finite ? std::pow(points[j], k) / scale : k == taps - 1);
      for (int64_t i : llvm::seq(side))
        toResult.push_back(finite ? std::pow(points[j], i) : i == side - 1);
    }
    auto table = [&](ArrayRef<float> values) {
      Shape shape{size, static_cast<int64_t>(values.size()) / size};
      return prim::constant(DenseElementsAttr::get(prim::tensorType(shape, DType::float32), values));
    };
    image = table(toImage);
    filter = table(toFilter);
    result = table(toResult);
  }

  static constexpr double allPoints[] = {0, 1, -1, 0.5, -2};
  Tensor image, filter, result;
};

/// In `equation`, t stands for the letters that number the tiles.
Tensor contract(StringRef equation, Tensor lhs, Tensor rhs, StringRef t = "") {
  return prim::contract(Equation::parse(llvm::join(llvm::split(equation, 't'), t)), lhs, rhs);
}

int64_t tilesOf(ConvolveOp op, int64_t side) {
  Tensor result = op.result();
  return result.size(0) * llvm::divideCeil(result.size(2), side) * llvm::divideCeil(result.size(3), side);
}

/// Parallel loops do not nest in others.
bool goesByGroups(ConvolveOp op, int64_t side, const CpuCosts &costs) {
  return tilesOf(op, side) >= fewestGroups * costs.smallestWinogradGroup && isa<EntryOp>(op->getParentOp());
}

/// The side of the tiles, or zero if the plain convolution is as fast.
int64_t chooseSide(ConvolveOp op, bool fixedFilters, const CpuCosts &costs) {
  Tensor weight = op.operand(1);
  auto ones = [](Dims values) { return values == Dims({1, 1}); };
  if (weight.dtype() != DType::float32 || weight.rank() != 4 || weight.size(2) != taps || weight.size(3) != taps ||
      op.getGroups() != 1 || !ones(op.getStrides()) || !ones(op.getSpacings()) || !ones(op.getDilations()) ||
      op.result().numel() == 0 || weight.numel() == 0)
    return 0;
  double in = weight.size(1), out = weight.size(0), best = costs.directConvolution(tilesOf(op, 1), in, out);
  int64_t chosen = 0;
  for (int64_t side : {2, 4})
    if (double cost = costs.winograd(side, tilesOf(op, side), in, out, fixedFilters, goesByGroups(op, side, costs));
        cost < best)
      std::tie(best, chosen) = std::tie(cost, side);
  return chosen;
}

/// From tiles of the image, [t, c, i, j], to tiles of the result, [t, p, q, f].
Tensor convolveTiles(Tensor tiles, Tensor filters, const Bases &bases, StringRef t) {
  auto step = [&](StringRef equation, Tensor lhs, Tensor rhs) { return contract(equation, lhs, rhs, t); };
  tiles = step("bj,tajc->abtc", bases.image, step("ai,tcij->tajc", bases.image, tiles));
  return step("bq,tpbf->tpqf", bases.result,
              step("ap,abtf->tpbf", bases.result, step("abtc,abcf->abtf", tiles, filters)));
}

/// `fast` is [t..., p, q, f]. Its `unsafe` tiles are replaced, by a convolution that runs only if `needed`.
Tensor withDirectTiles(Tensor fast, Tensor unsafe, Tensor needed, function_ref<Tensor()> tiles, Tensor weight,
                       StringRef t) {
  LoopOp loop = buildLoop(1, false, {}, prim::reshape(needed, {1}), [&](ArrayRef<Tensor>, ArrayRef<Tensor>) {
    int64_t rows = t.size() + 1;
    Tensor windows = prim::window(prim::window(tiles(), rows, taps, 1), rows + 1, taps, 1);
    return TensorList{contract("tcpqij,fcij->tpqf", windows, redoViews(weight), t)};
  });
  loop.setPredicated(true);
  return prim::apply<SelectOp>(prim::broadcast(unsafe, fast.shape(), prim::otherDims(t.size(), {})),
                               prim::reshape(loop.getResult(0), fast.shape()), fast);
}

/// One convolution, by tiles.
class Convolution {
public:
  Convolution(ConvolveOp op, int64_t side, bool keepsTies, const CpuCosts &costs)
      : op(op), costs(costs), side(side), bases(side), shape(op.result().shape()),
        counts{llvm::divideCeilSigned(shape[2], side), llvm::divideCeilSigned(shape[3], side)} {
    Sliding tiling{Shape(op.getStarts()), {1, 1}, {side, side}, {1, 1}};
    windows = tiling.windows(op.operand(0), counts, {side + 2, side + 2});
    filters = contract("bj,ajcf->abcf", bases.filter, contract("ai,fcij->ajcf", bases.filter, op.operand(1)));
    unsafe = unsafeTiles(op, counts, side, keepsTies);
  }

  Tensor result() {
    Tensor tiles = goesByGroups(op, side, costs) ? byGroups() : allAtOnce();
    Tensor whole = flatten(flatten(prim::transpose(tiles, {0, 5, 1, 3, 2, 4}), 4, 5), 2, 3);
    return prim::slice(whole, shape, Shape(4, 0), Shape(4, 1));
  }

private:
  Tensor allAtOnce() {
    Tensor tiles = movedim(windows, 1, 3);
    return withDirectTiles(
        convolveTiles(tiles, filters, bases, "nxy"), unsafe, any(unsafe), [&] { return redoViews(tiles); },
        op.operand(1), "nxy");
  }

  /// Many tiles go through all the steps a group at a time, while they are in cache.
  Tensor byGroups() {
    Shape grid = sizesAt(windows, {0, 2, 3});
    int64_t count = product(grid);
    int64_t groups =
        std::max<int64_t>(llvm::alignTo(llvm::divideCeil(count, costs.largestWinogradGroup), 2), fewestGroups);
    int64_t size = llvm::divideCeil(count, groups);
    Tensor marks = prim::reshape(prim::pad(flatten(unsafe), 0, 0, groups * size), {groups, size});
    TensorList sequences{prim::iota({groups}, 0), marks, any(marks, 1)};
    LoopOp loop = buildLoop(groups, false, {}, sequences, [&](ArrayRef<Tensor>, ArrayRef<Tensor> group) {
      auto tiles = [&] { return tilesFrom(group[0] * size, size); };
      return TensorList{
          withDirectTiles(convolveTiles(tiles(), filters, bases, "t"), group[1], group[2], tiles, op.operand(1), "t")};
    });
    loop.setParallel(true);
    return unflatten(narrow(flatten(loop.getResult(0), 0, 1), 0, 0, count), 0, grid);
  }

  /// [t, c, i, j]. The last group may run over the end, where a gather reads the last sample again.
  Tensor tilesFrom(Tensor first, int64_t size) {
    Shape grid = sizesAt(windows, {0, 2, 3}), tiles = sizesAt(windows, {0, 1, 4, 5});
    tiles[0] = size;
    Tensor number = first + prim::iota({size}, 0);
    TensorList place(grid.size());
    for (size_t dim : llvm::reverse(llvm::seq(grid.size()))) {
      place[dim] = prim::broadcast(dim == 0 ? number : fmod(number, grid[dim]), tiles, 0);
      number = prim::apply<DivOp>(number, full_like(number, grid[dim]));
    }
    return prim::gather(redoViews(windows), place, {-1, 1, -1, -1, 2, 3});
  }

  ConvolveOp op;
  const CpuCosts &costs;
  int64_t side;
  Bases bases;
  Shape shape, counts;
  /// The image's tiles, [n, c, x, y, i, j].
  Tensor windows;
  Tensor filters, unsafe;
};

} // namespace

void useWinograd(ModuleOp module, const PassOptions &options) {
  if (!options.optimize || options.target.gpu || options.target.multipliesInBf16)
    return;
  CpuCosts costs{options.target};
  for (auto entry : module.getOps<EntryOp>()) {
    eraseDeadOps(entry);
    bool keepsTies = showsTies(entry);
    rewriteOps(entry, [&](Operation *op) {
      auto convolve = dyn_cast<ConvolveOp>(op);
      bool fixedFilters = convolve && isInference(entry) && stateBehind(viewed(convolve.getWeight()));
      int64_t side = convolve ? chooseSide(convolve, fixedFilters, costs) : 0;
      return side != 0 ? Convolution(convolve, side, keepsTies, costs).result() : Tensor();
    });
  }
}

} // namespace gradc
