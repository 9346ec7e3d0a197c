// The same elements in another shape or order.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The same elements in `shape`, where one size may be -1.
Tensor reshape(Tensor input, Ints shape);
/// `reshape`.
Tensor view(Tensor input, Ints size);
/// The same elements in the shape of `other`.
Tensor reshape_as(Tensor input, Tensor other);
/// `reshape_as`.
Tensor view_as(Tensor input, Tensor other);
/// Merges a run of dimensions.
Tensor flatten(Tensor input, int64_t start_dim = 0, int64_t end_dim = -1);
/// Splits one dimension into several.
Tensor unflatten(Tensor input, int64_t dim, Ints sizes);
/// All elements in one dimension.
Tensor ravel(Tensor input);
/// Drops dimensions of size 1.
Tensor squeeze(Tensor input, std::optional<Ints> dim = {});
/// Adds a dimension of size 1.
Tensor unsqueeze(Tensor input, int64_t dim);
/// `input` with at least one dimension.
Tensor atleast_1d(Tensor input);
/// `input` with at least two dimensions.
Tensor atleast_2d(Tensor input);
/// `input` with at least three dimensions.
Tensor atleast_3d(Tensor input);

/// Reorders the dimensions.
Tensor permute(Tensor input, Ints dims);
/// Swaps two dimensions.
Tensor transpose(Tensor input, int64_t dim0, int64_t dim1);
/// Transposes a matrix.
Tensor t(Tensor input);
/// Swaps the last two dimensions.
Tensor adjoint(Tensor input);
/// Moves dimensions to new places.
Tensor movedim(Tensor input, Ints source, Ints destination);
/// Repeats dimensions of size 1. A size of -1 is kept.
Tensor expand(Tensor input, Ints size);
/// Expands to the shape of `other`.
Tensor expand_as(Tensor input, Tensor other);
/// `expand`.
Tensor broadcast_to(Tensor input, Ints size);
/// Expands each to their common shape.
TensorList broadcast_tensors(TensorList tensors);
/// The coordinates of a grid, from those along each axis.
TensorList meshgrid(TensorList tensors, GridIndexing indexing = GridIndexing::ij);

/// One position along `dim`, which is dropped.
Tensor select(Tensor input, int64_t dim, int64_t index);
/// `length` positions along `dim`.
Tensor narrow(Tensor input, int64_t dim, int64_t start, int64_t length);
/// Python's `start:end:step` along `dim`.
Tensor slice(Tensor input, int64_t dim = 0, std::optional<int64_t> start = {}, std::optional<int64_t> end = {},
             int64_t step = 1);
/// A diagonal of two dimensions, as the last dimension.
Tensor diagonal(Tensor input, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Reverses along `dims`.
Tensor flip(Tensor input, Ints dims);
/// Reverses along dimension 1.
Tensor fliplr(Tensor input);
/// Reverses along dimension 0.
Tensor flipud(Tensor input);
/// Turns by `k` right angles in the plane of `dims`.
Tensor rot90(Tensor input, int64_t k = 1, Ints dims = {0, 1});
/// Cuts into pieces of one size, and what is left.
TensorList split(Tensor tensor, int64_t split_size_or_sections, int64_t dim = 0);
/// Cuts into pieces of the given sizes.
TensorList split(Tensor tensor, Ints split_size_or_sections, int64_t dim = 0);
/// Cuts into pieces of the given sizes.
TensorList split_with_sizes(Tensor input, Ints split_sizes, int64_t dim = 0);
/// Cuts into `sections` pieces of nearly one size.
TensorList tensor_split(Tensor input, int64_t sections, int64_t dim = 0);
/// Cuts at `indices`.
TensorList tensor_split(Tensor input, Ints indices, int64_t dim = 0);
/// `tensor_split` of columns, or of a vector.
TensorList hsplit(Tensor input, int64_t sections);
/// `tensor_split` of rows.
TensorList vsplit(Tensor input, int64_t sections);
/// Cuts into at most `chunks` pieces.
TensorList chunk(Tensor input, int64_t chunks, int64_t dim = 0);
/// Every position along `dim`.
TensorList unbind(Tensor input, int64_t dim = 0);

/// Moves channels into blocks of pixels.
Tensor pixel_shuffle(Tensor input, int64_t upscale_factor);
/// Moves blocks of pixels into channels.
Tensor pixel_unshuffle(Tensor input, int64_t downscale_factor);
/// Interleaves the channels of `groups` groups.
Tensor channel_shuffle(Tensor input, int64_t groups);

} // namespace gradc
