#include "ir/ops/sampling.h"

#include "ir/ops/support/ops.h"

namespace gradc {

Tensor affine_grid(Tensor theta, Ints size, std::optional<bool> align_corners) {
  requireFloat(theta, "theta");
  if (size.size() != 4 && size.size() != 5)
    fail("size is {0}, but it must be that of a batch of images or volumes", listed(size));
  int64_t count = size.size() - 2;
  requireShape(theta, {size[0], count, count + 1}, "theta");
  TensorList axes;
  for (int64_t extent : perDim(Dims(size).drop_front(2), count, "size", 1)) {
    double end = extent > 1 && align_corners.value_or(false) ? 1 : 1 - 1.0 / extent;
    axes.push_back(linspace(-end, end, extent, theta.dtype()));
  }
  TensorList coordinates = meshgrid(axes);
  std::ranges::reverse(coordinates);
  coordinates.push_back(ones_like(coordinates[0]));
  return einsum("...k,nik->n...i", {stack(coordinates, -1), theta});
}

/// A coordinate from -1 to 1 as a position among `size` pixels.
static Tensor pixelAt(Tensor coordinate, int64_t size, OutsideMode outside, bool alignCorners) {
  double low = alignCorners ? 0 : -0.5, span = alignCorners ? size - 1 : size;
  Tensor offset = (coordinate + 1) * (span / 2);
  if (outside == OutsideMode::reflection && span > 0)
    offset = span - abs(span - fmod(abs(offset), 2 * span));
  // With zeros outside, the limits only keep far points from overflowing an index.
  double margin = outside == OutsideMode::zeros ? 2 : 0;
  return hardtanh(offset + low, -margin, size - 1 + margin);
}

Tensor grid_sample(Tensor input, Tensor grid, Interpolation mode, OutsideMode padding_mode,
                   std::optional<bool> align_corners) {
  requireFloat(input);
  requireSameType(input, grid);
  requireRank(input, 4, 5);
  int64_t count = input.rank() - 2;
  if (grid.rank() != input.rank() || grid.size(0) != input.size(0) || grid.size(-1) != count)
    fail("grid is {0}, but it must hold {1} coordinates for each point of each sample of {2}", grid, count, input);
  if (mode != Interpolation::bilinear && mode != Interpolation::nearest)
    fail("mode must be bilinear or nearest");

  Shape sizes = perDim(shapeOf(input.value()).drop_front(2), count, "a size of the input", 1), shape = grid.shape();
  shape.pop_back();
  shape.insert(shape.begin() + 1, input.size(1));
  Shape dims{0, 1};
  dims.append(count, -1);
  bool blends = mode == Interpolation::bilinear;
  Tensor total = zeros(shape, widened(input.dtype()));
  for (int corner = 0; corner < (blends ? 1 << count : 1); ++corner) {
    TensorList indices;
    Tensor weight = 1.0, inside = true;
    for (auto [axis, size] : llvm::enumerate(sizes)) {
      Tensor exact =
          pixelAt(widen(select(grid, -1, count - 1 - axis)), size, padding_mode, align_corners.value_or(false));
      bool above = (corner >> axis & 1) != 0;
      Tensor pixel = blends ? floor(exact) + above : round(exact);
      if (blends)
        weight = weight * (above ? exact - floor(exact) : 1 - (exact - floor(exact)));
      inside = inside & (pixel >= 0) & (pixel < size);
      indices.push_back(spread(long_(pixel), shape, 1));
    }
    Tensor samples = where(unsqueeze(inside, 1), prim::gather(widen(input), indices, dims), 0);
    total = total + (blends ? samples * unsqueeze(weight, 1) : samples);
  }
  return convert(total, input.dtype());
}

} // namespace gradc
