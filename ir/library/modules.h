// Modules without state.
#pragma once

#include "ir/library/activations.h"
#include "ir/library/convolution.h"
#include "ir/library/maths.h"
#include "ir/library/norms.h"
#include "ir/library/pooling.h"
#include "ir/library/views.h"

namespace gradc::nn {

constexpr auto &ReLU = relu;
constexpr auto &ReLU6 = relu6;
constexpr auto &LeakyReLU = leaky_relu;
constexpr auto &Threshold = threshold;
constexpr auto &ELU = elu;
constexpr auto &CELU = celu;
constexpr auto &SELU = selu;
constexpr auto &GELU = gelu;
constexpr auto &Sigmoid = sigmoid;
constexpr auto &LogSigmoid = logsigmoid;
constexpr auto &SiLU = silu;
constexpr auto &Mish = mish;
constexpr auto &Softplus = softplus;
constexpr auto &Softsign = softsign;
constexpr auto &GLU = glu;
constexpr auto &Tanh = tanh;
constexpr auto &Hardtanh = hardtanh;
constexpr auto &Hardsigmoid = hardsigmoid;
constexpr auto &Hardswish = hardswish;
constexpr auto &Hardshrink = hardshrink;
constexpr auto &Softshrink = softshrink;
constexpr auto &Tanhshrink = tanhshrink;
constexpr auto &Softmax = softmax;
constexpr auto &Softmin = softmin;
constexpr auto &LogSoftmax = log_softmax;
constexpr auto &AvgPool1d = avg_pool1d;
constexpr auto &AvgPool2d = avg_pool2d;
constexpr auto &AvgPool3d = avg_pool3d;
constexpr auto &AdaptiveAvgPool1d = adaptive_avg_pool1d;
constexpr auto &AdaptiveAvgPool2d = adaptive_avg_pool2d;
constexpr auto &AdaptiveAvgPool3d = adaptive_avg_pool3d;
constexpr auto &AdaptiveMaxPool1d = adaptive_max_pool1d;
constexpr auto &AdaptiveMaxPool2d = adaptive_max_pool2d;
constexpr auto &AdaptiveMaxPool3d = adaptive_max_pool3d;
constexpr auto &Upsample = interpolate;
constexpr auto &Unfold = unfold;
constexpr auto &Fold = fold;
constexpr auto &PixelShuffle = pixel_shuffle;
constexpr auto &PixelUnshuffle = pixel_unshuffle;
constexpr auto &ChannelShuffle = channel_shuffle;
constexpr auto &LocalResponseNorm = local_response_norm;
constexpr auto &CosineSimilarity = cosine_similarity;
constexpr auto &PairwiseDistance = pairwise_distance;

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
