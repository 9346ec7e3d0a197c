// Elementwise roots, exponentials, logarithms and trigonometry. Integers give float32.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The square root.
Tensor sqrt(Tensor input);
/// `1 / sqrt(input)`.
Tensor rsqrt(Tensor input);
/// `sqrt(input^2 + other^2)`, without overflow.
Tensor hypot(Tensor input, Tensor other);
/// `e^input`.
Tensor exp(Tensor input);
/// `2^input`.
Tensor exp2(Tensor input);
/// `e^input - 1`, accurate near zero.
Tensor expm1(Tensor input);
/// `input * 2^other`.
Tensor ldexp(Tensor input, Tensor other);
/// The natural logarithm.
Tensor log(Tensor input);
/// The logarithm to base 2.
Tensor log2(Tensor input);
/// The logarithm to base 10.
Tensor log10(Tensor input);
/// `log(1 + input)`, accurate near zero.
Tensor log1p(Tensor input);
/// `log(e^input + e^other)`, without overflow.
Tensor logaddexp(Tensor input, Tensor other);
/// `log2(2^input + 2^other)`, without overflow.
Tensor logaddexp2(Tensor input, Tensor other);
/// The inverse of `sigmoid`, after clamping to `[eps, 1 - eps]`.
Tensor logit(Tensor input, std::optional<double> eps = {});
/// `input * log(other)`, and 0 where `input` is 0.
Tensor xlogy(Tensor input, Tensor other);
/// The error function.
Tensor erf(Tensor input);
/// `1 - erf(input)`, accurate in the tail.
Tensor erfc(Tensor input);

/// The sine.
Tensor sin(Tensor input);
/// The cosine.
Tensor cos(Tensor input);
/// The tangent.
Tensor tan(Tensor input);
/// The inverse sine.
Tensor asin(Tensor input);
/// The inverse cosine.
Tensor acos(Tensor input);
/// The inverse tangent.
Tensor atan(Tensor input);
/// The angle of the point (`other`, `input`).
Tensor atan2(Tensor input, Tensor other);
/// `sin(pi * input) / (pi * input)`, and 1 at zero.
Tensor sinc(Tensor input);
/// The hyperbolic sine.
Tensor sinh(Tensor input);
/// The hyperbolic cosine.
Tensor cosh(Tensor input);
/// The hyperbolic tangent.
Tensor tanh(Tensor input);
/// The inverse hyperbolic sine.
Tensor asinh(Tensor input);
/// The inverse hyperbolic cosine.
Tensor acosh(Tensor input);
/// The inverse hyperbolic tangent.
Tensor atanh(Tensor input);
/// Degrees to radians.
Tensor deg2rad(Tensor input);
/// Radians to degrees.
Tensor rad2deg(Tensor input);

} // namespace gradc
