// The maths functions, in float32 and float64, with C's meanings. docs/numerics.md gives their errors.
#pragma once

#include "codegen/maths/lanes.h"

namespace gradc::maths {

Lanes exp(Lanes x);
Lanes exp2(Lanes x);
Lanes expm1(Lanes x);
Lanes tanh(Lanes x);
Lanes erf(Lanes x);
Lanes erfc(Lanes x);
/// See graph.normal_tail.
Lanes normalTail(Lanes x);
Lanes log(Lanes x);
Lanes log2(Lanes x);
Lanes log10(Lanes x);
Lanes log1p(Lanes x);
Lanes pow(Lanes x, Lanes y);
Lanes sin(Lanes x);
Lanes cos(Lanes x);
Lanes atan2(Lanes y, Lanes x);
Lanes fmod(Lanes x, Lanes y);

} // namespace gradc::maths
