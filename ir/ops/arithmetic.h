// Elementwise arithmetic and rounding.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// `input + alpha * other`.
Tensor add(Tensor input, Tensor other, Tensor alpha = 1);
/// `input - alpha * other`.
Tensor sub(Tensor input, Tensor other, Tensor alpha = 1);
/// `other - alpha * input`.
Tensor rsub(Tensor input, Tensor other, Tensor alpha = 1);
/// The product.
Tensor mul(Tensor input, Tensor other);
/// The quotient. Dividing integers by zero with a `rounding_mode` fails the call.
Tensor div(Tensor input, Tensor other, std::optional<Rounding> rounding_mode = {});
/// The quotient, as a float.
Tensor true_divide(Tensor input, Tensor other);
/// The quotient, rounded down.
Tensor floor_divide(Tensor input, Tensor other);
/// The remainder, with the sign of `other`.
Tensor remainder(Tensor input, Tensor other);
/// The remainder, with the sign of `input`.
Tensor fmod(Tensor input, Tensor other);
/// `input` to the power of `exponent`.
Tensor pow(Tensor input, Tensor exponent);
/// `pow`, in float64.
Tensor float_power(Tensor input, Tensor exponent);
/// `input + value * tensor1 * tensor2`.
Tensor addcmul(Tensor input, Tensor tensor1, Tensor tensor2, Tensor value = 1);
/// `input + value * tensor1 / tensor2`.
Tensor addcdiv(Tensor input, Tensor tensor1, Tensor tensor2, Tensor value = 1);
/// `input + weight * (end - input)`, exact at both ends.
Tensor lerp(Tensor input, Tensor end, Tensor weight);

/// `-input`.
Tensor neg(Tensor input);
/// `input` itself.
Tensor positive(Tensor input);
/// The absolute value.
Tensor abs(Tensor input);
/// -1, 0 or 1.
Tensor sign(Tensor input);
/// The magnitude of `input` with the sign of `other`.
Tensor copysign(Tensor input, Tensor other);
/// `input * input`.
Tensor square(Tensor input);
/// `1 / input`.
Tensor reciprocal(Tensor input);
/// Rounds down.
Tensor floor(Tensor input);
/// Rounds up.
Tensor ceil(Tensor input);
/// Rounds toward zero.
Tensor trunc(Tensor input);
/// Rounds to the nearest, with ties to even.
Tensor round(Tensor input, int64_t decimals = 0);
/// `input - trunc(input)`.
Tensor frac(Tensor input);

/// The larger, or NaN if either is.
Tensor maximum(Tensor input, Tensor other);
/// The smaller, or NaN if either is.
Tensor minimum(Tensor input, Tensor other);
/// The larger, passing over NaN.
Tensor fmax(Tensor input, Tensor other);
/// The smaller, passing over NaN.
Tensor fmin(Tensor input, Tensor other);
/// Limits `input` to a range.
Tensor clamp(Tensor input, Tensor min = {}, Tensor max = {});
/// Limits `input` from below.
Tensor clamp_min(Tensor input, Tensor min);
/// Limits `input` from above.
Tensor clamp_max(Tensor input, Tensor max);
/// 0 below zero, `values` at zero and 1 above.
Tensor heaviside(Tensor input, Tensor values);
/// Replaces NaN and the infinities with numbers.
Tensor nan_to_num(Tensor input, std::optional<double> nan = {}, std::optional<double> posinf = {},
                  std::optional<double> neginf = {});

} // namespace gradc
