// Modules with state, which is named after the node, as in `fc1.weight`.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc::nn {

/// PadMode, as a convolution spells it.
enum class Border { zeros, reflect, replicate, circular };

/// `linear`, with its own `weight` and `bias`.
Tensor Linear(Tensor input, int64_t in_features, int64_t out_features, bool bias = true, DType dtype = DType::float32);
/// `bilinear`, with its own `weight` and `bias`.
Tensor Bilinear(Tensor input1, Tensor input2, int64_t in1_features, int64_t in2_features, int64_t out_features,
                bool bias = true, DType dtype = DType::float32);
/// `embedding`, with its own `weight`.
Tensor Embedding(Tensor input, int64_t num_embeddings, int64_t embedding_dim, std::optional<int64_t> padding_idx = {},
                 std::optional<double> max_norm = {}, double norm_type = 2, bool scale_grad_by_freq = false,
                 bool sparse = false, DType dtype = DType::float32);
/// `prelu`, with its own `weight`.
Tensor PReLU(Tensor input, int64_t num_parameters = 1, double init = 0.25, DType dtype = DType::float32);
/// `conv1d`, with its own `weight` and `bias`.
Tensor Conv1d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride = 1,
              Padding padding = 0, Ints dilation = 1, int64_t groups = 1, bool bias = true,
              Border padding_mode = Border::zeros, DType dtype = DType::float32);
/// `conv2d`, with its own `weight` and `bias`.
Tensor Conv2d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride = 1,
              Padding padding = 0, Ints dilation = 1, int64_t groups = 1, bool bias = true,
              Border padding_mode = Border::zeros, DType dtype = DType::float32);
/// `conv3d`, with its own `weight` and `bias`.
Tensor Conv3d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride = 1,
              Padding padding = 0, Ints dilation = 1, int64_t groups = 1, bool bias = true,
              Border padding_mode = Border::zeros, DType dtype = DType::float32);
/// `conv_transpose1d`, with its own `weight` and `bias`.
Tensor ConvTranspose1d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride = 1,
                       Ints padding = 0, Ints output_padding = 0, int64_t groups = 1, bool bias = true,
                       Ints dilation = 1, Border padding_mode = Border::zeros, DType dtype = DType::float32);
/// `conv_transpose2d`, with its own `weight` and `bias`.
Tensor ConvTranspose2d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride = 1,
                       Ints padding = 0, Ints output_padding = 0, int64_t groups = 1, bool bias = true,
                       Ints dilation = 1, Border padding_mode = Border::zeros, DType dtype = DType::float32);
/// `conv_transpose3d`, with its own `weight` and `bias`.
Tensor ConvTranspose3d(Tensor input, int64_t in_channels, int64_t out_channels, Ints kernel_size, Ints stride = 1,
                       Ints padding = 0, Ints output_padding = 0, int64_t groups = 1, bool bias = true,
                       Ints dilation = 1, Border padding_mode = Border::zeros, DType dtype = DType::float32);
/// `batch_norm` in one dimension. It keeps running statistics in training, and uses them in `forward`.
Tensor BatchNorm1d(Tensor input, int64_t num_features, double eps = 1e-5, std::optional<double> momentum = 0.1,
                   bool affine = true, bool track_running_stats = true, DType dtype = DType::float32);
/// `batch_norm` in two dimensions. It keeps running statistics in training, and uses them in `forward`.
Tensor BatchNorm2d(Tensor input, int64_t num_features, double eps = 1e-5, std::optional<double> momentum = 0.1,
                   bool affine = true, bool track_running_stats = true, DType dtype = DType::float32);
/// `batch_norm` in three dimensions. It keeps running statistics in training, and uses them in `forward`.
Tensor BatchNorm3d(Tensor input, int64_t num_features, double eps = 1e-5, std::optional<double> momentum = 0.1,
                   bool affine = true, bool track_running_stats = true, DType dtype = DType::float32);
/// `instance_norm` in one dimension.
Tensor InstanceNorm1d(Tensor input, int64_t num_features, double eps = 1e-5, std::optional<double> momentum = 0.1,
                      bool affine = false, bool track_running_stats = false, DType dtype = DType::float32);
/// `instance_norm` in two dimensions.
Tensor InstanceNorm2d(Tensor input, int64_t num_features, double eps = 1e-5, std::optional<double> momentum = 0.1,
                      bool affine = false, bool track_running_stats = false, DType dtype = DType::float32);
/// `instance_norm` in three dimensions.
Tensor InstanceNorm3d(Tensor input, int64_t num_features, double eps = 1e-5, std::optional<double> momentum = 0.1,
                      bool affine = false, bool track_running_stats = false, DType dtype = DType::float32);
/// `layer_norm`, with its own `weight` and `bias`.
Tensor LayerNorm(Tensor input, Ints normalized_shape, double eps = 1e-5, bool elementwise_affine = true,
                 bool bias = true, DType dtype = DType::float32);
/// `group_norm`, with its own `weight` and `bias`.
Tensor GroupNorm(Tensor input, int64_t num_groups, int64_t num_channels, double eps = 1e-5, bool affine = true,
                 DType dtype = DType::float32);
/// `rms_norm`, with its own `weight`.
Tensor RMSNorm(Tensor input, Ints normalized_shape, std::optional<double> eps = {}, bool elementwise_affine = true,
               DType dtype = DType::float32);

} // namespace gradc::nn
