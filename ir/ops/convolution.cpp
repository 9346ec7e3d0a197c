#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

namespace gradc {

static Shape doubled(Dims padding) {
  return Shape(llvm::map_range(padding, [](int64_t amount) { return 2 * amount; }));
}

/// The kernel's sizes, once the operands of a convolution in `count` dimensions are checked.
static Shape kernelOf(int64_t count, Tensor input, Tensor weight, int64_t groups) {
  requireRank(input, count + 1, count + 2);
  requireRank(weight, count + 2, count + 2, "weight");
  requireSameType(input, weight);
  if (input.dtype() == DType::boolean)
    fail("{0} must be converted to numbers before it is convolved", input);
  if (groups < 1 || groups > std::max<int64_t>(weight.size(0), 1) || weight.size(0) % groups != 0)
    fail("the first dimension of the weight {0} does not divide into {1} groups", weight, groups);
  return perDim(shapeOf(weight.value()).drop_front(2), count, "the kernel's size", 1);
}

/// On a small image, the outer taps of a kernel may meet only padding.
static void dropIdleTaps(Tensor &weight, Sliding &sliding, Tensor input, Dims sizes) {
  for (auto [along, start, dilation] : llvm::enumerate(sliding.starts, sliding.dilations)) {
    int64_t dim = along + 2, end = start + (input.size(dim) - 1) * sliding.spacings[along];
    int64_t first = llvm::divideCeilSigned(start - (sizes[along] - 1) * sliding.strides[along], dilation);
    first = std::max<int64_t>(first, 0);
    int64_t count = std::min(llvm::divideFloorSigned(end, dilation) + 1, weight.size(dim)) - first;
    if (count > 0 && count < weight.size(dim)) {
      weight = prim::slice(weight, dim, first, count);
      start -= first * dilation;
    }
  }
}

/// `weight` is laid out for a plain convolution, and `sizes` are those of the result's spatial dimensions.
static Tensor convolution(Tensor input, Tensor weight, Tensor bias, Dims sizes, Sliding sliding, int64_t groups) {
  if (input.rank() < weight.rank())
    return squeeze(convolution(unsqueeze(input, 0), weight, bias, sizes, sliding, groups), 0);
  if (input.size(1) != weight.size(1) * groups)
    fail("input is {0}, with {1} channels, but the weight takes {2}", input, input.size(1), weight.size(1) * groups);
  Shape shape{input.size(0), weight.size(0)};
  llvm::append_range(shape, sizes);
  dropIdleTaps(weight, sliding, input, sizes);
  Tensor result = convolve(widen(input), widen(weight), shape, sliding, groups);
  if (windowElements(result.value().getDefiningOp<ConvolveOp>()) > maxElements)
    fail("the windows over {0} are past the limit of 2^40 elements", input);
  if (bias) {
    requireSameType(input, bias);
    requireShape(bias, weight.size(0), "bias");
    result = result + prim::broadcast(widen(bias), shape, 1);
  }
  return convert(result, input.dtype());
}

static Tensor conv(int64_t count, Tensor input, Tensor weight, Tensor bias, Dims stride, const Padding &padding,
                   Dims dilation, int64_t groups) {
  Shape kernel = kernelOf(count, input, weight, groups), total;
  Sliding sliding{{}, Shape(count, 1), perDim(stride, count, "stride", 1), perDim(dilation, count, "dilation", 1)};
  if (padding.amounts.empty()) {
    if (sliding.strides != sliding.spacings)
      fail("padding 'same' needs a stride of 1, but it is {0}", listed(stride));
    for (auto [size, step] : llvm::zip_equal(kernel, sliding.dilations))
      total.push_back((size - 1) * step);
  } else {
    total = doubled(perDim(padding.amounts, count, "padding", 0));
  }
  for (int64_t both : total)
    sliding.starts.push_back(both / 2);
  return convolution(input, weight, bias, windowCounts(input, kernel, total, sliding), sliding, groups);
}

static Tensor convTranspose(int64_t count, Tensor input, Tensor weight, Tensor bias, Dims stride, Dims padding,
                            Dims outputPadding, int64_t groups, Dims dilation) {
  Shape kernel = kernelOf(count, input, weight, groups), sizes;
  Sliding forward{perDim(padding, count, "padding", 0), Shape(count, 1), perDim(stride, count, "stride", 1),
                  perDim(dilation, count, "dilation", 1)};
  Shape own = perDim(shapeOf(input.value()).take_back(count), count, "a size of the input", 1);
  for (auto [i, extra] : llvm::enumerate(perDim(outputPadding, count, "output_padding", 0))) {
    if (extra >= std::max(forward.strides[i], forward.dilations[i]))
      fail("output_padding {0} must be less than the stride or the dilation", listed(outputPadding));
    sizes.push_back((own[i] - 1) * forward.strides[i] + (kernel[i] - 1) * forward.dilations[i] - 2 * forward.starts[i] +
                    extra + 1);
    if (sizes.back() < 1)
      fail("padding {0} leaves nothing of the result for {1}", listed(padding), input);
  }
  return convolution(input, transposedWeight(weight, groups), bias, sizes, forward.transposed(kernel), groups);
}

Tensor conv1d(Tensor input, Tensor weight, Tensor bias, Ints stride, Padding padding, Ints dilation, int64_t groups) {
  return conv(1, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv2d(Tensor input, Tensor weight, Tensor bias, Ints stride, Padding padding, Ints dilation, int64_t groups) {
  return conv(2, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv3d(Tensor input, Tensor weight, Tensor bias, Ints stride, Padding padding, Ints dilation, int64_t groups) {
  return conv(3, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv_transpose1d(Tensor input, Tensor weight, Tensor bias, Ints stride, Ints padding, Ints output_padding,
                        int64_t groups, Ints dilation) {
  return convTranspose(1, input, weight, bias, stride, padding, output_padding, groups, dilation);
}

Tensor conv_transpose2d(Tensor input, Tensor weight, Tensor bias, Ints stride, Ints padding, Ints output_padding,
                        int64_t groups, Ints dilation) {
  return convTranspose(2, input, weight, bias, stride, padding, output_padding, groups, dilation);
}

Tensor conv_transpose3d(Tensor input, Tensor weight, Tensor bias, Ints stride, Ints padding, Ints output_padding,
                        int64_t groups, Ints dilation) {
  return convTranspose(3, input, weight, bias, stride, padding, output_padding, groups, dilation);
}

namespace {
/// The patches of an image, for `unfold` and `fold`.
struct Patches {
  Patches(Tensor image, Dims kernelSize, Dims dilation, Dims padding, Dims stride)
      : sliding{perDim(padding, 2, "padding", 0),
                {1, 1},
                perDim(stride, 2, "stride", 1),
                perDim(dilation, 2, "dilation", 1)},
        kernel(perDim(kernelSize, 2, "kernel_size", 1)),
        counts(windowCounts(image, kernel, doubled(sliding.starts), sliding)) {}

  Sliding sliding;
  Shape kernel, counts;
};
} // namespace

Tensor unfold(Tensor input, Ints kernel_size, Ints dilation, Ints padding, Ints stride) {
  requireRank(input, 3, 4);
  auto [sliding, kernel, counts] = Patches(input, kernel_size, dilation, padding, stride);
  return flatten(flatten(movedim(sliding.windows(input, counts, kernel), {-4, -3}, {-2, -1}), -2), -4, -2);
}

Tensor fold(Tensor input, Ints output_size, Ints kernel_size, Ints dilation, Ints padding, Ints stride) {
  requireRank(input, 2, 3);
  Shape sizes = perDim(output_size, 2, "output_size", 1);
  auto [sliding, kernel, counts] = Patches(zeros(sizes), kernel_size, dilation, padding, stride);
  Tensor image = movedim(unflatten(unflatten(input, -2, {-1, kernel[0], kernel[1]}), -1, counts), {-2, -1}, {-4, -3});
  for (int64_t i : {1, 0}) {
    int64_t dim = input.rank() - 1 + i, start = sliding.starts[i];
    image = overlapAdd(image, dim, sizes[i] + 2 * start, sliding.strides[i], sliding.dilations[i]);
    image = narrow(image, dim, start, sizes[i]);
  }
  return image;
}

} // namespace gradc
