#include "ir/ops/modules.h"

#include "ir/ops/random.h"
#include "ir/ops/support/modules.h"
#include "ir/ops/support/ops.h"

namespace gradc::nn {
namespace {

Tensor inTraining(Tensor input, Tensor training, bool inplace) {
  return inPlace(input, Graph::current().mode(training, input), inplace);
}

} // namespace

Tensor Dropout(Tensor input, double p, bool inplace) {
  return inTraining(input, dropout(input, p, /*training=*/true), inplace);
}

Tensor Dropout1d(Tensor input, double p, bool inplace) {
  return inTraining(input, dropout1d(input, p, /*training=*/true), inplace);
}

Tensor Dropout2d(Tensor input, double p, bool inplace) {
  return inTraining(input, dropout2d(input, p, /*training=*/true), inplace);
}

Tensor Dropout3d(Tensor input, double p, bool inplace) {
  return inTraining(input, dropout3d(input, p, /*training=*/true), inplace);
}

Tensor AlphaDropout(Tensor input, double p, bool inplace) {
  return inTraining(input, alpha_dropout(input, p, /*training=*/true), inplace);
}

Tensor FeatureAlphaDropout(Tensor input, double p, bool inplace) {
  return inTraining(input, feature_alpha_dropout(input, p, /*training=*/true), inplace);
}

Tensor RReLU(Tensor input, double lower, double upper, bool inplace) {
  Tensor training = rrelu(input, lower, upper, /*training=*/true);
  return inPlace(input, Graph::current().mode(training, rrelu(input, lower, upper)), inplace);
}

Tensor Identity(Tensor input) { return input; }

Tensor Flatten(Tensor input, int64_t start_dim, int64_t end_dim) { return flatten(input, start_dim, end_dim); }

Tensor Unflatten(Tensor input, int64_t dim, Ints unflattened_size) { return unflatten(input, dim, unflattened_size); }

Tensor Softmax2d(Tensor input) {
  requireRank(input, 3, 4);
  return softmax(input, -3);
}

TensorList MaxPool1d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool return_indices,
                     bool ceil_mode) {
  return max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices);
}

TensorList MaxPool2d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool return_indices,
                     bool ceil_mode) {
  return max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices);
}

TensorList MaxPool3d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool return_indices,
                     bool ceil_mode) {
  return max_pool3d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices);
}

Tensor ConstantPad1d(Tensor input, Ints padding, double value) {
  return pad(input, perDim(padding, 2, "padding", -maxElements), PadMode::constant, value);
}

Tensor ConstantPad2d(Tensor input, Ints padding, double value) {
  return pad(input, perDim(padding, 4, "padding", -maxElements), PadMode::constant, value);
}

Tensor ConstantPad3d(Tensor input, Ints padding, double value) {
  return pad(input, perDim(padding, 6, "padding", -maxElements), PadMode::constant, value);
}

Tensor ZeroPad1d(Tensor input, Ints padding) { return ConstantPad1d(input, padding, 0); }

Tensor ZeroPad2d(Tensor input, Ints padding) { return ConstantPad2d(input, padding, 0); }

Tensor ZeroPad3d(Tensor input, Ints padding) { return ConstantPad3d(input, padding, 0); }

Tensor ReflectionPad1d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 2, "padding", -maxElements), PadMode::reflect);
}

Tensor ReflectionPad2d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 4, "padding", -maxElements), PadMode::reflect);
}

Tensor ReflectionPad3d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 6, "padding", -maxElements), PadMode::reflect);
}

Tensor ReplicationPad1d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 2, "padding", -maxElements), PadMode::replicate);
}

Tensor ReplicationPad2d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 4, "padding", -maxElements), PadMode::replicate);
}

Tensor ReplicationPad3d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 6, "padding", -maxElements), PadMode::replicate);
}

Tensor CircularPad1d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 2, "padding", -maxElements), PadMode::circular);
}

Tensor CircularPad2d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 4, "padding", -maxElements), PadMode::circular);
}

Tensor CircularPad3d(Tensor input, Ints padding) {
  return pad(input, perDim(padding, 6, "padding", -maxElements), PadMode::circular);
}

Tensor UpsamplingNearest2d(Tensor input, Ints size, Floats scale_factor) {
  return interpolate(input, size, scale_factor);
}

Tensor UpsamplingBilinear2d(Tensor input, Ints size, Floats scale_factor) {
  return interpolate(input, size, scale_factor, Interpolation::bilinear, /*align_corners=*/true);
}

} // namespace gradc::nn
