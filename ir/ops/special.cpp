#include "ir/ops/special.h"

#include "ir/ops/support/ops.h"

#include <cmath>
#include <numbers>

using std::numbers::pi;

namespace gradc {

static Tensor inFloat64(Tensor input, Tensor (*body)(Tensor)) {
  return convert(body(double_(input)), floating(input.dtype()));
}

static Tensor inverseErf(Tensor x) {
  Tensor side = copysign(1, detach(x)), end = abs(x) == 1, size = where(end, 0, x * side);
  // Winitzki's approximation has two digits. Each Newton step doubles them, and the derivatives that are exact.
  Tensor logarithm = log1p(-square(detach(size))), middle = 2 / (pi * 0.147) + logarithm / 2;
  Tensor y = sqrt(abs(sqrt(square(middle) - logarithm / 0.147) - middle));
  y = where(size < 1e-3, detach(size), y);
  for (int step = 0; step < 5; ++step)
    y = y - where(size < 0.5, erf(y) - size, (1 - size) - erfc(y)) * exp(square(y)) * (std::sqrt(pi) / 2);
  return where(end, INFINITY, y) * side;
}

Tensor erfinv(Tensor input) { return inFloat64(input, inverseErf); }

namespace {
/// Takes the argument of a gamma function to where Stirling's series is exact: it mirrors what is negative, and then
/// steps up from what is small.
struct Stirling {
  static constexpr int steps = 12;

  explicit Stirling(Tensor x)
      : negative(x < 0), angle(where(negative, x - round(x), 0.5) * pi), mirrored(where(negative, 1 - x, x)),
        small(mirrored < steps), start(where(small, mirrored, 1)), z(where(small, mirrored + steps, mirrored)) {}

  /// The sum over k of `factor(2k)` times the Bernoulli number B(2k), over z^(2k).
  Tensor series(double (*factor)(double)) const {
    constexpr double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
    Tensor total = 0.0, ratio = 1 / square(z);
    for (size_t k = std::size(bernoulli); k > 0; --k)
      total = (total + bernoulli[k - 1] * factor(2.0 * k)) * ratio;
    return total;
  }

  Tensor negative, angle, mirrored, small, start, z;
};
} // namespace

static Tensor logGamma(Tensor x) {
  Stirling at(x);
  Tensor rising = at.start;
  for (int step = 1; step < Stirling::steps; ++step)
    rising = rising * (at.start + step);
  Tensor value = (at.z - 0.5) * log(at.z) - at.z + std::log(2 * pi) / 2 +
                 at.series([](double n) { return 1 / (n * (n - 1)); }) * at.z - where(at.small, log(rising), 0);
  value = where(at.negative, std::log(pi) - log(abs(sin(at.angle))) - value, value);
  return surrogate(where(isinf(x), INFINITY, where((x == 1) | (x == 2), 0, value)), value);
}

Tensor lgamma(Tensor input) { return inFloat64(input, logGamma); }

static Tensor logGammaSlope(Tensor x) {
  Stirling at(x);
  Tensor skipped = 1 / at.start;
  for (int step = 1; step < Stirling::steps; ++step)
    skipped = skipped + 1 / (at.start + step);
  Tensor value = log(at.z) - 0.5 / at.z - at.series([](double n) { return 1 / n; }) - where(at.small, skipped, 0);
  return where(at.negative, where(at.angle == 0, NAN, value - pi / tan(at.angle)), value);
}

Tensor digamma(Tensor input) { return inFloat64(input, logGammaSlope); }

} // namespace gradc
