#include "ir/builder/graph.h"
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

#include <cfloat>
#include <cmath>

namespace gradc {

static Tensor normOver(Tensor x, double order, const Shape &dims) {
  if (order == 2)
    return reduceRows<NormOp>(x, dims);
  if (order == 1 || order == 0)
    return sumOver(order == 1 ? abs(x) : convert(x != 0, x.dtype()), dims);
  if (std::isinf(order))
    return order > 0 ? amax(abs(x), dims) : amin(abs(x), dims);
  // Zero never reaches pow, whose slope there may be infinite.
  auto power = [](Tensor base, double exponent) {
    return where(base == 0, std::pow(0, exponent), pow(where(base == 0, 1, base), exponent));
  };
  return power(sumOver(power(abs(x), order), dims), 1 / order);
}

Tensor linalg::vector_norm(Tensor x, double ord, Ints dim, bool keepdim, std::optional<DType> dtype) {
  x = convert(x, dtype.value_or(x.dtype()));
  requireFloat(x);
  Shape dims = reducedDims(x, dim);
  return keepDims(convert(normOver(widen(x), ord, dims), x.dtype()), x, dims, keepdim);
}

Tensor norm(Tensor input, std::optional<double> p, Ints dim, bool keepdim, std::optional<DType> dtype) {
  return linalg::vector_norm(input, p.value_or(2), dim, keepdim, dtype);
}

Tensor norm(Tensor input, MatrixNorm, Ints dim, bool keepdim, std::optional<DType> dtype) {
  return linalg::vector_norm(input, 2, dim, keepdim, dtype);
}

Tensor linalg::norm(Tensor A, std::optional<double> ord, Ints dim, bool keepdim, std::optional<DType> dtype) {
  if (ord && reducedDims(A, dim).size() != 1)
    fail("with ord, {0} must be reduced along one dim: of the matrix norms, there is only the default", A);
  return vector_norm(A, ord.value_or(2), dim, keepdim, dtype);
}

Tensor normalize(Tensor input, double p, Ints dim, double eps) {
  requireFloat(input);
  return real([&](Tensor x) { return x / clamp_min(norm(x, p, dim, true), eps); }, input);
}

Tensor dist(Tensor input, Tensor other, double p) { return norm(input - other, p); }

Tensor pairwise_distance(Tensor x1, Tensor x2, double p, double eps, bool keepdim) {
  return norm(x1 - x2 + eps, p, -1, keepdim);
}

Tensor cdist(Tensor x1, Tensor x2, double p) {
  requireRank(x1, 2, abi::maxRank, "x1");
  requireRank(x2, 2, abi::maxRank, "x2");
  if (x1.size(-1) != x2.size(-1))
    fail("{0} and {1} must have equally long rows", x1, x2);
  return norm(unsqueeze(x1, -2) - unsqueeze(x2, -3), p, -1);
}

Tensor cosine_similarity(Tensor x1, Tensor x2, int64_t dim, double eps) {
  auto length = [&](Tensor x) {
    // PyTorch hides the clamp from the gradient.
    Tensor exact = norm(x, 2, dim);
    return surrogate(clamp_min(exact, eps), exact);
  };
  return real([&](Tensor a, Tensor b) { return sum(a * b, dim) / length(a) / length(b); }, x1, x2);
}

/// `values`, which must have the sizes of `dims` in `like`, repeated along its other dimensions.
static Tensor along(Tensor like, Dims dims, Tensor values, const char *name) {
  requireShape(values, sizesAt(like, dims), name);
  return prim::broadcast(convert(values, like.dtype()), like.shape(), dims);
}

/// Scales and shifts `normal` along `dims`, and gives it the dtype of `input`.
static Tensor affine(Tensor input, Tensor normal, Dims dims, Tensor weight, Tensor bias) {
  if (weight)
    normal = normal * along(normal, dims, weight, "weight");
  if (bias)
    normal = normal + along(normal, dims, bias, "bias");
  return convert(normal, input.dtype());
}

static Tensor standardize(Tensor input, Dims dims, double eps) {
  requireFloat(input);
  return overRows<StandardizeOp>(widen(input), dims, llvm::APFloat(eps));
}

namespace {
/// What batch and instance norm share: they differ only in the dims that a statistic covers.
struct ChannelNorm {
  Tensor input, runningMean, runningVar, weight, bias;
  double momentum, eps;

