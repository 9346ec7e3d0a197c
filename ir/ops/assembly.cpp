#include "ir/analysis/guards.h"
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

namespace gradc {

Tensor cat(TensorList tensors, int64_t dim) {
  requireTensors(tensors);
  DType dtype = DType::boolean;
  for (Tensor each : tensors)
    dtype = promoteTypes(dtype, each.dtype());
  // PyTorch lets an empty vector stand for an empty piece of any shape.
  Tensor first = tensors[0];
  llvm::erase_if(tensors, [](Tensor each) { return each.shape() == Shape{0}; });
  if (tensors.empty())
    tensors.push_back(first);
  first = tensors[0];
  dim = existingDim(first, dim);
  for (Tensor &each : tensors) {
    if (each.rank() != first.rank() || resized(each, dim, 0) != resized(first, dim, 0))
      fail("{0} and {1} may differ only along dim {2}", first, each, dim);
    each = convert(each, dtype);
  }
  return prim::concat(tensors, dim);
}

static TensorList mapped(const TensorList &tensors, llvm::function_ref<Tensor(Tensor)> body) {
  requireTensors(tensors);
  return TensorList(llvm::map_range(tensors, body));
}

Tensor stack(TensorList tensors, int64_t dim) {
  auto raise = [&](Tensor each) {
    if (each.shape() != tensors[0].shape())
      fail("{0} and {1} must have the same shape", tensors[0], each);
    return unsqueeze(convert(each, resultType(each)), dim);
  };
  return cat(mapped(tensors, raise), dim);
}

Tensor hstack(TensorList tensors) {
  tensors = mapped(tensors, atleast_1d);
  return cat(tensors, tensors[0].rank() == 1 ? 0 : 1);
}

Tensor vstack(TensorList tensors) { return cat(mapped(tensors, atleast_2d), 0); }
Tensor dstack(TensorList tensors) { return cat(mapped(tensors, atleast_3d), 2); }

Tensor column_stack(TensorList tensors) {
  return cat(mapped(tensors, [](Tensor each) { return each.rank() < 2 ? reshape(each, {each.numel(), 1}) : each; }), 1);
}

/// Repeats along a new dimension at `at`, and merges that with `dim`, which it is beside.
static Tensor repeatAlong(Tensor input, int64_t dim, int64_t at, int64_t count) {
  requireRange(count, 0, "repeats");
  Shape shape = input.shape();
  shape.insert(shape.begin() + at, count);
  return flatten(spread(input, shape, at), dim, dim + 1);
}

Tensor repeat(Tensor input, Ints repeats) {
  if (repeats.size() < input.rank())
    fail("repeats is {0}, but it needs a number for each dimension of {1}", listed(repeats), input);
  while (input.rank() < repeats.size())
    input = unsqueeze(input, 0);
  for (auto [dim, count] : llvm::enumerate(repeats))
    input = count == 1 ? input : repeatAlong(input, dim, dim, count);
  return clone(input);
}

Tensor tile(Tensor input, Ints dims) {
  while (dims.size() < input.rank())
    dims.insert(dims.begin(), 1);
  return repeat(input, dims);
}

Tensor repeat_interleave(Tensor input, int64_t repeats, std::optional<int64_t> dim) {
  if (!dim)
    return repeat_interleave(flatten(input), repeats, 0);
  int64_t along = existingDim(input, *dim);
  return repeatAlong(input, along, along + 1, repeats);
}

Tensor repeat_interleave(Tensor input, Tensor repeats, std::optional<int64_t> dim, int64_t output_size) {
  if (!dim)
    return repeat_interleave(flatten(input), repeats, 0, output_size);
  if (isFloat(repeats.dtype()))
    fail("repeats is {0}, but it must hold integers", repeats);
  repeats = stretch(repeats, input.size(existingDim(input, *dim)));
  repeats = prim::check(repeats, all(repeats >= 0) & (sum(repeats) == output_size),
                        "repeats must add up to output_size, and none may be negative");
  return index_select(input, *dim, searchsorted(cumsum(repeats, 0), arange(output_size), false, true));
}

Tensor roll(Tensor input, Ints shifts, Ints dims) {
  if (dims.empty() && shifts.size() == 1)
    return reshape_as(roll(flatten(input), shifts, 0), input);
  if (shifts.size() != dims.size())
    fail("shifts {0} and dims {1} must be equally long", listed(shifts), listed(dims));
  for (auto [shift, dim] : llvm::zip_equal(shifts, dims)) {
    int64_t size = input.size(existingDim(input, dim)), cut = size - llvm::mod(shift, std::max<int64_t>(size, 1));
    noteGuard(Guard::quotient, shift, size);
    input = cut == size ? clone(input) : cat({slice(input, dim, cut), slice(input, dim, 0, cut)}, dim);
  }
  return input;
}

/// `count` elements to go before or after `input` along `dim`.
static Tensor border(Tensor input, int64_t dim, int64_t count, bool before, PadMode mode) {
  int64_t size = input.size(dim);
  if (mode == PadMode::reflect)
    return prim::slice(input, dim, before ? count : size - 2, count, -1);
  if (mode == PadMode::circular)
    return prim::slice(input, dim, before ? size - count : 0, count);
  return stretch(prim::slice(input, dim, before ? 0 : size - 1, 1), resized(input, dim, count));
}

/// Pads the last dimension. Each piece of the result goes through `finish`.
static Tensor padFromInside(Tensor input, int64_t before, int64_t after, PadMode mode,
                            llvm::function_ref<Tensor(Tensor)> finish = std::identity()) {
  int64_t dim = input.rank() - 1;
  auto crop = [&](Tensor whole) {
    int64_t start = std::min<int64_t>(before, 0);
    return place(whole, dim, start, whole.size(dim) + start + std::min<int64_t>(after, 0));
  };
  if (mode == PadMode::circular)
    input = crop(input);
  TensorList pieces{finish(input)};
  if (before > 0)
    pieces.insert(pieces.begin(), finish(border(input, dim, before, true, mode)));
  if (after > 0)
    pieces.push_back(finish(border(input, dim, after, false, mode)));
  return mode == PadMode::circular ? prim::concat(pieces, dim) : crop(prim::concat(pieces, dim));
}

Tensor pad(Tensor input, Ints pad, PadMode mode, std::optional<double> value) {
  if (pad.size() % 2 != 0 || pad.size() > 2 * input.rank())
    fail("pad is {0}, but it must hold a pair for each of the last dimensions of {1}", listed(pad), input);
  if (mode != PadMode::constant && value.value_or(0) != 0)
    fail("only the mode constant takes a value");
  for (int64_t amount : pad)
    requireRange(amount, -maxElements, "pad");
  Shape shape = input.shape(), starts(input.rank(), 0);
  for (size_t pair = 0; pair < pad.size() / 2; ++pair) {
    int64_t dim = input.rank() - 1 - pair;
    auto [fewer, more] = std::minmax(pad[2 * pair], pad[2 * pair + 1]);
    int64_t size = shape[dim] + (mode == PadMode::circular ? std::min<int64_t>(fewer, 0) : 0);
    starts[dim] = pad[2 * pair];
    shape[dim] += fewer + more;
    if (shape[dim] < 0)
      fail("pad {0} crops more than there is of dim {1}", listed(pad), dim);
    if (mode != PadMode::constant && more > 0 &&
        (size <= 0 || (mode == PadMode::reflect && more >= size) || (mode == PadMode::circular && more > size)))
      fail("padding of {0} is too much for dim {1} of {2} in this mode", more, dim, input);
  }
  if (mode == PadMode::constant)
    return clone(place(input, shape, starts, Shape(input.rank(), 1), value.value_or(0)));

  // The other dimensions only pick rows, so that each element is copied once.
  auto pickRows = [&](Tensor piece) {
    for (size_t pair = 1; pair < pad.size() / 2; ++pair) {
      int64_t dim = input.rank() - 1 - pair, before = pad[2 * pair], after = pad[2 * pair + 1];
      if (before == 0 && after == 0)
        continue;
      Tensor rows = padFromInside(prim::iota(input.size(dim), 0), before, after, mode);
      piece = prim::gather(piece, prim::broadcast(rows, resized(piece, dim, shape[dim]), dim),
                           pickingAlong(input.rank(), dim));
    }
    return piece;
  };
  return pad.empty() ? input : padFromInside(input, pad[0], pad[1], mode, pickRows);
}

Tensor select_scatter(Tensor input, Tensor src, int64_t dim, int64_t index) {
  dim = existingDim(input, dim);
  Tensor part = select(input, dim, index);
  if (!src.isNumber())
    requireShape(src, part.shape(), "src");
  Tensor everywhere = spread(conform(src, part.shape(), input.dtype()), input.shape(), dim);
  return where(positionsAmong(input.shape(), dim) == wrapIndex(input, dim, index), everywhere, input);
}

Tensor slice_scatter(Tensor input, Tensor src, int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end,
                     int64_t step) {
  dim = existingDim(input, dim);
  Tensor part = slice(input, dim, start, end, step);
  if (!src.isNumber())
    requireShape(src, part.shape(), "src");
  auto laid = [&](Tensor values, DType dtype) {
    int64_t size = input.size(dim);
    return place(conform(values, part.shape(), dtype), dim, sliceBound(start.value_or(0), size), size, step);
  };
  return where(laid(true, DType::boolean), laid(src, input.dtype()), input);
}

/// Which diagonal of the last two dimensions each element is on.
static Tensor diagonals(Tensor input) {
  requireRank(input, 2, abi::maxRank);
  Dims matrix = shapeOf(input.value()).take_back(2);
  return prim::iota(matrix, 1) - prim::iota(matrix, 0);
}

Tensor tril(Tensor input, int64_t diagonal) { return masked_fill(input, diagonals(input) > diagonal, 0); }
Tensor triu(Tensor input, int64_t diagonal) { return masked_fill(input, diagonals(input) < diagonal, 0); }

Tensor diag(Tensor input, int64_t diagonal) {
  requireRank(input, 1, 2);
  return input.rank() == 1 ? diag_embed(input, diagonal) : gradc::diagonal(input, diagonal);
}

Tensor diag_embed(Tensor input, int64_t offset, int64_t dim1, int64_t dim2) {
  requireRange(offset, -maxElements, "offset");
  int64_t last = existingDim(input, -1), size = input.size(last) + std::abs(offset);
  Tensor row = unsqueeze(place(input, last, std::max<int64_t>(offset, 0), size), last);
  Tensor rows = stretch(row, resized(row, last, size));
  return movedim(masked_fill(rows, diagonals(rows) != offset, 0), {-2, -1}, {dim1, dim2});
}

Tensor block_diag(TensorList tensors) {
  tensors = mapped(tensors, atleast_2d);
  int64_t width = 0, start = 0;
  for (Tensor block : tensors) {
    requireRank(block, 2, 2, "a block");
    width += block.size(1);
  }
  for (Tensor &block : tensors)
    block = place(block, 1, std::exchange(start, start + block.size(1)), width);
  return cat(tensors, 0);
}

} // namespace gradc
