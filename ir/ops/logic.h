// Comparisons, logic, bit ops and choices.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// `input == other`.
Tensor eq(Tensor input, Tensor other);
/// `input != other`.
Tensor ne(Tensor input, Tensor other);
/// `input < other`.
Tensor lt(Tensor input, Tensor other);
/// `input <= other`.
Tensor le(Tensor input, Tensor other);
/// `input > other`.
Tensor gt(Tensor input, Tensor other);
/// `input >= other`.
Tensor ge(Tensor input, Tensor other);
/// Whether the two differ by at most `atol + rtol * abs(other)`.
Tensor isclose(Tensor input, Tensor other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false);
/// Whether each element is NaN.
Tensor isnan(Tensor input);
/// Whether each element is infinite.
Tensor isinf(Tensor input);
/// Whether each element is positive infinity.
Tensor isposinf(Tensor input);
/// Whether each element is negative infinity.
Tensor isneginf(Tensor input);
/// Whether each element is neither infinite nor NaN.
Tensor isfinite(Tensor input);
/// Whether each element's sign bit is set.
Tensor signbit(Tensor input);
/// Whether each of `elements` is among `test_elements`.
Tensor isin(Tensor elements, Tensor test_elements, bool assume_unique = false, bool invert = false);

/// Whether each element is zero.
Tensor logical_not(Tensor input);
/// Whether both are nonzero.
Tensor logical_and(Tensor input, Tensor other);
/// Whether either is nonzero.
Tensor logical_or(Tensor input, Tensor other);
/// Whether just one is nonzero.
Tensor logical_xor(Tensor input, Tensor other);
/// Flips every bit.
Tensor bitwise_not(Tensor input);
/// The bits set in both.
Tensor bitwise_and(Tensor input, Tensor other);
/// The bits set in either.
Tensor bitwise_or(Tensor input, Tensor other);
/// The bits set in just one.
Tensor bitwise_xor(Tensor input, Tensor other);
/// `input << other`.
Tensor bitwise_left_shift(Tensor input, Tensor other);
/// `input >> other`, keeping the sign.
Tensor bitwise_right_shift(Tensor input, Tensor other);

/// `input` where `condition` holds, and `other` elsewhere.
Tensor where(Tensor condition, Tensor input, Tensor other);
/// `input`, with `value` where `mask` holds.
Tensor masked_fill(Tensor input, Tensor mask, Tensor value);
/// `training` in the entry points that train, and `evaluating` in `forward`. Each computes only its own.
Tensor if_training(Tensor training, Tensor evaluating);

} // namespace gradc
