// Special functions. They are computed in float64, and near a zero of lgamma or digamma the error is only absolute.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The inverse error function.
Tensor erfinv(Tensor input);
/// The logarithm of the gamma function's magnitude.
Tensor lgamma(Tensor input);
/// The derivative of `lgamma`.
Tensor digamma(Tensor input);

} // namespace gradc
