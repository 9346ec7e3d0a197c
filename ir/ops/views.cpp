#include "ir/analysis/guards.h"
#include "ir/ops/support/ops.h"

namespace gradc {

/// `sizes`, with its -1 replaced so that they multiply to `count`. Messages cite `input`.
static Shape inferred(Tensor input, Dims sizes, int64_t count) {
  if (llvm::count(sizes, -1) > 1 || llvm::any_of(sizes, [](int64_t size) { return size < -1; }))
    fail("the sizes are {0}, but only one may be -1, and none less", listed(sizes));
  Shape shape(sizes);
  auto *unknown = llvm::find(shape, -1);
  if (unknown != shape.end())
    *unknown = 1;
  int64_t known = prim::tensorType(shape, input.dtype()).getNumElements();
  if (unknown != shape.end() && known != 0)
    *unknown = count / known;
  if (product(shape) != count || (unknown != shape.end() && known == 0))
    fail("the sizes {0} do not fit {1}: they must multiply to {2}", listed(sizes), input, count);
  return shape;
}

Tensor reshape(Tensor input, Ints shape) { return prim::reshape(input, inferred(input, shape, input.numel())); }
Tensor view(Tensor input, Ints size) { return reshape(input, size); }
Tensor reshape_as(Tensor input, Tensor other) { return reshape(input, other.shape()); }
Tensor view_as(Tensor input, Tensor other) { return reshape_as(input, other); }

/// Reshapes the dimensions from `first` up to `end` to `sizes`.
static Tensor replaceDims(Tensor input, int64_t first, int64_t end, Dims sizes) {
  Shape shape = input.shape();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), sizes.begin(), sizes.end());
  return prim::reshape(input, shape);
}

Tensor flatten(Tensor input, int64_t start_dim, int64_t end_dim) {
  int64_t first = wrapDim(input, start_dim), end = wrapDim(input, end_dim) + 1;
  if (first >= end)
    fail("start_dim {0} comes after end_dim {1} in {2}", start_dim, end_dim, input);
  end = std::min(end, input.rank());
  return replaceDims(input, first, end, product(sizesAt(input, dimRange(first, end))));
}

Tensor unflatten(Tensor input, int64_t dim, Ints sizes) {
  dim = existingDim(input, dim);
  return replaceDims(input, dim, dim + 1, inferred(input, sizes, input.size(dim)));
}

Tensor ravel(Tensor input) { return flatten(input); }

Tensor squeeze(Tensor input, std::optional<Ints> dim) {
  Shape dims = dim ? wrapDims(input, *dim) : dimRange(0, input.rank()), shape;
  for (auto [index, size] : llvm::enumerate(input.shape()))
    if (size != 1 || !llvm::is_contained(dims, index))
      shape.push_back(size);
  return prim::reshape(input, shape);
}

Tensor unsqueeze(Tensor input, int64_t dim) {
  dim = wrapDim(input, dim, 1);
  return replaceDims(input, dim, dim, 1);
}

Tensor atleast_1d(Tensor input) { return input.rank() < 1 ? unsqueeze(input, 0) : input; }
Tensor atleast_2d(Tensor input) { return input.rank() < 2 ? unsqueeze(atleast_1d(input), 0) : input; }
Tensor atleast_3d(Tensor input) { return input.rank() < 3 ? unsqueeze(atleast_2d(input), -1) : input; }

Tensor permute(Tensor input, Ints dims) {
  if (dims.size() != input.rank())
    fail("the dims {0} must name each dimension of {1} once", listed(dims), input);
  return prim::transpose(input, wrapDims(input, dims));
}

Tensor transpose(Tensor input, int64_t dim0, int64_t dim1) {
  Shape order = dimRange(0, input.rank());
  if (int64_t a = wrapDim(input, dim0), b = wrapDim(input, dim1); a != b)
    std::swap(order[a], order[b]);
  return prim::transpose(input, order);
}

Tensor t(Tensor input) {
  requireRank(input, 0, 2);
  return transpose(input, 0, -1);
}

Tensor adjoint(Tensor input) { return transpose(input, -2, -1); }

Tensor movedim(Tensor input, Ints source, Ints destination) {
  if (source.size() != destination.size())
    fail("source {0} and destination {1} must be equally long", listed(source), listed(destination));
  Shape from = wrapDims(input, source), to = wrapDims(input, destination), order(input.rank());
  from.append(prim::otherDims(input.rank(), from));
  to.append(prim::otherDims(input.rank(), to));
  for (int64_t i = 0; i < input.rank(); ++i)
    order[to[i]] = from[i];
  return prim::transpose(input, order);
}

