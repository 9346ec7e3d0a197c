#include "ir/ops/layers.h"

#include "ir/ops/random.h"
#include "ir/ops/support/modules.h"
#include "ir/ops/support/ops.h"

namespace gradc::nn {
namespace {

struct Affine {
  Tensor weight, bias;
};

Affine scaleAndShift(Dims shape, bool scaled, bool shifted, DType dtype) {
  return {scaled ? ownParameter("weight", ones(shape, dtype)) : Tensor(),
          shifted ? ownParameter("bias", zeros(shape, dtype)) : Tensor()};
}

struct Filters {
  int64_t spatial, inputs, outputs;
  Ints kernel;
  int64_t groups;
  bool biased;
  DType dtype;

  /// The weight's first two sizes are `first` and a group's share of `second`.
  Affine declare(Tensor input, int64_t first, int64_t second) const {
    requireRank(input, spatial + 1, spatial + 2);
    requireFeatures(input, -spatial - 1, inputs, "in_channels");
    if (groups < 1 || inputs % groups != 0 || outputs % groups != 0)
      fail("groups is {0}, but must divide both in_channels, {1}, and out_channels, {2}", groups, inputs, outputs);
    Shape shape{first, second / groups};
    shape.append(perDim(kernel, spatial, "kernel_size", 1));
    int64_t fan = product(prim::tensorType(shape, dtype).getShape().drop_front());
    return {scaledParameter("weight", shape, fan, dtype),
            biased ? scaledParameter("bias", outputs, fan, dtype) : Tensor()};
  }

  Affine transposed(Tensor input, Border border) const {
    if (border != Border::zeros)
      fail("a transposed convolution's padding_mode must be 'zeros'");
    return declare(input, inputs, outputs);
  }
};

Tensor convolution(decltype(conv1d) convolve, Tensor input, const Filters &filters, Ints stride, Padding padding,
                   Ints dilation, Border border) {
  auto [weight, bias] = filters.declare(input, filters.outputs, filters.inputs);
  if (border == Border::zeros)
    return convolve(input, weight, bias, stride, padding, dilation, filters.groups);

  bool same = padding.amounts.empty();
  if (same && llvm::any_of(stride, [](int64_t step) { return step != 1; }))
    fail("padding 'same' needs a stride of 1");
  Ints edges;
  for (int64_t dim = filters.spatial - 1; dim >= 0; --dim) {
    int64_t both = same ? llvm::SaturatingMultiply<uint64_t>(perDim(dilation, filters.spatial, "dilation", 1)[dim],
                                                             weight.size(dim + 2) - 1)
                        : 2 * perDim(padding.amounts, filters.spatial, "padding", 0)[dim];
    requireRange(both, 0, "the padding");
    edges.append({both / 2, both - both / 2});
  }
  return convolve(pad(input, edges, static_cast<PadMode>(border)), weight, bias, stride, 0, dilation, filters.groups);
}

struct Statistics {
  Tensor mean, variance, batches;

