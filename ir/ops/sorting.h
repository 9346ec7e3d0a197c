// Ops that put elements in order. NaN is the largest, and equal elements keep their order.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The sorted elements and their positions.
TensorList sort(Tensor input, int64_t dim = -1, bool descending = false, bool stable = false);
/// The positions that would sort `input`.
Tensor argsort(Tensor input, int64_t dim = -1, bool descending = false, bool stable = false);
/// The elements, sorted along dimension 0.
Tensor msort(Tensor input);
/// The `k` largest elements and their positions.
TensorList topk(Tensor input, int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true);
/// The `k`th smallest element and its position.
TensorList kthvalue(Tensor input, int64_t k, int64_t dim = -1, bool keepdim = false);
/// The lower median of all elements.
Tensor median(Tensor input);
/// The lower median along `dim` and its position.
TensorList median(Tensor input, int64_t dim, bool keepdim = false);
/// Where each of `input` would go in the last dimension of `sorted_sequence`.
Tensor searchsorted(Tensor sorted_sequence, Tensor input, bool out_int32 = false, bool right = false,
                    std::optional<Side> side = {}, Tensor sorter = {});
/// The bucket of each element, between sorted `boundaries`.
Tensor bucketize(Tensor input, Tensor boundaries, bool out_int32 = false, bool right = false);

} // namespace gradc
