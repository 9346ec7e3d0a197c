#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

#include <cmath>

namespace gradc {

static Tensor positionsIn(Dims image) { return long_(positionsAmong(image, dimRange(0, image.size()))); }

/// The maxima of `values` over `dims`, and for each the least of `positions` at which it is found.
static TensorList largest(Tensor values, Tensor positions, const Shape &dims) {
  Tensor maxima = extremeOver(Combiner::max, values, dims);
  return {maxima, amin(where(attains(values, spread(maxima, values.shape(), dims)), positions, INT64_MAX), dims)};
}

namespace {
/// The windows of a pooling over the last `count` dimensions.
class Pool {
public:
  Pool(int64_t count, Tensor input, Dims kernelSize, Dims stride, Dims padding, Dims dilation, bool ceilMode)
      : input(input), kernel(perDim(kernelSize, count, "kernel_size", 1)),
        sliding{perDim(padding, count, "padding", 0), Shape(count, 1),
                perDim(stride.empty() ? kernelSize : stride, count, "stride", 1),
                perDim(dilation, count, "dilation", 1)} {
    requireRank(input, count + 1, count + 2);
    image = shapeOf(input.value()).take_back(count);
    Shape room;
    for (auto [start, size, step] : llvm::zip_equal(sliding.starts, kernel, sliding.strides)) {
      if (start > size / 2)
        fail("padding {0} must be at most half of kernel_size {1}", listed(padding), listed(kernelSize));
      room.push_back(2 * start + (ceilMode ? step - 1 : 0));
    }
    counts = windowCounts(input, kernel, room, sliding);
    // No window starts in the padding at the end.
    for (auto [windows, start, step, size] : llvm::zip_equal(counts, sliding.starts, sliding.strides, image))
      windows -= ceilMode && (windows - 1) * step >= size + start;
  }

  Tensor maxima() const { return extremeOver(Combiner::max, windows(input, -INFINITY), kernelDims(input)); }

  TensorList maxima(bool withPositions) const {
    if (!withPositions)
      return {maxima()};
    return largest(windows(input, -INFINITY), windows(positionsIn(image), INFINITY), kernelDims(input));
  }

  Tensor means(bool countPadding, std::optional<int64_t> divisor) const {
    requireFloat(input);
    if (divisor == 0)
      fail("divisor_override must not be zero");
    Tensor x = widen(input), totals = sumOver(windows(x, 0), kernelDims(x));
    return convert(totals / (divisor ? Tensor(*divisor) : covered(countPadding)), input.dtype());
  }

private:
  Tensor windows(Tensor of, double fill) const { return sliding.windows(of, counts, kernel, fill); }
  Shape kernelDims(Tensor of) const { return dimRange(of.rank(), of.rank() + kernel.size()); }

  /// How many elements each window has inside the image, or inside its padding.
  Tensor covered(bool countPadding) const {
    Tensor area;
    int64_t fullArea = 1;
    for (size_t i = 0; i < kernel.size(); ++i) {
      int64_t start = sliding.starts[i], step = sliding.strides[i];
      int64_t low = countPadding ? 0 : start, high = image[i] + (countPadding ? 2 : 1) * start;
      if (low == 0 && (counts[i] - 1) * step + kernel[i] <= high) {
        fullArea *= kernel[i];
        continue;
      }
      Tensor first = prim::iota(counts, i) * step, length = minimum(first + kernel[i], high) - maximum(first, low);
      area = area ? area * length : length;
    }
    return area ? area * fullArea : Tensor(fullArea);
  }

  Tensor input;
  Shape kernel;
  Sliding sliding;
  Shape counts;
  Dims image;
};
} // namespace

Tensor max_pool1d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool ceil_mode) {
  return Pool(1, input, kernel_size, stride, padding, dilation, ceil_mode).maxima();
}

Tensor max_pool2d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool ceil_mode) {
  return Pool(2, input, kernel_size, stride, padding, dilation, ceil_mode).maxima();
}

Tensor max_pool3d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool ceil_mode) {
  return Pool(3, input, kernel_size, stride, padding, dilation, ceil_mode).maxima();
}

TensorList max_pool1d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool ceil_mode,
                      bool return_indices) {
  return Pool(1, input, kernel_size, stride, padding, dilation, ceil_mode).maxima(return_indices);
}

TensorList max_pool1d_with_indices(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation,
                                   bool ceil_mode) {
  return Pool(1, input, kernel_size, stride, padding, dilation, ceil_mode).maxima(true);
}

