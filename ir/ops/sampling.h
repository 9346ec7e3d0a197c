// Images sampled at given points.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The points to which affine maps take a regular grid, for `grid_sample`.
Tensor affine_grid(Tensor theta, Ints size, std::optional<bool> align_corners = {});
/// The values of images or volumes at the points of `grid`, which run from -1 to 1.
Tensor grid_sample(Tensor input, Tensor grid, Interpolation mode = Interpolation::bilinear,
                   OutsideMode padding_mode = OutsideMode::zeros, std::optional<bool> align_corners = {});

} // namespace gradc
