// Activation functions.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// `max(input, 0)`.
Tensor relu(Tensor input, bool inplace = false);
/// Limits to `[0, 6]`.
Tensor relu6(Tensor input, bool inplace = false);
/// `input`, scaled by `negative_slope` below zero.
Tensor leaky_relu(Tensor input, double negative_slope = 0.01, bool inplace = false);
/// `leaky_relu` with a slope for each channel.
Tensor prelu(Tensor input, Tensor weight);
/// `input` above `threshold`, and `value` elsewhere.
Tensor threshold(Tensor input, double threshold, double value, bool inplace = false);
/// `input`, or `alpha * expm1(input)` below zero.
Tensor elu(Tensor input, double alpha = 1, bool inplace = false);
/// `input`, or `alpha * expm1(input / alpha)` below zero.
Tensor celu(Tensor input, double alpha = 1, bool inplace = false);
/// `elu`, scaled to keep the variance.
Tensor selu(Tensor input, bool inplace = false);
/// `input` times the normal distribution's function of it.
Tensor gelu(Tensor input, Approximation approximate = Approximation::none);
/// `1 / (1 + e^-input)`.
Tensor sigmoid(Tensor input);
/// `log(sigmoid(input))`.
Tensor logsigmoid(Tensor input);
/// `input * sigmoid(input)`.
Tensor silu(Tensor input, bool inplace = false);
/// `input * tanh(softplus(input))`.
Tensor mish(Tensor input, bool inplace = false);
/// `log(1 + e^(beta * input)) / beta`.
Tensor softplus(Tensor input, double beta = 1, double threshold = 20);
/// `input / (1 + abs(input))`.
Tensor softsign(Tensor input);
/// The first half along `dim`, times the sigmoid of the second.
Tensor glu(Tensor input, int64_t dim = -1);
/// Limits to `[min_val, max_val]`.
Tensor hardtanh(Tensor input, double min_val = -1, double max_val = 1, bool inplace = false);
/// `relu6(input + 3) / 6`.
Tensor hardsigmoid(Tensor input, bool inplace = false);
/// `input * hardsigmoid(input)`.
Tensor hardswish(Tensor input, bool inplace = false);
/// Zero within `lambd` of zero.
Tensor hardshrink(Tensor input, double lambd = 0.5);
/// Moves toward zero by `lambd`.
Tensor softshrink(Tensor input, double lambd = 0.5);
/// `input - tanh(input)`.
Tensor tanhshrink(Tensor input);

/// `exp(input)`, scaled to sum to 1 along `dim`.
Tensor softmax(Tensor input, std::optional<int64_t> dim = {}, std::optional<DType> dtype = {});
/// `softmax(-input)`.
Tensor softmin(Tensor input, std::optional<int64_t> dim = {}, std::optional<DType> dtype = {});
/// `log(softmax(input))`, without overflow.
Tensor log_softmax(Tensor input, std::optional<int64_t> dim = {}, std::optional<DType> dtype = {});

} // namespace gradc