  Statistics(int64_t features, DType dtype)
      : mean(ownBuffer("running_mean", zeros(features, dtype))),
        variance(ownBuffer("running_var", ones(features, dtype))),
        batches(ownBuffer("num_batches_tracked", zeros({}, DType::int64))) {}
};

Tensor batchNorm(int64_t spatial, Tensor input, int64_t features, double eps, std::optional<double> momentum,
                 bool affine, bool tracked, DType dtype) {
  requireRank(input, spatial == 1 ? 2 : spatial + 2, spatial + 2);
  requireFeatures(input, 1, features, "num_features");
  auto [weight, bias] = scaleAndShift(features, affine, affine, dtype);
  auto untracked = [&] { return batch_norm(input, {}, {}, weight, bias, /*training=*/true, 0, eps); };
  if (!tracked)
    return untracked();

  Graph &graph = Graph::current();
  Statistics running(features, dtype);
  auto training = [&] {
    Tensor batches = running.batches + 1;
    graph.assign(running.batches, batches);
    if (momentum)
      return batch_norm(input, running.mean, running.variance, weight, bias, /*training=*/true, *momentum, eps);
    // With no momentum, every batch so far counts the same.
    TensorList seen = var_mean(detach(widen(input)), prim::otherDims(input.rank(), 1));
    for (auto [old, now] : {std::pair(running.variance, seen[0]), std::pair(running.mean, seen[1])})
      graph.assign(old, convert(old + (now - old) / batches, dtype));
    return untracked();
  };
  return graph.mode(training, [&] {
    return batch_norm(input, running.mean, running.variance, weight, bias, /*training=*/false, 0, eps);
  });
}

Tensor instanceNorm(int64_t spatial, Tensor input, int64_t features, double eps, std::optional<double> momentum,
                    bool affine, bool tracked, DType dtype) {
  requireRank(input, spatial + 1, spatial + 2);
  if (input.rank() == spatial + 1)
    return squeeze(instanceNorm(spatial, unsqueeze(input, 0), features, eps, momentum, affine, tracked, dtype), 0);
  if (affine || tracked)
    requireFeatures(input, 1, features, "num_features");
  auto [weight, bias] = scaleAndShift(features, affine, affine, dtype);
  if (!tracked)
    return instance_norm(input, {}, {}, weight, bias, /*use_input_stats=*/true, 0, eps);
  Statistics running(features, dtype);
  auto normalise = [&](bool training) {
    return instance_norm(input, running.mean, running.variance, weight, bias, training, momentum.value_or(0), eps);
  };
  return Graph::current().mode([&] { return normalise(true); }, [&] { return normalise(false); });
}

} // namespace

Tensor Linear(Tensor input, int64_t in_features, int64_t out_features, bool bias, DType dtype) {
  requireFeatures(input, -1, in_features, "in_features");
  Tensor weight = scaledParameter("weight", {out_features, in_features}, in_features, dtype);
  return linear(input, weight, bias ? scaledParameter("bias", out_features, in_features, dtype) : Tensor());
}

Tensor Bilinear(Tensor input1, Tensor input2, int64_t in1_features, int64_t in2_features, int64_t out_features,
                bool bias, DType dtype) {
  requireFeatures(input1, -1, in1_features, "in1_features");
  requireFeatures(input2, -1, in2_features, "in2_features");
  Tensor weight = scaledParameter("weight", {out_features, in1_features, in2_features}, in1_features, dtype);
  return bilinear(input1, input2, weight, bias ? scaledParameter("bias", out_features, in1_features, dtype) : Tensor());
}

Tensor Embedding(Tensor input, int64_t num_embeddings, int64_t embedding_dim, std::optional<int64_t> padding_idx,
                 std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq, bool sparse, DType dtype) {
  Tensor start = randn({num_embeddings, embedding_dim}, dtype);
  if (padding_idx) {
    requireRange(*padding_idx, -num_embeddings, "padding_idx", num_embeddings - 1);
    start = where(prim::iota(start.shape(), 0) == (*padding_idx + num_embeddings) % num_embeddings, 0, start);
  }
  return embedding(input, ownParameter("weight", start), padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse);
}

Tensor PReLU(Tensor input, int64_t num_parameters, double init, DType dtype) {
  return prelu(input, ownParameter("weight", full(num_parameters, init, dtype)));
}

Tensor Conv1d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride, Padding padding,
              Ints dilation, int64_t groups, bool bias, Border padding_mode, DType dtype) {
  return convolution(conv1d, input, {1, in_channels, out_channels, kernel_size, groups, bias, dtype}, stride, padding,
                     dilation, padding_mode);
}

Tensor Conv2d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride, Padding padding,
              Ints dilation, int64_t groups, bool bias, Border padding_mode, DType dtype) {
  return convolution(conv2d, input, {2, in_channels, out_channels, kernel_size, groups, bias, dtype}, stride, padding,
                     dilation, padding_mode);
}

Tensor Conv3d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride, Padding padding,
              Ints dilation, int64_t groups, bool bias, Border padding_mode, DType dtype) {
  return convolution(conv3d, input, {3, in_channels, out_channels, kernel_size, groups, bias, dtype}, stride, padding,
                     dilation, padding_mode);
}

