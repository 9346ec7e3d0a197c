#include "ir/graph/loop.h"
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

#include <cmath>

namespace gradc {

static Tensor smaller(Tensor a, Tensor b) { return (a < b) | (isnan(b) & ~isnan(a)); }

namespace {
/// Elements with their first positions, which break ties.
struct Entries {
  Tensor keys, positions;

  Tensor precede(const Entries &other, bool descending) const {
    Tensor less = smaller(keys, other.keys), greater = smaller(other.keys, keys);
    return where(less | greater, descending ? greater : less, positions < other.positions);
  }
};
} // namespace

/// An element's place is the number of those that precede it.
static Tensor orderByCounting(Tensor input, int64_t dim, bool descending) {
  Tensor positions = positionsAmong(input.shape(), dim);
  auto paired = [&](int64_t at) { return Entries{unsqueeze(input, at), unsqueeze(positions, at)}; };
  Tensor places = sum(paired(dim + 1).precede(paired(dim), descending), dim, false, positions.dtype());
  return prim::scatter(Combiner::replace, zeros_like(positions), positions, places, pickingAlong(input.rank(), dim));
}

/// `input`, made up to `size` with what sorts last.
static Tensor filledUp(Tensor input, int64_t dim, int64_t size, bool descending) {
  return place(input, dim, 0, size, 1, descending ? -INFINITY : isFloat(input.dtype()) ? NAN : INFINITY);
}

/// A bitonic network. Most of its stages compare near neighbours, so it works on the transpose of the row as `lanes`
/// runs. Those stages then exchange whole vectors, and only the few others look each element up.
static Tensor orderByNetwork(Tensor input, int64_t dim, bool descending) {
  constexpr int64_t lanes = 16;
  int64_t size = llvm::PowerOf2Ceil(input.size(dim)), run = size / lanes;
  auto inMemory = [&](int64_t bit) { return bit < run ? bit * lanes : bit < size ? bit / run : 0; };
  Tensor keys = filledUp(input, dim, size, descending), here = positionsAmong(keys.shape(), dim);
  int64_t inner = product(shapeOf(keys.value()).drop_front(dim + 1));
  Entries own{keys, here};
  for (int64_t block = 2; block <= size; block *= 2) {
    for (int64_t step = block / 2; step > 0; step /= 2) {
      int64_t distance = inMemory(step);
      auto across = [&](Tensor each) {
        if (distance < lanes)
          return prim::gather(each, here ^ distance, pickingAlong(input.rank(), dim));
        return reshape_as(flip(reshape(each, {-1, 2, distance * inner}), 1), each);
      };
      Entries partner{across(own.keys), across(own.positions)};
      Tensor keeps = own.precede(partner, descending) == (((here & distance) == 0) == ((here & inMemory(block)) == 0));
      own = {where(keeps, own.keys, partner.keys), where(keeps, own.positions, partner.positions)};
    }
  }
  Tensor order = reshape_as(transpose(reshape(own.positions, {-1, run, lanes, inner}), 1, 2), keys);
  return narrow(order, dim, 0, input.size(dim));
}

Tensor argsort(Tensor input, int64_t dim, bool descending, bool) {
  dim = wrapDim(input, dim);
  if (input.rank() == 0 || input.numel() == 0)
    return zeros_like(input, DType::int64);
  // Counting takes n^2 comparisons but is one kernel, where the network takes a kernel for each of its many stages.
  constexpr int64_t mostCounted = 512;
  return long_((input.size(dim) <= mostCounted ? orderByCounting : orderByNetwork)(input, dim, descending));
}

/// The positions of the first `count` in order. Each round finds the first of those that follow the last one found.
static Tensor orderByRounds(Tensor input, int64_t dim, bool descending, int64_t count) {
  Tensor positions = positionsAmong(input.shape(), dim);
  int64_t size = input.size(dim);
  Shape rows(typeWithout(input, dim).getShape());
  auto round = [&](llvm::ArrayRef<Tensor> last, llvm::ArrayRef<Tensor>) {
    auto back = [&](Tensor each) { return spread(each, input.shape(), dim); };
    Entries own{input, positionsAmong(input.shape(), dim)};
    Tensor left = back(last[1] < 0) | Entries{back(last[0]), back(last[1])}.precede(own, descending);
    // NaN is the largest. It never equals the best, and so comes after those that do.
    Tensor worst = prim::full(input.shape(), descending ? -INFINITY : INFINITY, input.dtype());
    Tensor best = prim::reduce(descending ? Combiner::max : Combiner::min,
                               where(descending ? left : left & ~isnan(input), input, worst), dim);
    Tensor ranks = where(input == back(best), own.positions, where(isnan(input), own.positions + size, 2 * size));
    Tensor first = prim::reduce(Combiner::min, where(left, ranks, 2 * size), dim);
    Tensor found = where(first < size, first, first - size);
    return TensorList{isFloat(input.dtype()) ? where(first < size, best, NAN) : best, found, found};
  };
  TensorList start{prim::full(rows, 0, input.dtype()), prim::full(rows, -1, positions.dtype())};
  return long_(movedim(buildLoop(count, false, start, {}, round).getResult(2), 0, dim));
}

static Tensor firstInOrder(Tensor input, int64_t dim, bool descending, int64_t count);

/// The first `count` lie in the `count` blocks whose own first elements come first.
static Tensor orderByBlocks(Tensor input, int64_t dim, bool descending, int64_t count, int64_t block) {
  Tensor whole = filledUp(input, dim, llvm::alignTo(input.size(dim), block), descending);
  Tensor blocks = unflatten(whole, dim, {-1, block}), leaders;
  if (descending || !isFloat(input.dtype()))
    leaders = prim::reduce(descending ? Combiner::max : Combiner::min, blocks, dim + 1);
  else
    leaders = where(all(isnan(blocks), dim + 1), NAN, amin(where(isnan(blocks), INFINITY, blocks), dim + 1));
  // The blocks stay in their own order, which breaks ties.
  Tensor chosen = sort(firstInOrder(leaders, dim, descending, count), dim)[0];
  Shape shape = resized(blocks, dim, count), along = pickingAlong(input.rank(), dim);
  Tensor positions = flatten(spread(chosen, shape, dim + 1) * block + prim::iota(shape, dim + 1), dim, dim + 1);
  return prim::gather(positions, firstInOrder(prim::gather(whole, positions, along), dim, descending, count), along);
}

/// The positions of the first `count` in order.
static Tensor firstInOrder(Tensor input, int64_t dim, bool descending, int64_t count) {
  constexpr int64_t mostRounds = 128, longestRow = 1 << 28, longRow = 4096, smallestBlock = 4;
  int64_t size = input.size(dim);
  if (input.numel() == 0 || count == 0)
    return narrow(argsort(input, dim, descending), dim, 0, count);
  int64_t block = llvm::bit_floor<uint64_t>(std::sqrt(size / count));
  if (size >= longRow && block >= smallestBlock && count > 1 && input.rank() < abi::maxRank - 1)
    return orderByBlocks(input, dim, descending, count, block);
  if (count <= std::min(size / 8, mostRounds) && size <= longestRow)
    return orderByRounds(input, dim, descending, count);
  return narrow(argsort(input, dim, descending), dim, 0, count);
}

/// The `count` sorted elements from place `first`, and their positions.
static TensorList sortedPart(Tensor input, int64_t dim, bool descending, int64_t first, int64_t count) {
  if (input.rank() == 0)
    return {clone(input), argsort(input, dim, descending)};
  dim = wrapDim(input, dim);
  Tensor order = narrow(firstInOrder(detach(input), dim, descending, first + count), dim, first, count);
  return {prim::gather(input, order, pickingAlong(input.rank(), dim)), order};
}

static int64_t rowSize(Tensor input, int64_t dim) { return atleast_1d(input).size(wrapDim(input, dim)); }

TensorList sort(Tensor input, int64_t dim, bool descending, bool) {
  return sortedPart(input, dim, descending, 0, rowSize(input, dim));
}

Tensor msort(Tensor input) { return sort(input, 0)[0]; }

TensorList topk(Tensor input, int64_t k, int64_t dim, bool largest, bool) {
  requireRange(k, 0, "k", rowSize(input, dim));
  return sortedPart(input, dim, largest, 0, k);
}

TensorList kthvalue(Tensor input, int64_t k, int64_t dim, bool keepdim) {
  requireRange(k, 1, "k", rowSize(input, dim));
  TensorList found = sortedPart(input, dim, false, k - 1, 1);
  return keepdim ? found : TensorList{squeeze(found[0], dim), squeeze(found[1], dim)};
}

Tensor median(Tensor input) { return median(flatten(input), 0)[0]; }

TensorList median(Tensor input, int64_t dim, bool keepdim) {
  TensorList largest = max(input, dim, keepdim), middle = kthvalue(input, (rowSize(input, dim) + 1) / 2, dim, keepdim);
  Tensor hasNan = isnan(largest[0]);
  return {where(hasNan, largest[0], middle[0]), where(hasNan, largest[1], middle[1])};
}

Tensor searchsorted(Tensor sorted_sequence, Tensor input, bool out_int32, bool right, std::optional<Side> side,
                    Tensor sorter) {
  requireRank(sorted_sequence, 1, abi::maxRank, "sorted_sequence");
  if (right && side == Side::left)
    fail("side is left, but right is set");
  right |= side == Side::right;
  if (sorter)
    sorted_sequence = gather(sorted_sequence, -1, sorter);
  int64_t last = sorted_sequence.rank() - 1, size = sorted_sequence.size(last);
  if (last > 0 && (input.rank() != last + 1 || resized(input, last, size) != sorted_sequence.shape()))
    fail("{0} and {1} may differ only along the last dimension", sorted_sequence, input);
  Tensor passed = zeros_like(input, DType::int64);
  for (int64_t step = llvm::bit_floor<uint64_t>(size); step > 0; step /= 2) {
    Tensor probe = prim::gather(sorted_sequence, passed + (step - 1), pickingAlong(last + 1, last));
    Tensor stops = right ? probe > input : probe >= input;
    passed = where(stops | (passed + step > size), passed, passed + step);
  }
  return out_int32 ? int_(passed) : passed;
}

Tensor bucketize(Tensor input, Tensor boundaries, bool out_int32, bool right) {
  requireRank(boundaries, 1, 1, "boundaries");
  return searchsorted(boundaries, input, out_int32, right);
}

} // namespace gradc
