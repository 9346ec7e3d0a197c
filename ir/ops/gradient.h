// Reverse-mode derivatives, and ways to steer them.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The gradient of `output` for `input`. Unless `output` is a scalar, `grad_outputs` weights it.
Tensor grad(Tensor output, Tensor input, Tensor grad_outputs = {});
/// The gradient of `output` for each of several values.
TensorList grad(Tensor output, TensorList input, Tensor grad_outputs = {});
/// `input`, with no gradient.
Tensor detach(Tensor input);
/// `value`, with the gradient of `proxy`: a straight-through estimator, or a gradient of your own.
Tensor surrogate(Tensor value, Tensor proxy);

} // namespace gradc
