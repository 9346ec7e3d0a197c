// Convolutions. The batch dimension may be left out.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// Convolution in one dimension.
Tensor conv1d(Tensor input, Tensor weight, Tensor bias = {}, Ints stride = 1, Padding padding = 0, Ints dilation = 1,
              int64_t groups = 1);
/// Convolution in two dimensions.
Tensor conv2d(Tensor input, Tensor weight, Tensor bias = {}, Ints stride = 1, Padding padding = 0, Ints dilation = 1,
              int64_t groups = 1);
/// Convolution in three dimensions.
Tensor conv3d(Tensor input, Tensor weight, Tensor bias = {}, Ints stride = 1, Padding padding = 0, Ints dilation = 1,
              int64_t groups = 1);
/// Transposed convolution in one dimension.
Tensor conv_transpose1d(Tensor input, Tensor weight, Tensor bias = {}, Ints stride = 1, Ints padding = 0,
                        Ints output_padding = 0, int64_t groups = 1, Ints dilation = 1);
/// Transposed convolution in two dimensions.
Tensor conv_transpose2d(Tensor input, Tensor weight, Tensor bias = {}, Ints stride = 1, Ints padding = 0,
                        Ints output_padding = 0, int64_t groups = 1, Ints dilation = 1);
/// Transposed convolution in three dimensions.
Tensor conv_transpose3d(Tensor input, Tensor weight, Tensor bias = {}, Ints stride = 1, Ints padding = 0,
                        Ints output_padding = 0, int64_t groups = 1, Ints dilation = 1);
/// The patches of an image, as columns.
Tensor unfold(Tensor input, Ints kernel_size, Ints dilation = 1, Ints padding = 0, Ints stride = 1);
/// Adds patches up into an image.
Tensor fold(Tensor input, Ints output_size, Ints kernel_size, Ints dilation = 1, Ints padding = 0, Ints stride = 1);

} // namespace gradc
