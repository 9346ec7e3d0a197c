// Pooling and resizing. Pooling takes its input with or without a batch dimension.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The largest element of each window in one dimension.
Tensor max_pool1d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, Ints dilation = 1,
                  bool ceil_mode = false);
/// The largest element of each window in two dimensions.
Tensor max_pool2d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, Ints dilation = 1,
                  bool ceil_mode = false);
/// The largest element of each window in three dimensions.
Tensor max_pool3d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, Ints dilation = 1,
                  bool ceil_mode = false);
/// `max_pool1d`, and with `return_indices` the position of each maximum in its channel.
TensorList max_pool1d(Tensor input, Ints kernel_size, Ints stride /*= {}*/, Ints padding /*= 0*/, Ints dilation /*= 1*/,
                      bool ceil_mode /*= false*/, bool return_indices);
/// `max_pool1d`, and the position of each maximum in its channel.
TensorList max_pool1d_with_indices(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0,
                                   Ints dilation = 1, bool ceil_mode = false);
/// `max_pool2d`, and with `return_indices` the position of each maximum in its channel.
TensorList max_pool2d(Tensor input, Ints kernel_size, Ints stride /*= {}*/, Ints padding /*= 0*/, Ints dilation /*= 1*/,
                      bool ceil_mode /*= false*/, bool return_indices);
/// `max_pool2d`, and the position of each maximum in its channel.
TensorList max_pool2d_with_indices(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0,
                                   Ints dilation = 1, bool ceil_mode = false);
/// `max_pool3d`, and with `return_indices` the position of each maximum in its channel.
TensorList max_pool3d(Tensor input, Ints kernel_size, Ints stride /*= {}*/, Ints padding /*= 0*/, Ints dilation /*= 1*/,
                      bool ceil_mode /*= false*/, bool return_indices);
/// `max_pool3d`, and the position of each maximum in its channel.
TensorList max_pool3d_with_indices(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0,
                                   Ints dilation = 1, bool ceil_mode = false);
/// The mean of each window in one dimension.
Tensor avg_pool1d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, bool ceil_mode = false,
                  bool count_include_pad = true);
/// The mean of each window in two dimensions.
Tensor avg_pool2d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, bool ceil_mode = false,
                  bool count_include_pad = true, std::optional<int64_t> divisor_override = {});
/// The mean of each window in three dimensions.
Tensor avg_pool3d(Tensor input, Ints kernel_size, Ints stride = {}, Ints padding = 0, bool ceil_mode = false,
                  bool count_include_pad = true, std::optional<int64_t> divisor_override = {});
/// The mean of each of `output_size` windows in one dimension.
Tensor adaptive_avg_pool1d(Tensor input, Ints output_size);
/// The mean of each of `output_size` windows in two dimensions.
Tensor adaptive_avg_pool2d(Tensor input, Ints output_size);
/// The mean of each of `output_size` windows in three dimensions.
Tensor adaptive_avg_pool3d(Tensor input, Ints output_size);
/// The largest element of each of `output_size` windows in one dimension.
TensorList adaptive_max_pool1d(Tensor input, Ints output_size, bool return_indices = false);
/// The largest element of each of `output_size` windows in two dimensions.
TensorList adaptive_max_pool2d(Tensor input, Ints output_size, bool return_indices = false);
/// The largest element of each of `output_size` windows in three dimensions.
TensorList adaptive_max_pool3d(Tensor input, Ints output_size, bool return_indices = false);
/// The `norm_type`-norm of each window in one dimension, without taking magnitudes.
Tensor lp_pool1d(Tensor input, double norm_type, Ints kernel_size, Ints stride = {}, bool ceil_mode = false);
/// The `norm_type`-norm of each window in two dimensions, without taking magnitudes.
Tensor lp_pool2d(Tensor input, double norm_type, Ints kernel_size, Ints stride = {}, bool ceil_mode = false);
/// Resizes the dimensions after the batch and the channels.
Tensor interpolate(Tensor input, Ints size = {}, Floats scale_factor = {}, Interpolation mode = Interpolation::nearest,
                   std::optional<bool> align_corners = {}, std::optional<bool> recompute_scale_factor = {},
                   bool antialias = false);

} // namespace gradc