  Tensor apply(bool ownStatistics, Dims dims) const {
    requireFloat(input);
    if (static_cast<bool>(runningMean) != static_cast<bool>(runningVar) || (!runningMean && !ownStatistics))
      fail("running_mean and running_var must both be given{0}", ownStatistics ? ", or neither" : " outside training");
    for (auto [values, name] :
         {std::pair{runningMean, "running_mean"}, {runningVar, "running_var"}, {weight, "weight"}, {bias, "bias"}})
      if (values && values.shape() != Shape{input.size(1)})
        fail("input is {0}, with {1} channels, but {2} is {3}", input, input.size(1), name, values);
    return ownStatistics ? fromInput(dims) : fromRunning();
  }

  /// One scale and one shift, which depend on no input.
  Tensor fromRunning() const {
    Tensor scale = rsqrt(widen(detach(runningVar)) + eps);
    scale = weight ? scale * weight : scale;
    Tensor shift = -scale * detach(runningMean);
    return affine(input, widen(input), 1, scale, bias ? shift + bias : shift);
  }

  Tensor fromInput(Dims dims) const {
    double count = product(sizesAt(input, dims));
    if (count == 1)
      fail("input is {0}, but training needs more than one value for each channel", input);
    Tensor result = affine(input, standardize(input, dims, eps), 1, weight, bias);
    if (runningMean && input.numel() > 0) {
      Moments moments(widen(input), dims);
      track(runningMean, moments.mean);
      track(runningVar, moments.variance * (count / (count - 1)));
    }
    return result;
  }

  void track(Tensor running, Tensor latest) const {
    latest = latest.rank() == 2 ? mean(latest, 0) : latest;
    Tensor blend = widen(running) * (1 - momentum) + latest * momentum;
    Graph::current().assign(running, detach(convert(blend, running.dtype())));
  }
};
} // namespace

Tensor batch_norm(Tensor input, Tensor running_mean, Tensor running_var, Tensor weight, Tensor bias, bool training,
                  double momentum, double eps) {
  requireRank(input, 2, abi::maxRank);
  ChannelNorm channels{input, running_mean, running_var, weight, bias, momentum, eps};
  return channels.apply(training, prim::otherDims(input.rank(), 1));
}

Tensor instance_norm(Tensor input, Tensor running_mean, Tensor running_var, Tensor weight, Tensor bias,
                     bool use_input_stats, double momentum, double eps) {
  requireRank(input, 3, abi::maxRank);
  ChannelNorm channels{input, running_mean, running_var, weight, bias, momentum, eps};
  return channels.apply(use_input_stats, dimRange(2, input.rank()));
}

static Shape lastDims(Tensor input, Dims shape) {
  if (shape.empty() || shapeOf(input.value()).take_back(shape.size()) != shape)
    fail("input is {0}, but its shape must end in normalized_shape, which is {1}", input, listed(shape));
  return dimRange(input.rank() - shape.size(), input.rank());
}

Tensor layer_norm(Tensor input, Ints normalized_shape, Tensor weight, Tensor bias, double eps) {
  Shape dims = lastDims(input, normalized_shape);
  return affine(input, standardize(input, dims, eps), dims, weight, bias);
}

Tensor group_norm(Tensor input, int64_t num_groups, Tensor weight, Tensor bias, double eps) {
  requireRank(input, 2, abi::maxRank);
  if (num_groups < 1 || input.size(1) % num_groups != 0)
    fail("the {0} channels of {1} do not divide into {2} groups", input.size(1), input, num_groups);
  Tensor groups = unflatten(input, 1, {num_groups, input.size(1) / num_groups});
  return affine(input, flatten(standardize(groups, dimRange(2, groups.rank()), eps), 1, 2), 1, weight, bias);
}

Tensor rms_norm(Tensor input, Ints normalized_shape, Tensor weight, std::optional<double> eps) {
  requireFloat(input);
  Shape dims = lastDims(input, normalized_shape);
  Tensor x = widen(input);
  Tensor scale =
      rsqrt(meanOver(square(x), dims) + eps.value_or(x.dtype() == DType::float64 ? DBL_EPSILON : FLT_EPSILON));
  return affine(input, x * spread(scale, x.shape(), dims), dims, weight, {});
}

Tensor local_response_norm(Tensor input, int64_t size, double alpha, double beta, double k) {
  requireRank(input, 3, abi::maxRank);
  requireRange(size, 1, "size");
  return real(
      [&](Tensor x) {
        Tensor neighbours = prim::window(place(square(x), 1, size / 2, x.size(1) + size - 1), 1, size, 1);
        return x / pow(mean(neighbours, -1) * alpha + k, beta);
      },
      input);
}

} // namespace gradc
