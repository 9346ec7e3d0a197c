#include "ir/ops/support/ops.h"

#include <numbers>

using std::numbers::ln2;
using std::numbers::pi;

namespace gradc {

template <typename Op, typename... Operands>
static Tensor function(Operands... operands) {
  return real(prim::apply<Op, Operands...>, operands...);
}

Tensor sqrt(Tensor input) { return function<SqrtOp>(input); }
Tensor rsqrt(Tensor input) {
  return real([](Tensor x) { return 1 / sqrt(x); }, input);
}
Tensor hypot(Tensor input, Tensor other) { return function<HypotOp>(input, other); }
Tensor exp(Tensor input) { return function<ExpOp>(input); }
Tensor exp2(Tensor input) { return function<Exp2Op>(input); }
Tensor expm1(Tensor input) { return function<Expm1Op>(input); }
Tensor ldexp(Tensor input, Tensor other) {
  return real([](Tensor x, Tensor exponent) { return x * exp2(exponent); }, input, other);
}
Tensor log(Tensor input) { return function<LogOp>(input); }
Tensor log1p(Tensor input) { return function<Log1pOp>(input); }
Tensor log2(Tensor input) { return function<Log2Op>(input); }
Tensor log10(Tensor input) { return function<Log10Op>(input); }
Tensor logaddexp(Tensor input, Tensor other) { return function<LogAddExpOp>(input, other); }
Tensor logaddexp2(Tensor input, Tensor other) {
  return real([](Tensor a, Tensor b) { return logaddexp(a * ln2, b * ln2) / ln2; }, input, other);
}

Tensor logit(Tensor input, std::optional<double> eps) {
  return real(
      [&](Tensor x) {
        Tensor chance = eps ? clamp(x, *eps, 1 - *eps) : x;
        return log(chance) - log1p(-chance);
      },
      input);
}

Tensor xlogy(Tensor input, Tensor other) {
  return real([](Tensor x, Tensor y) { return x * log(where((x == 0) & ((y <= 0) | isinf(y)), 1, y)); }, input, other);
}

Tensor erf(Tensor input) { return function<ErfOp>(input); }
Tensor erfc(Tensor input) { return function<ErfcOp>(input); }

Tensor sin(Tensor input) { return function<SinOp>(input); }
Tensor cos(Tensor input) { return function<CosOp>(input); }
Tensor tan(Tensor input) {
  return real([](Tensor x) { return sin(x) / cos(x); }, input);
}
Tensor asin(Tensor input) { return function<AsinOp>(input); }
Tensor acos(Tensor input) { return function<AcosOp>(input); }
Tensor atan(Tensor input) { return atan2(input, 1); }
Tensor atan2(Tensor input, Tensor other) { return function<Atan2Op>(input, other); }

Tensor sinc(Tensor input) {
  return real(
      [](Tensor x) {
        // Near zero the quotient's derivatives cancel, and the series is exact.
        Tensor small = abs(x) < 1e-3, angle = where(small, 1, x) * pi, squared = square(where(small, x, 0) * pi);
        return where(small, 1 - squared / 6 * (1 - squared / 20), sin(angle) / angle);
      },
      input);
}

Tensor sinh(Tensor input) { return function<SinhOp>(input); }
Tensor cosh(Tensor input) { return function<CoshOp>(input); }
Tensor tanh(Tensor input) { return function<TanhOp>(input); }
Tensor asinh(Tensor input) { return function<AsinhOp>(input); }
Tensor acosh(Tensor input) { return function<AcoshOp>(input); }
Tensor atanh(Tensor input) { return function<AtanhOp>(input); }
Tensor deg2rad(Tensor input) { return input * (pi / 180); }
Tensor rad2deg(Tensor input) { return input * (180 / pi); }

} // namespace gradc