Tensor ConvTranspose1d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride,
                       Ints padding, Ints output_padding, int64_t groups, bool bias, Ints dilation, Border padding_mode,
                       DType dtype) {
  auto [weight, offset] =
      Filters{1, in_channels, out_channels, kernel_size, groups, bias, dtype}.transposed(input, padding_mode);
  return conv_transpose1d(input, weight, offset, stride, padding, output_padding, groups, dilation);
}

Tensor ConvTranspose2d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride,
                       Ints padding, Ints output_padding, int64_t groups, bool bias, Ints dilation, Border padding_mode,
                       DType dtype) {
  auto [weight, offset] =
      Filters{2, in_channels, out_channels, kernel_size, groups, bias, dtype}.transposed(input, padding_mode);
  return conv_transpose2d(input, weight, offset, stride, padding, output_padding, groups, dilation);
}

Tensor ConvTranspose3d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride,
                       Ints padding, Ints output_padding, int64_t groups, bool bias, Ints dilation, Border padding_mode,
                       DType dtype) {
  auto [weight, offset] =
      Filters{3, in_channels, out_channels, kernel_size, groups, bias, dtype}.transposed(input, padding_mode);
  return conv_transpose3d(input, weight, offset, stride, padding, output_padding, groups, dilation);
}

Tensor BatchNorm1d(Tensor input, int64_t num_features, double eps, std::optional<double> momentum, bool affine,
                   bool track_running_stats, DType dtype) {
  return batchNorm(1, input, num_features, eps, momentum, affine, track_running_stats, dtype);
}

Tensor BatchNorm2d(Tensor input, int64_t num_features, double eps, std::optional<double> momentum, bool affine,
                   bool track_running_stats, DType dtype) {
  return batchNorm(2, input, num_features, eps, momentum, affine, track_running_stats, dtype);
}

Tensor BatchNorm3d(Tensor input, int64_t num_features, double eps, std::optional<double> momentum, bool affine,
                   bool track_running_stats, DType dtype) {
  return batchNorm(3, input, num_features, eps, momentum, affine, track_running_stats, dtype);
}

Tensor InstanceNorm1d(Tensor input, int64_t num_features, double eps, std::optional<double> momentum, bool affine,
                      bool track_running_stats, DType dtype) {
  return instanceNorm(1, input, num_features, eps, momentum, affine, track_running_stats, dtype);
}

Tensor InstanceNorm2d(Tensor input, int64_t num_features, double eps, std::optional<double> momentum, bool affine,
                      bool track_running_stats, DType dtype) {
  return instanceNorm(2, input, num_features, eps, momentum, affine, track_running_stats, dtype);
}

Tensor InstanceNorm3d(Tensor input, int64_t num_features, double eps, std::optional<double> momentum, bool affine,
                      bool track_running_stats, DType dtype) {
  return instanceNorm(3, input, num_features, eps, momentum, affine, track_running_stats, dtype);
}

Tensor LayerNorm(Tensor input, Ints normalized_shape, double eps, bool elementwise_affine, bool bias, DType dtype) {
  auto [weight, offset] = scaleAndShift(normalized_shape, elementwise_affine, elementwise_affine && bias, dtype);
  return layer_norm(input, normalized_shape, weight, offset, eps);
}

Tensor GroupNorm(Tensor input, int64_t num_groups, int64_t num_channels, double eps, bool affine, DType dtype) {
  requireFeatures(input, 1, num_channels, "num_channels");
  auto [weight, bias] = scaleAndShift(num_channels, affine, affine, dtype);
  return group_norm(input, num_groups, weight, bias, eps);
}

Tensor RMSNorm(Tensor input, Ints normalized_shape, std::optional<double> eps, bool elementwise_affine, DType dtype) {
  return rms_norm(input, normalized_shape, scaleAndShift(normalized_shape, elementwise_affine, false, dtype).weight,
                  eps);
}

} // namespace gradc::nn
