// The maths functions, in float32 and float64, with C's meanings. docs/numerics.md gives their errors.
#pragma once

#include "codegen/math/simd.h"

namespace gradc::vector_math {

Simd exp(Simd x);
Simd exp2(Simd x);
Simd expm1(Simd x);
Simd tanh(Simd x);
Simd erf(Simd x);
Simd erfc(Simd x);
/// See graph.normal_tail.
Simd normalTail(Simd x);
Simd log(Simd x);
Simd log2(Simd x);
Simd log10(Simd x);
Simd log1p(Simd x);
Simd pow(Simd x, Simd y);
Simd sin(Simd x);
Simd cos(Simd x);
Simd atan2(Simd y, Simd x);
Simd fmod(Simd x, Simd y);

} // namespace gradc::vector_math