TensorList max_pool2d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool ceil_mode,
                      bool return_indices) {
  return Pool(2, input, kernel_size, stride, padding, dilation, ceil_mode).maxima(return_indices);
}

TensorList max_pool2d_with_indices(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation,
                                   bool ceil_mode) {
  return Pool(2, input, kernel_size, stride, padding, dilation, ceil_mode).maxima(true);
}

TensorList max_pool3d(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation, bool ceil_mode,
                      bool return_indices) {
  return Pool(3, input, kernel_size, stride, padding, dilation, ceil_mode).maxima(return_indices);
}

TensorList max_pool3d_with_indices(Tensor input, Ints kernel_size, Ints stride, Ints padding, Ints dilation,
                                   bool ceil_mode) {
  return Pool(3, input, kernel_size, stride, padding, dilation, ceil_mode).maxima(true);
}

Tensor avg_pool1d(Tensor input, Ints kernel_size, Ints stride, Ints padding, bool ceil_mode, bool count_include_pad) {
  return Pool(1, input, kernel_size, stride, padding, 1, ceil_mode).means(count_include_pad, {});
}

Tensor avg_pool2d(Tensor input, Ints kernel_size, Ints stride, Ints padding, bool ceil_mode, bool count_include_pad,
                  std::optional<int64_t> divisor_override) {
  return Pool(2, input, kernel_size, stride, padding, 1, ceil_mode).means(count_include_pad, divisor_override);
}

Tensor avg_pool3d(Tensor input, Ints kernel_size, Ints stride, Ints padding, bool ceil_mode, bool count_include_pad,
                  std::optional<int64_t> divisor_override) {
  return Pool(3, input, kernel_size, stride, padding, 1, ceil_mode).means(count_include_pad, divisor_override);
}

static Tensor lpPool(int64_t count, Tensor input, double power, Dims kernelSize, Dims stride, bool ceilMode) {
  Tensor means = Pool(count, pow(input, power), kernelSize, stride, 0, 1, ceilMode).means(true, {});
  return pow(means * product(perDim(kernelSize, count, "kernel_size", 1)), 1 / power);
}

Tensor lp_pool1d(Tensor input, double norm_type, Ints kernel_size, Ints stride, bool ceil_mode) {
  return lpPool(1, input, norm_type, kernel_size, stride, ceil_mode);
}

Tensor lp_pool2d(Tensor input, double norm_type, Ints kernel_size, Ints stride, bool ceil_mode) {
  return lpPool(2, input, norm_type, kernel_size, stride, ceil_mode);
}

/// The slices along `dim` at `positions`, whose dimensions take its place. Positions out of range are clamped.
static Tensor slicesAt(Tensor input, int64_t dim, Tensor positions) {
  TensorList indices(dim);
  indices.push_back(clamp(positions, 0, input.size(dim) - 1));
  return index(input, indices);
}

namespace {
/// Windows that pool `own` elements down to `size`. They may overlap, and the short ones repeat their last element.
struct UnevenWindows {
  UnevenWindows(int64_t own, int64_t size) {
    Shape shape{size, std::min(own / size + 2, own)};
    Tensor window = prim::iota(shape, 0), start = floor_divide(window * own, size);
    lengths = floor_divide((window + 1) * own + (size - 1), size) - start;
    inside = prim::iota(shape, 1) < lengths;
    positions = start + minimum(prim::iota(shape, 1), lengths - 1);
  }

  Tensor lengths, inside, positions;
};

/// The checked sizes of an adaptive pooling.
struct Adaptive {
  Adaptive(int64_t count, Tensor input, Dims outputSize) : sizes(perDim(outputSize, count, "output_size", 1)) {
    requireRank(input, count + 1, count + 2);
    requireFloat(input);
    image = perDim(shapeOf(input.value()).take_back(count), count, "a size of the input", 1);
    for (auto [own, size] : llvm::zip_equal(image, sizes))
      evenKernel.push_back(own % size == 0 ? own / size : 1);
  }

  Shape sizes, image;
  /// Pools the dimensions that divide evenly, and leaves the others.
  Shape evenKernel;
};
} // namespace