Tensor expand(Tensor input, Ints size) {
  for (auto [wanted, own] : llvm::zip(llvm::reverse(size), llvm::reverse(shapeOf(input.value()))))
    wanted = wanted == -1 ? own : wanted;
  return size == input.shape() ? prim::reshape(input, size) : stretch(input, size);
}

Tensor expand_as(Tensor input, Tensor other) { return expand(input, other.shape()); }
Tensor broadcast_to(Tensor input, Ints size) { return expand(input, size); }

TensorList broadcast_tensors(TensorList tensors) {
  requireTensors(tensors);
  Shape shape = broadcastShape(tensors);
  return TensorList(llvm::map_range(tensors, [&](Tensor each) { return expand(each, shape); }));
}

TensorList meshgrid(TensorList tensors, GridIndexing indexing) {
  requireTensors(tensors);
  Shape axes = dimRange(0, tensors.size()), shape(tensors.size());
  if (indexing == GridIndexing::xy && axes.size() > 1)
    std::swap(axes[0], axes[1]);
  for (auto [each, axis] : llvm::zip_equal(tensors, axes)) {
    requireRank(each, 0, 1, "a tensor");
    shape[axis] = each.numel();
  }
  for (auto [each, axis] : llvm::zip_equal(tensors, axes))
    each = prim::broadcast(atleast_1d(each), shape, axis);
  return tensors;
}

Tensor select(Tensor input, int64_t dim, int64_t index) {
  dim = existingDim(input, dim);
  return squeeze(prim::slice(input, dim, wrapIndex(input, dim, index), 1), dim);
}

Tensor narrow(Tensor input, int64_t dim, int64_t start, int64_t length) {
  dim = existingDim(input, dim);
  int64_t size = input.size(dim), first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first)
    fail("{0} elements from {1} are out of range for dim {2} of {3}", length, start, dim, input);
  return prim::slice(input, dim, first, length);
}

Tensor slice(Tensor input, int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) {
  dim = existingDim(input, dim);
  requireRange(step, 1, "step");
  auto clamped = [&](int64_t bound) {
    noteGuard(Guard::bound, bound, 0);
    noteGuard(Guard::bound, std::abs(static_cast<double>(bound)), input.size(dim));
    return sliceBound(bound, input.size(dim));
  };
  int64_t first = clamped(start.value_or(0)), stop = clamped(end.value_or(INT64_MAX));
  noteGuard(Guard::bound, first, stop);
  noteGuard(Guard::quotient, stop - first, step);
  return prim::slice(input, dim, first, llvm::divideCeilSigned(std::max(stop, first) - first, step), step);
}

Tensor diagonal(Tensor input, int64_t offset, int64_t dim1, int64_t dim2) {
  requireRank(input, 2, abi::maxRank);
  requireRange(offset, -maxElements, "offset");
  Tensor matrices = movedim(input, {dim1, dim2}, {-2, -1});
  int64_t row = std::max<int64_t>(-offset, 0), column = std::max<int64_t>(offset, 0), width = matrices.size(-1);
  int64_t count = std::max<int64_t>(std::min(matrices.size(-2) - row, width - column), 0);
  return prim::slice(flatten(matrices, -2), input.rank() - 2, count ? row * width + column : 0, count, width + 1);
}

Tensor flip(Tensor input, Ints dims) {
  Shape starts(input.rank(), 0), steps(input.rank(), 1);
  for (int64_t dim : wrapDims(input, dims)) {
    if (input.rank() > 0 && input.size(dim) > 1) {
      starts[dim] = input.size(dim) - 1;
      steps[dim] = -1;
    }
  }
  return prim::slice(input, input.shape(), starts, steps);
}

Tensor fliplr(Tensor input) { return flip(input, 1); }
Tensor flipud(Tensor input) { return flip(input, 0); }

Tensor rot90(Tensor input, int64_t k, Ints dims) {
  if (wrapDims(input, dims).size() != 2)
    fail("dims is {0}, but it must name two dimensions", listed(dims));
  noteGuard(Guard::quotient, k, 4);
  int64_t turns = llvm::mod(k, 4);
  if (turns % 2 == 0)
    return turns == 0 ? clone(input) : flip(input, dims);
  return transpose(flip(input, dims[turns == 1]), dims[0], dims[1]);
}

