// Other names that PyTorch has for an op.
#pragma once

#include "ir/ops/special.h"
#include "ir/ops/support/ops.h"

namespace gradc {

inline constexpr auto &absolute = abs;
inline constexpr auto &negative = neg;
inline constexpr auto &subtract = sub;
inline constexpr auto &multiply = mul;
inline constexpr auto &divide = div;
inline constexpr auto &fix = trunc;
inline constexpr auto &sgn = sign;
inline constexpr auto &clip = clamp;
inline constexpr auto &arcsin = asin;
inline constexpr auto &arccos = acos;
inline constexpr auto &arctan = atan;
inline constexpr auto &arctan2 = atan2;
inline constexpr auto &arcsinh = asinh;
inline constexpr auto &arccosh = acosh;
inline constexpr auto &arctanh = atanh;
inline constexpr auto &not_equal = ne;
inline constexpr auto &less = lt;
inline constexpr auto &less_equal = le;
inline constexpr auto &greater = gt;
inline constexpr auto &greater_equal = ge;
inline constexpr auto &concat = cat;
inline constexpr auto &concatenate = cat;
inline constexpr auto &row_stack = vstack;
inline constexpr auto &swapaxes = transpose;
inline constexpr auto &swapdims = transpose;
inline constexpr auto &moveaxis = movedim;
inline constexpr auto &ger = outer;

namespace special {
inline constexpr auto &expit = sigmoid;
inline constexpr auto &gammaln = lgamma;
} // namespace special

} // namespace gradc
