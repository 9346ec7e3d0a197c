#include "ir/ops/support/ops.h"

#include <cmath>

using gradc::prim::apply;

namespace gradc {

static void refuseBool(Tensor input) {
  if (input.dtype() == DType::boolean)
    fail("{0} must be converted to numbers first; for logic there are logical_not and logical_xor", input);
}

/// `Op` on numbers, and `BoolOp` on bools.
template <typename Op, typename BoolOp>
static Tensor arithmetic(Tensor input, Tensor other) {
  return promoted(
      [](Tensor a, Tensor b) { return a.dtype() == DType::boolean ? apply<BoolOp>(a, b) : apply<Op>(a, b); }, input,
      other);
}

/// `Op` on `input` and `alpha * other`, where only those two decide the dtype.
template <typename Op>
static Tensor scaled(Tensor input, Tensor other, Tensor alpha) {
  return promoted(
      [&](Tensor a, Tensor b) {
        if (isFloat(alpha.dtype()) && !isFloat(a.dtype()))
          fail("the scale is a float, but it must be whole for {0} and {1}", input, other);
        refuseBool(a);
        bool unscaled = alpha.isNumber() && alpha.splat() == 1;
        return apply<Op>(a, unscaled ? b : apply<MulOp>(b, conform(alpha, b.shape(), b.dtype())));
      },
      input, other);
}

Tensor add(Tensor input, Tensor other, Tensor alpha) {
  if (resultType({input, other}) == DType::boolean)
    return input | (other & (alpha != 0));
  return scaled<AddOp>(input, other, alpha);
}

Tensor sub(Tensor input, Tensor other, Tensor alpha) { return scaled<SubOp>(input, other, alpha); }
Tensor rsub(Tensor input, Tensor other, Tensor alpha) { return sub(other, input, alpha); }
Tensor mul(Tensor input, Tensor other) { return arithmetic<MulOp, AndOp>(input, other); }
Tensor true_divide(Tensor input, Tensor other) { return real(apply<DivOp, Tensor, Tensor>, input, other); }

/// Calls `body` on the promoted operands, and fails the call if it would divide integers by zero.
template <typename Body>
static Tensor dividing(Tensor input, Tensor other, Body body) {
  return promoted(
      [&](Tensor a, Tensor b) {
        refuseBool(a);
        if (!isFloat(b.dtype()) && b.splat().value_or(0) == 0)
          b = prim::check(b, b != 0, "an integer is divided by zero");
        return body(a, b);
      },
      input, other);
}

/// Whether a truncating division that left `rest` rounded up.
static Tensor roundedUp(Tensor rest, Tensor divisor) { return (rest != 0) & ((rest < 0) != (divisor < 0)); }

Tensor div(Tensor input, Tensor other, std::optional<Rounding> rounding_mode) {
  if (!rounding_mode)
    return input / other;
  if (rounding_mode == Rounding::floor)
    return floor_divide(input, other);
  return dividing(input, other, [](Tensor a, Tensor b) { return trunc(apply<DivOp>(a, b)); });
}

Tensor floor_divide(Tensor input, Tensor other) {
  return dividing(input, other, [](Tensor a, Tensor b) {
    Tensor rest = apply<RemOp>(a, b), excess = convert(roundedUp(rest, b), a.dtype());
    if (!isFloat(a.dtype()))
      return apply<DivOp>(a, b) - excess;
    // a / b may round up to a whole number that is too large; without its remainder, it is nearly exact.
    return round(where(b == 0, a / b, (a - rest) / b - excess));
  });
}

Tensor remainder(Tensor input, Tensor other) {
  return dividing(input, other, [](Tensor a, Tensor b) {
    Tensor rest = apply<RemOp>(a, b);
    return where(roundedUp(rest, b), rest + b, rest);
  });
}

Tensor fmod(Tensor input, Tensor other) { return dividing(input, other, apply<RemOp, Tensor, Tensor>); }

static Tensor wholePower(Tensor base, uint64_t exponent) {
  if (exponent < 2)
    return exponent == 0 ? ones_like(base) : clone(base);
  Tensor even = square(exponent < 4 ? base : wholePower(base, exponent / 2));
  return exponent % 2 == 0 ? even : even * base;
}

static Tensor integerPower(Tensor base, Tensor exponent) {
  Tensor power = ones_like(base), factor = base;
  for (int64_t bit = 0; bit < 8 * abi::sizeOf(base.dtype()); ++bit) {
    power = where((bitwise_right_shift(exponent, bit) & 1) != 0, power * factor, power);
    factor = square(factor);
  }
  return where((exponent < 0) & (abs(base) != 1), 0, power);
}

Tensor pow(Tensor input, Tensor exponent) {
  double number = exponent.isNumber() ? *exponent.splat() : NAN;
  return promoted(
      [&](Tensor base, Tensor power) {
        refuseBool(base);
        if (!isFloat(base.dtype())) {
          if (number < 0)
            fail("{0} holds integers, which have no negative powers", input);
          return number < 0x1p53 ? wholePower(base, number) : integerPower(base, power);
        }
        if (number == 0 || number == 1 || number == 2 || number == 3 || number == 4)
          return wholePower(base, number);
        if (number == -1 || number == -2)
          return 1 / wholePower(base, -number);
        if (std::abs(number) == 0.5)
          return number > 0 ? sqrt(base) : rsqrt(base);
        return apply<PowOp>(base, power);
      },
      input, exponent);
}

Tensor float_power(Tensor input, Tensor exponent) { return withType(DType::float64, pow, input, exponent); }

Tensor addcmul(Tensor input, Tensor tensor1, Tensor tensor2, Tensor value) {
  return promoted([&](Tensor a, Tensor b, Tensor c) { return add(a, b * c, value); }, input, tensor1, tensor2);
}

Tensor addcdiv(Tensor input, Tensor tensor1, Tensor tensor2, Tensor value) {
  return real([&](Tensor a, Tensor b, Tensor c) { return add(a, b / c, value); }, input, tensor1, tensor2);
}

Tensor lerp(Tensor input, Tensor end, Tensor weight) {
  return real(
      [&](Tensor from, Tensor to, Tensor part) {
        Tensor gap = to - from;
        if (weight.isNumber())
          return std::abs(*weight.splat()) < 0.5 ? from + part * gap : to - gap * (1 - part);
        return where(abs(part) < 0.5, from + part * gap, to - gap * (1 - part));
      },
      input, end, weight);
}

Tensor neg(Tensor input) {
  refuseBool(input);
  return promoted(apply<NegOp, Tensor>, input);
}

Tensor positive(Tensor input) { return input; }
Tensor abs(Tensor input) { return promoted(apply<AbsOp, Tensor>, input); }

Tensor sign(Tensor input) {
  return promoted([](Tensor x) { return where(x < 0, full_like(x, -1), convert(x > 0, x.dtype())); }, input);
}

Tensor copysign(Tensor input, Tensor other) { return real(apply<CopySignOp, Tensor, Tensor>, input, other); }
Tensor square(Tensor input) { return input * input; }
Tensor reciprocal(Tensor input) { return 1 / input; }

/// Integers are whole already.
template <typename Body>
static Tensor rounding(Tensor input, Body body) {
  return isFloat(input.dtype()) ? real(body, input) : clone(input);
}

Tensor floor(Tensor input) { return rounding(input, apply<FloorOp, Tensor>); }
Tensor ceil(Tensor input) {
  return rounding(input, [](Tensor x) { return -floor(-x); });
}
Tensor trunc(Tensor input) {
  return rounding(input, [](Tensor x) { return copysign(floor(abs(x)), x); });
}

Tensor round(Tensor input, int64_t decimals) {
  if (decimals == 0)
    return rounding(input, apply<RoundOp, Tensor>);
  requireFloat(input);
  double scale = std::pow(10, std::abs(1.0 * decimals));
  return real([&](Tensor x) { return decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale; }, input);
}

Tensor frac(Tensor input) { return input - trunc(input); }

Tensor maximum(Tensor input, Tensor other) { return arithmetic<MaxOp, OrOp>(input, other); }
Tensor minimum(Tensor input, Tensor other) { return arithmetic<MinOp, AndOp>(input, other); }
Tensor fmax(Tensor input, Tensor other) { return where((input >= other) | isnan(other), input, other); }
Tensor fmin(Tensor input, Tensor other) { return where((input <= other) | isnan(other), input, other); }

/// Unlike `maximum`, this gives `input` all of the gradient at the limit.
static Tensor limit(Tensor input, Tensor passes, Tensor bound) {
  bool mayBeNan = isFloat(bound.dtype()) && std::isnan(bound.splat().value_or(NAN));
  return where(mayBeNan ? passes | isnan(bound) : passes, bound, input);
}

Tensor clamp_min(Tensor input, Tensor min) { return limit(input, input < min, min); }
Tensor clamp_max(Tensor input, Tensor max) { return limit(input, input > max, max); }

Tensor clamp(Tensor input, Tensor min, Tensor max) {
  if (!min && !max)
    fail("at least one of min and max must be given");
  Tensor raised = min ? clamp_min(input, min) : input;
  return max ? clamp_max(raised, max) : raised;
}

Tensor heaviside(Tensor input, Tensor values) { return where(input == 0, values, convert(input > 0, input.dtype())); }

Tensor nan_to_num(Tensor input, std::optional<double> nan, std::optional<double> posinf, std::optional<double> neginf) {
  auto type = mlir::dyn_cast<mlir::FloatType>(input.type().getElementType());
  if (!type)
    return clone(input);
  double largest = llvm::APFloat::getLargest(type.getFloatSemantics()).convertToDouble();
  Tensor finite = where(isposinf(input), posinf.value_or(largest), input);
  return where(isnan(input), nan.value_or(0), where(isneginf(input), neginf.value_or(-largest), finite));
}

} // namespace gradc
