// Modules without state.
#pragma once

#include "ir/ops/activations.h"
#include "ir/ops/convolution.h"
#include "ir/ops/maths.h"
#include "ir/ops/norms.h"
#include "ir/ops/pooling.h"
#include "ir/ops/views.h"

namespace gradc::nn {

inline constexpr auto &ReLU = relu;
inline constexpr auto &ReLU6 = relu6;
inline constexpr auto &LeakyReLU = leaky_relu;
inline constexpr auto &Threshold = threshold;
inline constexpr auto &ELU = elu;
inline constexpr auto &CELU = celu;
inline constexpr auto &SELU = selu;
inline constexpr auto &GELU = gelu;
inline constexpr auto &Sigmoid = sigmoid;
inline constexpr auto &LogSigmoid = logsigmoid;
inline constexpr auto &SiLU = silu;
inline constexpr auto &Mish = mish;
inline constexpr auto &Softplus = softplus;
inline constexpr auto &Softsign = softsign;
inline constexpr auto &GLU = glu;
inline constexpr auto &Tanh = tanh;
inline constexpr auto &Hardtanh = hardtanh;
inline constexpr auto &Hardsigmoid = hardsigmoid;
inline constexpr auto &Hardswish = hardswish;
inline constexpr auto &Hardshrink = hardshrink;
inline constexpr auto &Softshrink = softshrink;
inline constexpr auto &Tanhshrink = tanhshrink;
inline constexpr auto &Softmax = softmax;
inline constexpr auto &Softmin = softmin;
inline constexpr auto &LogSoftmax = log_softmax;
inline constexpr auto &AvgPool1d = avg_pool1d;
inline constexpr auto &AvgPool2d = avg_pool2d;
inline constexpr auto &AvgPool3d = avg_pool3d;
inline constexpr auto &AdaptiveAvgPool1d = adaptive_avg_pool1d;
inline constexpr auto &AdaptiveAvgPool2d = adaptive_avg_pool2d;
inline constexpr auto &AdaptiveAvgPool3d = adaptive_avg_pool3d;
inline constexpr auto &AdaptiveMaxPool1d = adaptive_max_pool1d;
inline constexpr auto &AdaptiveMaxPool2d = adaptive_max_pool2d;
inline constexpr auto &AdaptiveMaxPool3d = adaptive_max_pool3d;
inline constexpr auto &Upsample = interpolate;
inline constexpr auto &Unfold = unfold;
inline constexpr auto &Fold = fold;
inline constexpr auto &PixelShuffle = pixel_shuffle;
inline constexpr auto &PixelUnshuffle = pixel_unshuffle;
inline constexpr auto &ChannelShuffle = channel_shuffle;
inline constexpr auto &LocalResponseNorm = local_response_norm;
inline constexpr auto &CosineSimilarity = cosine_similarity;
inline constexpr auto &PairwiseDistance = pairwise_distance;

/// `dropout` in training, and `input` in `forward`.
Tensor Dropout(Tensor input, double p = 0.5, bool inplace = false);
/// `dropout1d` in training, and `input` in `forward`.
Tensor Dropout1d(Tensor input, double p = 0.5, bool inplace = false);
/// `dropout2d` in training, and `input` in `forward`.
Tensor Dropout2d(Tensor input, double p = 0.5, bool inplace = false);
/// `dropout3d` in training, and `input` in `forward`.
Tensor Dropout3d(Tensor input, double p = 0.5, bool inplace = false);
/// `alpha_dropout` in training, and `input` in `forward`.
Tensor AlphaDropout(Tensor input, double p = 0.5, bool inplace = false);
/// `feature_alpha_dropout` in training, and `input` in `forward`.
Tensor FeatureAlphaDropout(Tensor input, double p = 0.5, bool inplace = false);
/// `rrelu`, which is random in training.
Tensor RReLU(Tensor input, double lower = 1.0 / 8, double upper = 1.0 / 3, bool inplace = false);
/// `input`.
Tensor Identity(Tensor input);
/// `flatten`, which here keeps the batch dimension by default.
Tensor Flatten(Tensor input, int64_t start_dim = 1, int64_t end_dim = -1);
/// The same as `unflatten`.
Tensor Unflatten(Tensor input, int64_t dim, Ints unflattened_size);
/// `softmax` over the channels of an image.
Tensor Softmax2d(Tensor input);
/// `max_pool1d`, and with `return_indices` the position of each maximum.
TensorList MaxPool1d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, Ints dilation = 1,
                     bool return_indices = false, bool ceil_mode = false);
/// `max_pool2d`, and with `return_indices` the position of each maximum.
TensorList MaxPool2d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, Ints dilation = 1,
                     bool return_indices = false, bool ceil_mode = false);
/// `max_pool3d`, and with `return_indices` the position of each maximum.
TensorList MaxPool3d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, Ints dilation = 1,
                     bool return_indices = false, bool ceil_mode = false);
/// Pads the last dimension with `value`.
Tensor ConstantPad1d(Tensor input, Ints padding, double value);
/// Pads the last two dimensions with `value`.
Tensor ConstantPad2d(Tensor input, Ints padding, double value);
/// Pads the last three dimensions with `value`.
Tensor ConstantPad3d(Tensor input, Ints padding, double value);
/// Pads the last dimension with zeros.
Tensor ZeroPad1d(Tensor input, Ints padding);
/// Pads the last two dimensions with zeros.
Tensor ZeroPad2d(Tensor input, Ints padding);
/// Pads the last three dimensions with zeros.
Tensor ZeroPad3d(Tensor input, Ints padding);
/// Pads the last dimension with its mirror image.
Tensor ReflectionPad1d(Tensor input, Ints padding);
/// Pads the last two dimensions with their mirror image.
Tensor ReflectionPad2d(Tensor input, Ints padding);
/// Pads the last three dimensions with their mirror image.
Tensor ReflectionPad3d(Tensor input, Ints padding);
/// Pads the last dimension with copies of its edges.
Tensor ReplicationPad1d(Tensor input, Ints padding);
/// Pads the last two dimensions with copies of their edges.
Tensor ReplicationPad2d(Tensor input, Ints padding);
/// Pads the last three dimensions with copies of their edges.
Tensor ReplicationPad3d(Tensor input, Ints padding);
/// Pads the last dimension with its other ends.
Tensor CircularPad1d(Tensor input, Ints padding);
/// Pads the last two dimensions with their other ends.
Tensor CircularPad2d(Tensor input, Ints padding);
/// Pads the last three dimensions with their other ends.
Tensor CircularPad3d(Tensor input, Ints padding);
/// `interpolate` to the nearest element.
Tensor UpsamplingNearest2d(Tensor input, Ints size = {}, Floats scale_factor = {});
/// Bilinear `interpolate`, with the corners aligned.
Tensor UpsamplingBilinear2d(Tensor input, Ints size = {}, Floats scale_factor = {});

} // namespace gradc::nn
