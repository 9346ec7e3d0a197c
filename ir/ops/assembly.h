// Tensors put together from others: joined, repeated, padded or partly replaced.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// Joins along `dim`.
Tensor cat(TensorList tensors, int64_t dim = 0);
/// Joins along a new dimension.
Tensor stack(TensorList tensors, int64_t dim = 0);
/// Joins side by side.
Tensor hstack(TensorList tensors);
/// Joins as rows.
Tensor vstack(TensorList tensors);
/// Joins along the third dimension.
Tensor dstack(TensorList tensors);
/// Joins as columns.
Tensor column_stack(TensorList tensors);
/// Repeats the whole along each dimension.
Tensor repeat(Tensor input, Ints repeats);
/// `repeat`, along the last dimensions.
Tensor tile(Tensor input, Ints dims);
/// Repeats each element.
Tensor repeat_interleave(Tensor input, int64_t repeats, std::optional<int64_t> dim = {});
/// Repeats each element as often as `repeats` says. The call fails unless they add up to `output_size`.
Tensor repeat_interleave(Tensor input, Tensor repeats, std::optional<int64_t> dim /*= {}*/, int64_t output_size);
/// Shifts, and wraps around.
Tensor roll(Tensor input, Ints shifts, Ints dims = {});
/// Pads the last dimensions, the very last first. A negative amount crops.
Tensor pad(Tensor input, Ints pad, PadMode mode = PadMode::constant, std::optional<double> value = {});

/// `input`, with `src` in the place that `select` reads.
Tensor select_scatter(Tensor input, Tensor src, int64_t dim, int64_t index);
/// `input`, with `src` in the place that `slice` reads.
Tensor slice_scatter(Tensor input, Tensor src, int64_t dim = 0, std::optional<int64_t> start = {},
                     std::optional<int64_t> end = {}, int64_t step = 1);
/// Zeros above a diagonal.
Tensor tril(Tensor input, int64_t diagonal = 0);
/// Zeros below a diagonal.
Tensor triu(Tensor input, int64_t diagonal = 0);
/// A matrix from its diagonal, or the diagonal of a matrix.
Tensor diag(Tensor input, int64_t diagonal = 0);
/// Matrices whose diagonals are the last dimension.
Tensor diag_embed(Tensor input, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);
/// A matrix with `tensors` along its diagonal.
Tensor block_diag(TensorList tensors);

} // namespace gradc