static Tensor adaptiveMeans(int64_t count, Tensor input, Dims outputSize) {
  Adaptive plan(count, input, outputSize);
  Tensor x = Pool(count, widen(input), plan.evenKernel, {}, 0, 1, false).means(true, {});
  for (auto [dim, size] : llvm::zip_equal(dimRange(x.rank() - count, x.rank()), plan.sizes)) {
    if (x.size(dim) == size)
      continue;
    UnevenWindows uneven(x.size(dim), size);
    Tensor windows = slicesAt(x, dim, uneven.positions);
    auto laid = [&](Tensor each) { return prim::broadcast(each, windows.shape(), {dim, dim + 1}); };
    x = sumOver(where(laid(uneven.inside), windows / laid(uneven.lengths), 0), dim + 1);
  }
  return convert(x, input.dtype());
}

static TensorList adaptiveMaxima(int64_t count, Tensor input, Dims outputSize, bool withPositions) {
  Adaptive plan(count, input, outputSize);
  if (llvm::equal(plan.image, plan.sizes, [](int64_t own, int64_t size) { return own % size == 0; }))
    return Pool(count, input, plan.evenKernel, {}, 0, 1, false).maxima(withPositions);
  TensorList found{input, stretch(positionsIn(plan.image), input.shape())};
  // The last dimension goes first, so that the first maximum in row-major order wins a tie.
  for (int64_t i = count - 1, dim = input.rank() - 1; i >= 0; --i, --dim) {
    Tensor windows = UnevenWindows(plan.image[i], plan.sizes[i]).positions;
    found = largest(slicesAt(found[0], dim, windows), slicesAt(found[1], dim, windows), {dim + 1});
  }
  found.resize(withPositions ? 2 : 1);
  return found;
}

Tensor adaptive_avg_pool1d(Tensor input, Ints output_size) { return adaptiveMeans(1, input, output_size); }
Tensor adaptive_avg_pool2d(Tensor input, Ints output_size) { return adaptiveMeans(2, input, output_size); }
Tensor adaptive_avg_pool3d(Tensor input, Ints output_size) { return adaptiveMeans(3, input, output_size); }

TensorList adaptive_max_pool1d(Tensor input, Ints output_size, bool return_indices) {
  return adaptiveMaxima(1, input, output_size, return_indices);
}

TensorList adaptive_max_pool2d(Tensor input, Ints output_size, bool return_indices) {
  return adaptiveMaxima(2, input, output_size, return_indices);
}

TensorList adaptive_max_pool3d(Tensor input, Ints output_size, bool return_indices) {
  return adaptiveMaxima(3, input, output_size, return_indices);
}

/// The weight of a sample at `distance` in cubic convolution.
static Tensor cubicWeight(Tensor distance, double a = -0.75) {
  Tensor d = abs(distance);
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a);
}

/// Resizes one dimension. `step` is the distance between the result's elements, in those of the input.
static Tensor resize(Tensor input, int64_t dim, int64_t size, double step, Interpolation mode, bool alignCorners) {
  int64_t own = input.size(dim);
  if (mode == Interpolation::nearest || mode == Interpolation::nearest_exact) {
    if (size % own == 0 && step == 1.0 * own / size)
      return repeat_interleave(input, size / own, dim);
    // In float32 whatever the input is, since PyTorch's rounding decides which neighbour is nearest.
    Tensor place = arange(size, DType::float32) + (mode == Interpolation::nearest ? 0 : 0.5);
    return slicesAt(input, dim, long_(floor(place * step)));
  }
  if (size == own && step == 1)
    return input;
  Tensor place = arange(size, input.dtype());
  place = alignCorners ? place * ((own - 1.0) / std::max<int64_t>(size - 1, 1)) : (place + 0.5) * step - 0.5;
  bool cubic = mode == Interpolation::bicubic;
  place = cubic ? place : maximum(place, 0);
  Tensor below = floor(place), total;
  for (int64_t tap = -cubic; tap <= 1 + cubic; ++tap) {
    Tensor distance = place - below - tap, samples = slicesAt(input, dim, long_(below) + tap);
    Tensor part = samples * prim::broadcast(cubic ? cubicWeight(distance) : 1 - abs(distance), samples.shape(), dim);
    total = total ? total + part : part;
  }
  return total;
}

