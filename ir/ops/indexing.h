// Lookups and updates at positions that tensors give. A position out of range fails the call.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The elements at `index` along `dim`.
Tensor gather(Tensor input, int64_t dim, Tensor index, bool sparse_grad = false);
/// The elements at row-major positions.
Tensor take(Tensor input, Tensor index);
/// `gather`, with broadcasting.
Tensor take_along_dim(Tensor input, Tensor indices, std::optional<int64_t> dim = {});
/// The slices at `index` along `dim`.
Tensor index_select(Tensor input, int64_t dim, Tensor index);
/// Python's `input[i, j]` with integer tensors. A null takes a whole dimension.
Tensor index(Tensor input, TensorList indices);
/// The rows of `weight` at `input`. The row `padding_idx` gets no gradient.
Tensor embedding(Tensor input, Tensor weight, std::optional<int64_t> padding_idx = {},
                 std::optional<double> max_norm = {}, double norm_type = 2, bool scale_grad_by_freq = false,
                 bool sparse = false);
/// A 1 at each class along a new last dimension. `num_classes` must be given.
Tensor one_hot(Tensor tensor, int64_t num_classes = -1);

/// `input`, with `src` written at `index` along `dim`. The last write wins.
Tensor scatter(Tensor input, int64_t dim, Tensor index, Tensor src, std::optional<ScatterUpdate> reduce = {});
/// `input`, with `value` written at `index` along `dim`.
Tensor scatter(Tensor input, int64_t dim, Tensor index, double value, std::optional<ScatterUpdate> reduce = {});
/// `input`, with `src` added at `index` along `dim`.
Tensor scatter_add(Tensor input, int64_t dim, Tensor index, Tensor src);
/// `input`, with `src` combined in at `index` along `dim`.
Tensor scatter_reduce(Tensor input, int64_t dim, Tensor index, Tensor src, ScatterReduction reduce,
                      bool include_self = true);
/// Python's `input[i, j] = values`, or `+=`.
Tensor index_put(Tensor input, TensorList indices, Tensor values, bool accumulate = false);
/// `input`, with the slices of `source` added at `index`.
Tensor index_add(Tensor input, int64_t dim, Tensor index, Tensor source, Tensor alpha = 1);
/// `input`, with the slices of `source` written at `index`.
Tensor index_copy(Tensor input, int64_t dim, Tensor index, Tensor source);
/// `input`, with `value` in the slices at `index`.
Tensor index_fill(Tensor input, int64_t dim, Tensor index, Tensor value);
/// `input`, with the elements of `source` in order where `mask` holds.
Tensor masked_scatter(Tensor input, Tensor mask, Tensor source);

} // namespace gradc