/// Each piece is an op, so their number is limited.
static void requirePieces(int64_t count, const char *name) { requireRange(count, 1, name, 1 << 16); }

TensorList split(Tensor tensor, int64_t split_size_or_sections, int64_t dim) {
  int64_t size = tensor.size(existingDim(tensor, dim)), each = split_size_or_sections;
  if (size == 0)
    return {tensor};
  requireRange(each, 1, "the size of a piece");
  noteGuard(Guard::quotient, size, each);
  int64_t count = llvm::divideCeilSigned(size, each);
  requirePieces(count, "the number of pieces");
  Shape sizes(count, each);
  sizes.back() = size - (count - 1) * each;
  return split_with_sizes(tensor, sizes, dim);
}

TensorList split(Tensor tensor, Ints split_size_or_sections, int64_t dim) {
  return split_with_sizes(tensor, split_size_or_sections, dim);
}

TensorList split_with_sizes(Tensor input, Ints split_sizes, int64_t dim) {
  dim = existingDim(input, dim);
  for (int64_t size : split_sizes)
    requireRange(size, 0, "the size of a piece");
  if (llvm::sum_of(split_sizes) != input.size(dim))
    fail("the sizes {0} must add up to dim {1} of {2}", listed(split_sizes), dim, input);
  TensorList pieces;
  int64_t start = 0;
  for (int64_t size : split_sizes)
    pieces.push_back(prim::slice(input, dim, std::exchange(start, start + size), size));
  return pieces;
}

TensorList tensor_split(Tensor input, int64_t sections, int64_t dim) {
  requirePieces(sections, "sections");
  int64_t size = input.size(existingDim(input, dim));
  Shape sizes(llvm::map_range(llvm::seq(sections), [&](int64_t i) { return size / sections + (i < size % sections); }));
  return split_with_sizes(input, sizes, dim);
}

TensorList tensor_split(Tensor input, Ints indices, int64_t dim) {
  indices.push_back(INT64_MAX);
  TensorList pieces;
  int64_t start = 0;
  for (int64_t end : indices)
    pieces.push_back(slice(input, dim, std::exchange(start, end), end));
  return pieces;
}

static TensorList equalPieces(Tensor input, int64_t sections, int64_t dim) {
  TensorList pieces = tensor_split(input, sections, dim);
  if (input.size(dim) % sections != 0)
    fail("dim {0} of {1} does not divide into {2} sections", dim, input, sections);
  return pieces;
}

TensorList hsplit(Tensor input, int64_t sections) { return equalPieces(input, sections, input.rank() > 1); }
TensorList vsplit(Tensor input, int64_t sections) { return equalPieces(input, sections, 0); }

TensorList chunk(Tensor input, int64_t chunks, int64_t dim) {
  requirePieces(chunks, "chunks");
  int64_t size = input.size(existingDim(input, dim));
  return size == 0 ? tensor_split(input, chunks, dim) : split(input, llvm::divideCeilSigned(size, chunks), dim);
}

TensorList unbind(Tensor input, int64_t dim) {
  int64_t size = input.size(existingDim(input, dim));
  requirePieces(size, "the number of pieces");
  return TensorList(llvm::map_range(llvm::seq(size), [&](int64_t index) { return select(input, dim, index); }));
}

Tensor pixel_shuffle(Tensor input, int64_t upscale_factor) {
  requireRank(input, 3, abi::maxRank);
  requireRange(upscale_factor, 1, "upscale_factor");
  Tensor blocks = movedim(unflatten(input, -3, {-1, upscale_factor, upscale_factor}), {-4, -3}, {-3, -1});
  return flatten(flatten(blocks, -2), -3, -2);
}

Tensor pixel_unshuffle(Tensor input, int64_t downscale_factor) {
  requireRank(input, 3, abi::maxRank);
  requireRange(downscale_factor, 1, "downscale_factor");
  Tensor blocks = unflatten(unflatten(input, -2, {-1, downscale_factor}), -1, {-1, downscale_factor});
  return flatten(movedim(blocks, {-3, -1}, {-4, -3}), -5, -3);
}

Tensor channel_shuffle(Tensor input, int64_t groups) {
  requireRank(input, 3, abi::maxRank);
  requireRange(groups, 1, "groups");
  return flatten(transpose(unflatten(input, 1, {groups, -1}), 1, 2), 1, 2);
}

} // namespace gradc