/// As `resize`, but a filter that shrinks an image is stretched to cover all of it.
static Tensor resizeSmoothly(Tensor input, int64_t dim, int64_t size, double step, bool cubic) {
  int64_t own = input.size(dim);
  if (size == own)
    return input;
  double stretch = std::max(step, 1.0), reach = (cubic ? 2 : 1) * stretch;
  Shape shape{size, std::min<int64_t>(2 * std::ceil(reach) + 1, own)};
  Tensor centres = (prim::iota(shape, 0) + prim::full({}, 0.5, input.dtype())) * step;
  Tensor positions = maximum(long_(centres - reach + 0.5), 0) + prim::iota(shape, 1);
  Tensor distance = (positions - centres + 0.5) / stretch;
  Tensor inside = (positions < own) & (abs(distance) < (cubic ? 2 : 1));
  Tensor weights = where(inside, cubic ? cubicWeight(distance, -0.5) : 1 - abs(distance), 0);
  Tensor samples = slicesAt(input, dim, positions);
  auto spreadOut = [&](Tensor taps) { return prim::broadcast(taps, samples.shape(), {dim, dim + 1}); };
  return sumOver(where(spreadOut(inside), samples * spreadOut(weights / sum(weights, 1, true)), 0), dim + 1);
}

/// Whether PyTorch copies or repeats an axis of this size, though the scale factor is not just 1 or 2.
static bool ignoresFactor(Interpolation mode, int64_t own, int64_t size) {
  if (mode == Interpolation::bicubic || mode == Interpolation::nearest_exact)
    return false;
  return size == own || (mode == Interpolation::nearest && size == 2 * own);
}

Tensor interpolate(Tensor input, Ints size, Floats scale_factor, Interpolation mode, std::optional<bool> align_corners,
                   std::optional<bool> recompute_scale_factor, bool antialias) {
  if (antialias && mode != Interpolation::bilinear && mode != Interpolation::bicubic)
    fail("antialias goes only with the modes bilinear and bicubic");
  bool blends = mode != Interpolation::nearest && mode != Interpolation::nearest_exact && mode != Interpolation::area;
  int64_t rank = mode == Interpolation::linear ? 3 : mode == Interpolation::trilinear ? 5 : 4;
  requireRank(input, blends ? rank : 3, blends ? rank : 5);
  if (blends)
    requireFloat(input);
  else if (align_corners)
    fail("align_corners goes only with the modes linear, bilinear, trilinear and bicubic");
  if (size.empty() == scale_factor.empty())
    fail("just one of size and scale_factor must be given");

  int64_t count = input.rank() - 2;
  Shape image = perDim(shapeOf(input.value()).drop_front(2), count, "a size of the input", 1);
  if (scale_factor.size() == 1)
    scale_factor.resize(count, scale_factor[0]);
  if (!scale_factor.empty() && scale_factor.size() != count)
    fail("scale_factor must be one number or a list of {0}", count);
  for (auto [factor, own] : llvm::zip(scale_factor, image))
    size.push_back(factor > 0 ? std::min<double>(own * factor, maxElements) : 0);
  Shape sizes = perDim(size, count, "a size of the result", 1);
  if (mode == Interpolation::area)
    return adaptiveMeans(count, input, sizes);

  bool byFactor = !scale_factor.empty() && !recompute_scale_factor.value_or(false);
  Floats steps, snappedSteps;
  for (auto [i, own, wanted] : llvm::enumerate(image, sizes)) {
    double bySize = 1.0 * own / wanted;
    steps.push_back(byFactor ? 1 / scale_factor[i] : bySize);
    if (antialias && align_corners.value_or(false))
      steps.back() = wanted > 1 ? (own - 1.0) / (wanted - 1) : 0;
    snappedSteps.push_back(ignoresFactor(mode, own, wanted) ? bySize : steps.back());
  }
  auto resized = [&](const Floats &by) {
    Tensor x = widen(input);
    for (int64_t i = count - 1; i >= 0; --i)
      x = antialias ? resizeSmoothly(x, i + 2, sizes[i], by[i], mode == Interpolation::bicubic)
                    : resize(x, i + 2, sizes[i], by[i], mode, align_corners.value_or(false));
    return convert(x, input.dtype());
  };
  // Of PyTorch's kernels for the nearest element, only those for small images and for gradients ignore the factor.
  bool smallImage = count == 2 && sizes[0] + sizes[1] <= 128;
  if (mode == Interpolation::nearest && !smallImage && steps != snappedSteps)
    return isFloat(input.dtype()) ? surrogate(resized(steps), resized(snappedSteps)) : resized(steps);
  // Its bicubic gradient is a copy where no size changes.
  if (mode == Interpolation::bicubic && byFactor && sizes == image)
    return surrogate(resized(steps), input);
  return resized(snappedSteps);
}

} // namespace gradc
