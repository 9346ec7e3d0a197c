#include "codegen/math/functions.h"

#include "codegen/math/coefficients.h"

#include <cmath>
#include <numbers>

namespace gradc::vector_math {
namespace {

using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e, std::numbers::pi;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

int exponentBias(Simd x) { return x.pick(127, 1023); }
double powerOfTwo(int exponent) { return std::ldexp(1.0, exponent); }

/// The whole number nearest to `x * factor`. Adding a large constant rounds it, and leaves it in the sum's low bits.
struct Whole {
  Whole(Simd x, double factor, int bias = 0)
      : shifted(multiplyAdd(x, factor, shifter(x) + bias)), value(shifted - (shifter(x) + bias)) {}
  static double shifter(Simd x) { return 1.5 * powerOfTwo(x.fractionBits()); }
  /// 2^(value + bias - exponentBias), which must be a normal number.
  Simd asExponent() const { return (shifted.bits() << value.fractionBits()).asFloat(); }

  Simd shifted, value;
};

/// `x - n * constant`
Simd subtractMultiple(Simd x, Simd n, const Coefficients &constant) {
  for (double piece : x.pick(constant))
    x = multiplyAdd(n, -piece, x);
  return x;
}

/// x * 2^n, where 2^n itself may be out of range.
Simd scale(Simd x, Simd n) {
  if (x.target->hasAvx512)
    return avx512("scalef", {x, n});
  Whole half(n, 0.5, exponentBias(x));
  return x * half.asExponent() * Whole(n - half.value, 1, exponentBias(x)).asExponent();
}

/// A number with twice the precision, as an unevaluated sum.
struct Pair {
  Simd high, low;
};

/// `large` is zero, or its exponent is no less than that of `small`.
Pair exactSum(Simd large, Simd small) {
  Simd sum = large + small;
  return {sum, (large - sum) + small};
}

Pair exactProduct(Simd a, Simd b) {
  Simd product = a * b;
  if (a.target->hasFma)
    return {product, multiplyAdd(a, b, -product)};
  // Dekker's method: the products of half-length pieces are exact.
  auto halves = [](Simd x) -> Pair {
    Simd splat = x * (powerOfTwo(x.pick(12, 27)) + 1), high = splat - (splat - x);
    return {high, x - high};
  };
  Pair x = halves(a), y = halves(b);
  return {product, x.high * y.high - product + x.high * y.low + x.low * y.high + x.low * y.low};
}

/// `a * b + c` in about one rounding, also on a target that cannot fuse them.
Simd carefulMultiplyAdd(Simd a, Simd b, Simd c) {
  if (a.target->hasFma)
    return multiplyAdd(a, b, c);
  auto [high, low] = exactProduct(a, b);
  Simd sum = high + c, added = sum - high;
  return sum + ((high - (sum - added)) + (c - added) + low);
}

Pair times(Pair a, Pair b) {
  auto [high, low] = exactProduct(a.high, b.high);
  return {high, multiplyAdd(a.high, b.low, multiplyAdd(a.low, b.high, low))};
}

Pair plus(Pair large, Pair small) {
  auto [high, low] = exactSum(large.high, small.high);
  return exactSum(high, low + (large.low + small.low));
}

/// Beyond this, e^x is infinite and e^-x is zero.
double expLimit(Simd x) { return x.pick(120, 800); }
Simd clamp(Simd x, double limit) { return atLeast(atMost(x, limit), -limit); }

/// e^r - 1 for |r| <= ln(2) / 2.
Simd expm1NearZero(Simd r) { return multiplyAdd(r * r, polynomial(r, fitted::expm1), r); }

/// e^x - 1 for |x| <= 40. The error grows with x, which is harmless in functions that level off.
Simd roughExpm1(Simd x) {
  Whole n(x, log2e, exponentBias(x));
  Simd power = n.asExponent();
  return multiplyAdd(expm1NearZero(multiplyAdd(n.value, -ln2, x)), power, power - 1);
}

/// x = mantissa * 2^exponent, with the mantissa in [0.75, 1.5). Zero and infinity have an infinite exponent, and one of
/// the two is NaN if x is negative or NaN.
struct Split {
  Simd mantissa, exponent;
};

Split split(Simd x) {
  if (x.target->hasAvx512) {
    constexpr int aroundOneOrNan = 0b1111;
    Simd mantissa = avx512("getmant", {x}, {aroundOneOrNan});
    return {mantissa, avx512("getexp", {x}) - avx512("getexp", {mantissa})};
  }
  int fraction = x.fractionBits(), bias = exponentBias(x);
  Simd subnormal = x < powerOfTwo(1 - bias);
  Simd bits = select(subnormal, x * powerOfTwo(fraction), x).bits();
  Simd biased = (bits + (int64_t{1} << (fraction - 1))) >> fraction;
  Simd exponent = (biased | x.like(powerOfTwo(fraction)).bits()).asFloat() - (powerOfTwo(fraction) + bias);
  exponent = select(subnormal, exponent - fraction, exponent);
  Simd special = select(x == 0, -infinity, select(x < 0, notANumber, x));
  return {(bits - ((biased - bias) << fraction)).asFloat(), select((x > 0) & (x < infinity), exponent, special)};
}

/// log(1 + f) = 2 atanh(s), and 2 s = f - s f, which keeps the division's error out of the leading term.
Simd logNearOne(Simd mantissa) {
  Simd f = mantissa - 1, s = f / (mantissa + 1), square = s * s;
  return multiplyAdd(s, multiplyAdd(square, polynomial(square, fitted::log), -f), f);
}

/// log(x) for a finite x above zero, with about ten more bits than a float has.
Pair preciseLog(Simd x) {
  auto [mantissa, exponent] = split(x);
  Simd f = mantissa - 1;
  Pair divisor = exactSum(x.like(2), f);
  Simd quotient = f / divisor.high;
  Pair back = exactProduct(quotient, divisor.high);
  Pair s = {quotient, (f - back.high - back.low - quotient * divisor.low) / divisor.high};
  Pair square = times(s, s);
  llvm::ArrayRef<double> third = x.pick(fitted::third), log2 = x.pick(fitted::ln2);
  Pair series =
      exactSum(x.like(third[0]), multiplyAdd(square.high, polynomial(square.high, fitted::preciseLog), third[1]));
  Pair atanh = plus(s, times(times(square, s), series));
  return plus({exponent * log2[0], exponent * log2[1]}, {atanh.high * 2, atanh.low * 2});
}

/// e^x, close enough that a result which a float can hold exactly comes out exactly.
Simd preciseExp(Pair x) {
  Simd high = clamp(x.high, expLimit(x.high)), n = Whole(high, log2e).value;
  llvm::ArrayRef<double> log2 = n.pick(fitted::ln2);
  Pair r = exactSum(multiplyAdd(n, -log2[0], high), multiplyAdd(n, -log2[1], select(high == x.high, x.low, 0)));
  Pair sum = exactSum(n.like(1), r.high);
  Simd rest = multiplyAdd(r.high * r.high, polynomial(r.high, fitted::expm1), multiplyAdd(r.low, sum.high, sum.low));
  return scale(sum.high + rest, n);
}

/// sin(r + quadrant * pi / 2) for |r| <= pi / 4. `quadrant` is an integer of r's width.
Simd sineInQuadrant(Simd r, Simd quadrant) {
  Simd square = r * r;
  Simd sine = multiplyAdd(r * square, polynomial(square, fitted::sin), r);
  Simd cosine = multiplyAdd(square, polynomial(square, fitted::cos), 1);
  Simd sign = (quadrant & 2) << (r.width() - 2);
  return (select((quadrant & 1) == 0, sine, cosine).bits() ^ sign).asFloat();
}

/// `sinusoid` for one large x, by the method of Payne and Hanek. With x = m 2^e, the fraction of a turn is that of m
/// times the bits of 1 / (2 pi) from the e-th on.
Simd hugeSinusoid(Simd x, int quarterTurns) {
  using namespace mlir::arith;
  mlir::Builder &types = *x.builder;
  auto resized = [&](Simd value, int width) {
    mlir::Type type = types.getIntegerType(width);
    return width < value.width() ? value.convert<TruncIOp>(type) : value.convert<ExtUIOp>(type);
  };
  constexpr int64_t leadingOne = int64_t{1} << 52;
  Simd bits = x.convert<ExtFOp>(types.getF64Type()).bits();
  Simd start = atLeast((bits >> 52) - (1023 + 52 - 64), 0), window = resized(bits, 256).like(0);
  size_t starts = x.width() == 32 ? 3 : std::size(fitted::inverseTwoPi) - 3;
  for (int word = 0; word < 4; ++word)
    window = window << 64 | resized(lookUp({fitted::inverseTwoPi + word, starts}, start >> 6), 256);
  window = window << resized(start & 63, 256) >> 64;
  Simd turn = resized(window, 192) * resized((bits & (leadingOne - 1)) | leadingOne, 192);

  // The top two bits, rounded, count the quadrants. The rest is a signed fraction of one.
  Simd quadrant = resized(((turn >> 189) + 1) >> 1, x.width());
  Simd high = resized(turn >> 126, 64).convert<SIToFPOp>(types.getF64Type());
  Simd low = resized(turn >> 62, 64).convert<UIToFPOp>(types.getF64Type());
  Simd r = multiplyAdd(low, powerOfTwo(-64), high) * (pi * powerOfTwo(-65));
  return sineInQuadrant(r.convert<TruncFOp>(x.element()), quadrant + quarterTurns);
}

/// sin(x + quarterTurns * pi / 2) for x >= 0.
Simd sinusoid(Simd x, int quarterTurns) {
  Whole n(x, 2 / pi, quarterTurns);
  Simd usual = sineInQuadrant(subtractMultiple(x, n.value, fitted::halfPi), n.shifted.bits());
  return exceptWhere((x > x.pick(12800.0, 1e8)) & (x < infinity), usual, x,
                     [&](Several scalars) { return hugeSinusoid(scalars[0], quarterTurns); });
}

/// The rest of a long division in base two, for one pair. Each subtraction is exact.
Simd longDivisionRest(Simd dividend, Simd divisor) {
  dividend = select((dividend < infinity) & (divisor > 0), dividend, notANumber);
  auto fitsTwice = [&](Several at) { return (at[0] * 2 <= dividend) & (at[0] * 2 > at[0]); };
  Simd largest = repeat({divisor}, fitsTwice, [](Several at) -> Carried { return {at[0] * 2}; })[0];
  auto reduced = [](Several at) { return select(at[0] >= at[1], at[0] - at[1], at[0]); };
  return reduced(repeat(
      {dividend, largest}, [&](Several at) { return at[1] > divisor; },
      [&](Several at) -> Carried { return {reduced(at), at[1] * 0.5}; }));
}

} // namespace

Simd exp(Simd x) {
  x = clamp(x, expLimit(x));
  Simd n = Whole(x, log2e).value, r = subtractMultiple(x, n, fitted::ln2);
  return scale(multiplyAdd(r, polynomial(r, fitted::exp), 1), n);
}

Simd exp2(Simd x) {
  x = clamp(x, expLimit(x) * 1.5);
  Simd n = Whole(x, 1).value;
  return scale(expm1NearZero((x - n) * ln2) + 1, n);
}

Simd expm1(Simd x) {
  Simd clamped = atLeast(atMost(x, x.pick(89, 710)), -40);
  // Half the power of two, since the whole may overflow where the result does not.
  Whole n(clamped, log2e, exponentBias(x) - 1);
  Simd power = n.asExponent();
  Simd half = multiplyAdd(expm1NearZero(subtractMultiple(clamped, n.value, fitted::ln2)), power, power - 0.5);
  return select(abs(x) < 1e-20, x, half + half);
}

Simd tanh(Simd x) {
  Simd size = atMost(abs(x), 20), grown = roughExpm1(size + size);
  return copySign(grown / (grown + 2), x);
}

Simd erf(Simd x) {
  Simd negative = -atMost(abs(x), x.pick(4, 6));
  return copySign(roughExpm1(multiplyAdd(negative, polynomial(-negative, fitted::erf), negative)), x);
}

Simd erfc(Simd x) {
  Simd size = atMost(abs(x), x.pick(10.1, 27.3));
  Pair square = exactProduct(size, size);
  Simd n = Whole(square.high, -log2e).value, r = subtractMultiple(-square.high, n, fitted::ln2) - square.low;
  // Q stands above and below the line, so most of its rounding error cancels.
  Simd q = polynomial(size, fitted::erfcDenominator);
  Simd above = multiplyAdd(expm1NearZero(r), q, q);
  Simd below = carefulMultiplyAdd(size, carefulMultiplyAdd(q, x.like(1.75), polynomial(size, fitted::erfc)), q);
  Simd tail = scale(above / below, n);
  return select(x < 0, 2 - tail, tail);
}

Simd normalTail(Simd x) {
  // The fraction in `erfc`, multiplied out, for the argument x / sqrt(2).
  llvm::ArrayRef<double> p = x.pick(fitted::erfc), q = x.pick(fitted::erfcDenominator);
  std::vector<double> above, below(q.size() + 1);
  for (size_t power = 0; power < q.size(); ++power) {
    double factor = std::pow(0.5, power / 2.0);
    above.push_back(q[power] * factor / 2);
    below[power] += q[power] * factor;
    below[power + 1] = (1.75 * q[power] + (power < p.size() ? p[power] : 0)) * factor / std::numbers::sqrt2;
  }
  Simd size = atMost(abs(x), x.pick(14.3, 38.6));
  return polynomial(size, {above, above}) / polynomial(size, {below, below});
}

Simd log(Simd x) {
  auto [mantissa, exponent] = split(x);
  return multiplyAdd(exponent, ln2, logNearOne(mantissa));
}

Simd log2(Simd x) {
  auto [mantissa, exponent] = split(x);
  return multiplyAdd(logNearOne(mantissa), log2e, exponent);
}

Simd log10(Simd x) {
  auto [mantissa, exponent] = split(x);
  // log10(2) in two pieces, of which the first has exact multiples. The sum then rounds to a power of ten's exponent.
  constexpr double high = 1233.0 / 4096, low = 4.605038981195214e-06;
  return multiplyAdd(exponent, high, multiplyAdd(exponent, low, logNearOne(mantissa) * log10e));
}

Simd log1p(Simd x) {
  Simd sum = x + 1, lost = x - (sum - 1);
  return copySign(log(sum) + select(abs(lost) > 0, lost / sum, 0), x);
}

Simd pow(Simd x, Simd y) {
  Simd size = abs(x);
  Simd result = preciseExp(times(preciseLog(size), {clamp(y, powerOfTwo(x.fractionBits() + 12)), y.like(0)}));
  Simd extreme = (size == 0) | (size == infinity);
  result = select(extreme & (y == y), select((size == 0) == (y < 0), x.like(infinity), 0), result);
  auto isWhole = [](Simd number) { return floor(number) == number; };
  Simd whole = isWhole(y);
  result = select(whole & ~isWhole(y * 0.5), copySign(result, x), result);
  result = select((x < 0) & ~extreme & ~whole, notANumber, result);
  return select((x == 1) | (y == 0), 1, result);
}

Simd sin(Simd x) {
  Simd sign = x.bits() & x.like(-0.0).bits();
  return (sinusoid(abs(x), 0).bits() ^ sign).asFloat();
}

Simd cos(Simd x) { return sinusoid(abs(x), 1); }

Simd atan2(Simd y, Simd x) {
  Simd rise = abs(y), run = abs(x), steep = rise > run;
  Simd slope = select(steep, run, rise) / select(steep, rise, run);
  slope = select(rise == run, select(rise == 0, rise, 1), slope);
  Simd square = slope * slope, angle = multiplyAdd(slope * square, polynomial(square, fitted::atan), slope);
  angle = select(rise == run, slope * (pi / 4), select(steep, pi / 2 - angle, angle));
  return copySign(select(x.bits() < 0, pi - angle, angle), y);
}

Simd fmod(Simd x, Simd y) {
  Simd dividend = abs(x), divisor = abs(y), quotient = floor(dividend / divisor);
  // The quotient is right or one too large. Without a fused multiply-add, only a quotient of 0 or 1 leaves an exact
  // rest.
  Simd rest = multiplyAdd(-quotient, divisor, dividend);
  Simd exact = (quotient < powerOfTwo(x.target->hasFma ? x.fractionBits() : 1)) & (divisor < infinity);
  rest = exceptWhere(~exact, select(rest < 0, rest + divisor, rest), {dividend, divisor},
                     [](Several scalars) { return longDivisionRest(scalars[0], scalars[1]); });
  return copySign(rest, x);
}

} // namespace gradc::vector_math
