// Derivatives beyond the gradient. They nest, and a loss may hold them.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// How `output` changes as `input` moves along `tangent`.
Tensor jvp(Tensor output, Tensor input, Tensor tangent);
/// The derivative of each element of `output` for each of `input`; the first `batch_dims` of both number samples.
Tensor jacobian(Tensor output, Tensor input, int64_t batch_dims = 0);
/// The Jacobian of the Jacobian.
Tensor hessian(Tensor output, Tensor input, int64_t batch_dims = 0);

} // namespace gradc
