#include "ir/ops/random.h"

#include "ir/ops/inits.h"
#include "ir/ops/support/modules.h"
#include "ir/ops/support/ops.h"

#include <numbers>

namespace gradc {
namespace {

/// 32 fresh bits for each element.
Tensor bits(Dims shape) {
  int64_t count = prim::tensorType(shape, DType::int32).getNumElements();
  Tensor index = prim::iota(count, 0, count <= INT32_MAX ? DType::int32 : DType::int64);
  return prim::random(stretch(Graph::current().randomKey(), shape), prim::reshape(index, shape));
}

/// Whole numbers below 2^count, where count is at most 63.
Tensor wholeBits(Dims shape, int count) {
  Tensor drawn = bits(shape);
  if (count > 31) {
    Tensor low = convert(drawn, DType::int64) & 0xffffffff;
    drawn = bitwise_left_shift(convert(bits(shape), DType::int64), 32) | low;
  }
  return drawn & ((uint64_t{1} << count) - 1);
}

/// True with the probability `p`.
Tensor chance(Dims shape, double p) {
  double threshold = std::round(p * 0x1p32) - 0x1p31;
  if (threshold > INT32_MAX)
    return prim::full(shape, 1, DType::boolean);
  return bits(shape) < static_cast<int64_t>(threshold);
}

int precisionOf(DType dtype) {
  mlir::Type type = elementType(Scope::current().builder.getContext(), dtype);
  return isFloat(dtype) ? mlir::cast<mlir::FloatType>(type).getFPMantissaWidth() : type.getIntOrFloatBitWidth();
}

DType floatOrDefault(std::optional<DType> dtype) {
  if (dtype && !isFloat(*dtype))
    fail("these random numbers are floats, but the dtype is {0}", abi::nameOf(*dtype));
  return dtype.value_or(DType::float32);
}

/// Exponentially distributed, and never zero or infinite.
Tensor exponential(Dims shape, DType dtype) {
  int count = precisionOf(dtype) - 1;
  return -log((convert(wholeBits(shape, count), dtype) + 0.5) * std::ldexp(1, -count));
}

/// The shape of a mask that is the same over all but the first `kept` dimensions.
Shape maskShape(Tensor input, int64_t kept) {
  Shape shape = input.shape();
  std::fill(shape.begin() + std::min(kept, input.rank()), shape.end(), 1);
  return shape;
}

Tensor drop(Tensor input, int64_t kept, double p, bool training, bool inplace) {
  requireFraction(p, "p");
  if (!training || p == 0)
    return input;
  requireFloat(input);
  Tensor scale = prim::full({}, p == 1 ? 0 : 1 / (1 - p), widened(input.dtype()));
  Tensor factor = where(chance(maskShape(input, kept), 1 - p), scale, 0);
  return inPlace(input, convert(widen(input) * factor, input.dtype()), inplace);
}

Tensor alphaDrop(Tensor input, int64_t kept, double p, bool training, bool inplace) {
  if (!training || p <= 0 || !(p < 1))
    return drop(input, kept, p, training, inplace);
  requireFloat(input);
  constexpr double saturation = 1.7580993408473766;
  double scale = 1 / std::sqrt((saturation * saturation * p + 1) * (1 - p));
  Tensor dropped = where(chance(maskShape(input, kept), 1 - p), widen(input), -saturation);
  return inPlace(input, convert((dropped + saturation * p) * scale, input.dtype()), inplace);
}

} // namespace

Tensor rand(Ints size, std::optional<DType> dtype) {
  DType type = floatOrDefault(dtype);
  // With no more bits than the dtype holds, nothing rounds up to 1.
  int count = precisionOf(type);
  return convert(convert(wholeBits(size, count), widened(type)) * std::ldexp(1, -count), type);
}

Tensor randn(Ints size, std::optional<DType> dtype) {
  DType type = floatOrDefault(dtype);
  Tensor radius = sqrt(2 * exponential(size, widened(type)));
  return convert(radius * cos(rand(size, widened(type)) * (2 * std::numbers::pi)), type);
}

Tensor randint(int64_t low, int64_t high, Ints size, std::optional<DType> dtype) {
  DType type = dtype.value_or(DType::int64);
  int64_t range = 0;
  if (low >= high || llvm::SubOverflow(high, low, range))
    fail("low must be below high, by less than 2^63, but they are {0} and {1}", low, high);
  bool isSigned = type != DType::uint8 && type != DType::boolean;
  int width = precisionOf(type) + isFloat(type);
  auto fits = [&](int64_t end) { return isSigned ? llvm::isIntN(width, end) : llvm::isUIntN(width, end); };
  if (!fits(low) || !fits(high - 1))
    fail("{0} cannot hold every whole number from {1} up to {2}", abi::nameOf(type), low, high);
  return convert(prim::apply<RemOp>(wholeBits(size, 63), stretch(range, size)) + low, type);
}

Tensor randint(int64_t high, Ints size, std::optional<DType> dtype) { return randint(0, high, size, dtype); }
Tensor rand_like(Tensor input, std::optional<DType> dtype) {
  return rand(input.shape(), dtype.value_or(input.dtype()));
}
Tensor randn_like(Tensor input, std::optional<DType> dtype) {
  return randn(input.shape(), dtype.value_or(input.dtype()));
}
Tensor randint_like(Tensor input, int64_t high, std::optional<DType> dtype) {
  return randint_like(input, 0, high, dtype);
}

Tensor randint_like(Tensor input, int64_t low, int64_t high, std::optional<DType> dtype) {
  return randint(low, high, input.shape(), dtype.value_or(input.dtype()));
}

Tensor randperm(int64_t n, std::optional<DType> dtype) {
  return convert(argsort(wholeBits(n, 63)), dtype.value_or(DType::int64));
}

Tensor normal(Tensor mean, Tensor std) {
  if (mean.isNumber() && std.isNumber())
    fail("a mean and std that are both numbers need a size");
  if (std.isNumber() && !(*std.splat() >= 0))
    fail("std must not be negative, but is {0}", spelt(*std.splat()));
  Tensor noise = randn(broadcastShape({mean, std}), resultType({mean, std}));
  if (!std.isNumber())
    std = prim::check(std, std >= 0, "an element of std is negative");
  return detach(mean + std * noise);
}

Tensor normal(double mean, double std, Ints size, std::optional<DType> dtype) {
  return normal(prim::full(size, mean, floatOrDefault(dtype)), std);
}

Tensor bernoulli(Tensor input, std::optional<double> p) {
  if (p) {
    requireFraction(*p, "p");
    return convert(chance(input.shape(), *p), input.dtype());
  }
  requireFloat(input);
  Tensor checked = prim::check(widen(input), (input >= 0) & (input <= 1), "a probability is out of the range 0 to 1");
  return convert(rand_like(checked) < checked, input.dtype());
}

Tensor multinomial(Tensor input, int64_t num_samples, bool replacement) {
  requireFloat(input);
  requireRank(input, 1, 2);
  requireRange(num_samples, 1, "num_samples", replacement ? maxElements : input.size(-1));
  Tensor weights = prim::check(widen(input), (input >= 0) & isfinite(input), "a weight is negative or not finite");
  weights = prim::check(weights, any(input > 0, -1), "all the weights of a row are zero");
  // Each class waits for an exponential time at the rate of its weight, and the first to come are drawn.
  if (!replacement && num_samples > 1)
    return topk(weights / exponential(weights.shape(), weights.dtype()), num_samples)[1];
  weights = unsqueeze(weights, -2);
  return argmax(weights / exponential(resized(weights, weights.rank() - 2, num_samples), weights.dtype()), -1);
}

Tensor gumbel_softmax(Tensor logits, double tau, bool hard, double /*eps*/, int64_t dim) {
  requireFloat(logits, "logits");
  Tensor soft = softmax((widen(logits) - log(exponential(logits.shape(), widened(logits.dtype())))) / tau, dim);
  if (hard && soft.numel() > 0)
    soft = surrogate(scatter(zeros_like(soft), dim, argmax(soft, dim, /*keepdim=*/true), 1.0), soft);
  return convert(soft, logits.dtype());
}

Tensor uniform_(Tensor input, double from, double to) {
  return inPlace(input, nn::init::uniform_(input, from, to), true);
}
Tensor normal_(Tensor input, double mean, double std) {
  return inPlace(input, nn::init::normal_(input, mean, std), true);
}
Tensor bernoulli_(Tensor input, double p) { return inPlace(input, bernoulli(input, p), true); }

Tensor dropout(Tensor input, double p, bool training, bool inplace) {
  return drop(input, input.rank(), p, training, inplace);
}

Tensor dropout1d(Tensor input, double p, bool training, bool inplace) {
  requireRank(input, 2, 3);
  return drop(input, input.rank() - 1, p, training, inplace);
}

Tensor dropout2d(Tensor input, double p, bool training, bool inplace) { return drop(input, 2, p, training, inplace); }

Tensor dropout3d(Tensor input, double p, bool training, bool inplace) {
  return drop(input, input.rank() == 5 ? 2 : 1, p, training, inplace);
}

Tensor alpha_dropout(Tensor input, double p, bool training, bool inplace) {
  return alphaDrop(input, input.rank(), p, training, inplace);
}

Tensor feature_alpha_dropout(Tensor input, double p, bool training, bool inplace) {
  return alphaDrop(input, 2, p, training, inplace);
}

Tensor rrelu(Tensor input, double lower, double upper, bool training, bool inplace) {
  if (!(lower <= upper))
    fail("lower must not be above upper, but they are {0} and {1}", spelt(lower), spelt(upper));
  if (!training)
    return leaky_relu(input, (lower + upper) / 2, inplace);
  return inPlace(input, where(input > 0, input, input * nn::init::uniform_(input, lower, upper)), inplace);
}

} // namespace gradc
