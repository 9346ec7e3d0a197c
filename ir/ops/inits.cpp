#include "ir/ops/inits.h"

#include "ir/ops/random.h"
#include "ir/ops/support/modules.h"
#include "ir/ops/support/ops.h"

#include <numbers>

namespace gradc::nn::init {
namespace {

using std::numbers::sqrt2;

double fanOf(Tensor tensor, Fan mode) {
  requireRank(tensor, 2, abi::maxRank, "the tensor");
  return std::max<int64_t>(1, tensor.size(mode == Fan::fan_in) * product(Dims(tensor.shape()).drop_front(2)));
}

double xavierDeviation(Tensor tensor, double gain) {
  return gain * std::sqrt(2 / (fanOf(tensor, Fan::fan_in) + fanOf(tensor, Fan::fan_out)));
}

double gainOf(Nonlinearity nonlinearity, double slope) {
  switch (nonlinearity) {
  case Nonlinearity::tanh: return 5.0 / 3;
  case Nonlinearity::relu: return sqrt2;
  case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + slope * slope));
  case Nonlinearity::selu: return 0.75;
  default: return 1;
  }
}

Tensor uniformWithDeviation(Tensor tensor, double deviation) {
  return init::uniform_(tensor, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

/// The point below which a standard normal has the float64 `probability`.
Tensor normalQuantile(Tensor probability) {
  Tensor logTail = log(clamp_min(minimum(probability, 1 - probability), 1e-290));
  // The logarithm of the tail is concave, and this start lies beyond the root, so Newton's steps never overshoot.
  Tensor x = sqrt(-2 * logTail);
  for (int step = 0; step < 5; ++step) {
    Tensor tail = erfc(x / sqrt2) / 2, density = exp(-x * x / 2) * (std::numbers::inv_sqrtpi / sqrt2);
    x = x + (log(tail) - logTail) * tail / density;
  }
  return where(probability < 0.5, -x, x);
}

} // namespace

Tensor constant_(Tensor tensor, double val) { return full_like(tensor, val); }
Tensor zeros_(Tensor tensor) { return zeros_like(tensor); }
Tensor ones_(Tensor tensor) { return ones_like(tensor); }

Tensor eye_(Tensor tensor) {
  requireRank(tensor, 2, 2, "the tensor");
  return eye(tensor.size(0), tensor.size(1), tensor.dtype());
}

Tensor dirac_(Tensor tensor, int64_t groups) {
  requireRank(tensor, 3, 5, "the tensor");
  if (groups < 1 || tensor.size(0) % groups != 0)
    fail("groups must divide the first size of {0}, but is {1}", tensor, groups);
  Shape shape = tensor.shape();
  Tensor passes = prim::iota(shape, 0) % std::max<int64_t>(1, shape[0] / groups) == prim::iota(shape, 1);
  for (int64_t dim = 2; dim < tensor.rank(); ++dim)
    passes = passes & (prim::iota(shape, dim) == shape[dim] / 2);
  return convert(passes, tensor.dtype());
}

Tensor uniform_(Tensor tensor, double a, double b) {
  if (a > b || !std::isfinite(b - a))
    fail("a uniform range must be finite and not run backwards, but it is from {0} to {1}", spelt(a), spelt(b));
  return convert(rand(tensor.shape(), widened(tensor.dtype())) * (b - a) + a, tensor.dtype());
}

Tensor normal_(Tensor tensor, double mean, double std) { return normal(mean, std, tensor.shape(), tensor.dtype()); }

Tensor trunc_normal_(Tensor tensor, double mean, double std, double a, double b) {
  requireFloat(tensor, "the tensor");
  if (std <= 0 || !(a <= b) || !std::isfinite(mean) || !std::isfinite(std))
    fail("mean must be finite, std finite and positive, and a not above b");
  // Probabilities near 0 keep their precision, so a range above the mean is drawn as its mirror image.
  double scale = a > mean ? -std : std;
  auto below = [&](double x) { return std::erfc((mean - x) / (scale * sqrt2)) / 2; };
  Tensor probability = below(a) + (below(b) - below(a)) * rand(tensor.shape(), DType::float64);
  return convert(clamp(mean + scale * normalQuantile(probability), a, b), tensor.dtype());
}

Tensor xavier_uniform_(Tensor tensor, double gain) {
  return uniformWithDeviation(tensor, xavierDeviation(tensor, gain));
}
Tensor xavier_normal_(Tensor tensor, double gain) { return init::normal_(tensor, 0, xavierDeviation(tensor, gain)); }

Tensor kaiming_uniform_(Tensor tensor, double a, Fan mode, Nonlinearity nonlinearity) {
  return uniformWithDeviation(tensor, gainOf(nonlinearity, a) / std::sqrt(fanOf(tensor, mode)));
}

Tensor kaiming_normal_(Tensor tensor, double a, Fan mode, Nonlinearity nonlinearity) {
  return init::normal_(tensor, 0, gainOf(nonlinearity, a) / std::sqrt(fanOf(tensor, mode)));
}

// The polar factor of a normal matrix is uniform among orthogonal ones. Newton and Schulz's iteration finds it by
// driving every singular value to 1.
Tensor orthogonal_(Tensor tensor, double gain) {
  requireFloat(tensor, "the tensor");
  requireRank(tensor, 2, abi::maxRank, "the tensor");
  if (tensor.numel() == 0)
    return tensor;
  int64_t rows = tensor.size(0), columns = tensor.numel() / rows;
  Tensor x = randn({std::min(rows, columns), std::max(rows, columns)}, DType::float64);
  x = x / norm(x);
  auto iterate = [&](double boost) { x = 1.5 * boost * x - 0.5 * std::pow(boost, 3) * matmul(matmul(x, t(x)), x); };
  // A boost of 1.6 multiplies small values by 2.4, and keeps large ones above 0.35. The smallest starts below this
  // bound once in 10^9 draws.
  double smallest = 1e-9 / std::pow(x.size(1), 1.5);
  for (int step = std::ceil(std::log(0.35 / smallest) / std::log(2.4)); step > 0; --step)
    iterate(1.6);
  for (int step = 0; step < 8; ++step)
    iterate(1);
  return convert(reshape(gain * (rows < columns ? x : t(x)), tensor.shape()), tensor.dtype());
}

Tensor sparse_(Tensor tensor, double sparsity, double std) {
  requireRank(tensor, 2, 2, "the tensor");
  requireFraction(sparsity, "sparsity");
  Tensor order = argsort(rand(tensor.shape(), DType::float64), 0);
  return where(order < static_cast<int64_t>(std::ceil(sparsity * tensor.size(0))), 0, init::normal_(tensor, 0, std));
}

} // namespace gradc::nn::init
