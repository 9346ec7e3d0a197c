// Inits, for the start of a parameter. Each takes only the shape and dtype of `tensor`.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc::nn::init {

enum class Fan { fan_in, fan_out };
enum class Nonlinearity {
  linear,
  conv1d,
  conv2d,
  conv3d,
  conv_transpose1d,
  conv_transpose2d,
  conv_transpose3d,
  sigmoid,
  tanh,
  relu,
  leaky_relu,
  selu
};

/// All `val`.
Tensor constant_(Tensor tensor, double val);
/// All zeros.
Tensor zeros_(Tensor tensor);
/// All ones.
Tensor ones_(Tensor tensor);
/// The identity matrix.
Tensor eye_(Tensor tensor);
/// The convolution that passes each channel through.
Tensor dirac_(Tensor tensor, int64_t groups = 1);
/// Uniform from `a` to `b`.
Tensor uniform_(Tensor tensor, double a = 0, double b = 1);
/// Normal.
Tensor normal_(Tensor tensor, double mean = 0, double std = 1);
/// Normal, but only from `a` to `b`.
Tensor trunc_normal_(Tensor tensor, double mean = 0, double std = 1, double a = -2, double b = 2);
/// Uniform, with the variance `2 * gain^2 / (fan_in + fan_out)`.
Tensor xavier_uniform_(Tensor tensor, double gain = 1);
/// Normal, with the variance `2 * gain^2 / (fan_in + fan_out)`.
Tensor xavier_normal_(Tensor tensor, double gain = 1);
/// Uniform, with the variance that `nonlinearity` needs to keep that of the signal.
Tensor kaiming_uniform_(Tensor tensor, double a = 0, Fan mode = Fan::fan_in,
                        Nonlinearity nonlinearity = Nonlinearity::leaky_relu);
/// Normal, with the variance that `nonlinearity` needs to keep that of the signal.
Tensor kaiming_normal_(Tensor tensor, double a = 0, Fan mode = Fan::fan_in,
                       Nonlinearity nonlinearity = Nonlinearity::leaky_relu);
/// A random matrix with orthonormal rows or columns, times `gain`.
Tensor orthogonal_(Tensor tensor, double gain = 1);
/// Normal, with the fraction `sparsity` of each column zero.
Tensor sparse_(Tensor tensor, double sparsity, double std = 0.01);

} // namespace gradc::nn::init
