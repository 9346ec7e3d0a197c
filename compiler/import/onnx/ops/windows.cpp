// Convolution and pooling. ONNX's padding may differ at the two ends, and its pools may dilate.
#include "compiler/import/onnx/node.h"
#include "ir/ops/support/formulas.h"

#include <cmath>

namespace gradc::importer {
namespace {

/// A node's attributes, with one entry for each spatial dimension.
struct Geometry {
  Geometry(const Node &n, Dims sizes, Dims kernelSizes)
      : count(sizes.size()), image(sizes), kernel(perDim(kernelSizes, count, "kernel_shape", 1)),
        strides(perDim(n.integers("strides", 1), count, "strides", 1)),
        dilations(perDim(n.integers("dilations", 1), count, "dilations", 1)),
        padding(n.word("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    Shape pads = perDim(padding == "NOTSET" ? n.integers("pads", 0) : 0, 2 * count, "pads", 0);
    before.assign(pads.begin(), pads.begin() + count);
    after.assign(pads.begin() + count, pads.end());
    for (int64_t i = 0; i < count; ++i)
      if (1.0 * kernel[i] * dilations[i] > maxElements || 1.0 * image[i] * strides[i] > maxElements)
        fail("the strides and dilations are past the limit of 2^40 elements");
  }

  int64_t reach(int64_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }
  bool isSame() const { return padding.starts_with("SAME"); }

  void share(int64_t i, int64_t total) {
    int64_t half = total / 2;
    before[i] = padding == "SAME_UPPER" ? half : total - half;
    after[i] = total - before[i];
  }

  /// Works out the padding of windows that slide over the image.
  void padForSliding() {
    for (int64_t i = 0; i < count && isSame(); ++i) {
      int64_t last = llvm::divideCeilSigned(image[i], strides[i]) - 1;
      share(i, std::max<int64_t>(last * strides[i] + reach(i) - image[i], 0));
    }
  }

  /// `x` with `before` and `after` added to its last dimensions, or taken away for a `sign` of -1.
  Tensor padded(Tensor x, int64_t sign = 1, double fill = 0) const {
    for (int64_t i = 0, dim = x.rank() - count; i < count; ++i, ++dim)
      x = place(x, dim, sign * before[i], x.size(dim) + sign * (before[i] + after[i]), 1, fill);
    return x;
  }

  int64_t count;
  Shape image, kernel, strides, dilations, before, after;
  llvm::StringRef padding;
};

Dims spatialSizes(Tensor x, const char *name = "input") {
  requireRank(x, 3, 5, name);
  return shapeOf(x.value()).drop_front(2);
}

Tensor transposedConvolution(const Node &n) {
  Tensor x = n[0], weight = n[1];
  n.weight(1);
  Geometry g(n, spatialSizes(x), spatialSizes(weight, "the weight"));
  Shape extra = perDim(n.integers("output_padding", 0), g.count, "output_padding", 0);
  Ints wanted = n.integers("output_shape", Ints());
  if (!wanted.empty())
    wanted = perDim(Dims(wanted).take_back(g.count), g.count, "output_shape", 1);
  for (int64_t i = 0; i < g.count; ++i) {
    int64_t whole = (g.image[i] - 1) * g.strides[i] + g.reach(i) + extra[i];
    if (wanted.empty() && !g.isSame())
      continue;
    // What is wanted beyond the whole result goes at the end.
    int64_t excess = whole - (wanted.empty() ? g.image[i] * g.strides[i] : wanted[i]);
    g.share(i, std::max<int64_t>(excess, 0));
    g.after[i] = excess - g.before[i];
  }
  auto apply = std::array{conv_transpose1d, conv_transpose2d, conv_transpose3d}[g.count - 1];
  int64_t groups = n.integer("group", 1);
  if (g.before == g.after && llvm::equal(extra, g.strides, std::less()))
    return apply(x, weight, n.weight(2), g.strides, g.before, extra, groups, g.dilations);
  for (auto [after, more] : llvm::zip_equal(g.after, extra))
    after -= more;
  Tensor result = g.padded(apply(x, weight, {}, g.strides, 0, 0, groups, g.dilations), -1);
  return n.weight(2) ? result + along(n[2], result, 1) : result;
}

class Pool {
public:
  explicit Pool(const Node &n) : g(n, spatialSizes(n[0]), n.integers("kernel_shape")) {
    g.padForSliding();
    bool roundsUp = n.flag("ceil_mode") && g.padding == "NOTSET";
    for (int64_t i = 0; i < g.count; ++i) {
      int64_t room = g.image[i] + g.before[i] + g.after[i] - g.reach(i) + (roundsUp ? g.strides[i] - 1 : 0);
      if (room < 0)
        fail("no window of {0} fits in {1}", listed(g.kernel), n[0]);
      // No window starts in the padding at the end.
      int64_t last = room / g.strides[i];
      counts.push_back(last + 1 - (roundsUp && last * g.strides[i] >= g.image[i] + g.before[i]));
    }
  }

  Tensor windows(Tensor x, double fill) const { return windows(x, g.before, fill); }
  Shape kernelDims(Tensor x) const { return dimRange(x.rank(), x.rank() + g.count); }
  Tensor totals(Tensor x) const { return sumOver(windows(x, 0), kernelDims(x)); }

  /// How many elements each window has inside the image, or inside its padding.
  Tensor covered(bool countPadding, DType dtype) const {
    bool whole = true;
    for (int64_t i = 0; i < g.count; ++i)
      whole &= (countPadding || g.before[i] == 0) && (counts[i] - 1) * g.strides[i] + g.reach(i) <=
                                                         g.before[i] + g.image[i] + (countPadding ? g.after[i] : 0);
    if (whole)
      return product(g.kernel);
    // Without dilations, the files come from PyTorch, which ONNX Runtime agrees with.
    if (countPadding && product(g.dilations) > 1)
      fail("with ceil_mode a dilated window reaches past the padding, and runtimes differ on whether "
           "count_include_pad counts that part; give pads that cover it");
    Tensor inside = g.padded(ones(g.image, dtype), 1, countPadding);
    return sumOver(windows(inside, Shape(g.count, 0), 0), kernelDims(inside));
  }

private:
  Tensor windows(Tensor x, Dims starts, double fill) const {
    return Sliding{Shape(starts), Shape(g.count, 1), g.strides, g.dilations}.windows(x, counts, g.kernel, fill);
  }

  Geometry g;
  Shape counts;
};

TensorList maxPool(const Node &n) {
  Pool pool(n);
  Tensor x = n[0], windows = pool.windows(x, -INFINITY);
  Shape dims = pool.kernelDims(x);
  Tensor maxima = extremeOver(Combiner::max, windows, dims);
  if (n.outputCount() < 2)
    return {maxima};
  Shape order = dimRange(0, x.rank());
  if (n.flag("storage_order"))
    std::reverse(order.begin() + 2, order.end());
  Tensor places = permute(reshape(arange(x.numel()), sizesAt(x, order)), order);
  Tensor found = attains(windows, spread(maxima, windows.shape(), dims));
  return {maxima, amin(where(found, pool.windows(places, INFINITY), INT64_MAX), dims)};
}

Tensor averagePool(const Node &n) {
  Pool pool(n);
  Tensor x = widen(n[0]);
  return convert(pool.totals(x) / pool.covered(n.flag("count_include_pad"), x.dtype()), n[0].dtype());
}

Tensor normPool(const Node &n) {
  Pool pool(n);
  return linalg::vector_norm(pool.windows(n[0], 0), n.integer("p", 2), pool.kernelDims(n[0]));
}

Shape imageDims(Tensor x) {
  requireRank(x, 3, abi::maxRank);
  return dimRange(2, x.rank());
}

Tensor maxUnpool(const Node &n) {
  Geometry g(n, spatialSizes(n[0]), n.integers("kernel_shape"));
  Shape shape = n[0].shape();
  for (int64_t i = 0; i < g.count; ++i)
    shape[i + 2] = (g.image[i] - 1) * g.strides[i] + g.kernel[i] - g.before[i] - g.after[i];
  if (n.optional(2))
    shape = perDim(n.knownIntegers(2), shape.size(), "output_shape", 1);
  return reshape(scatter(flatten(new_zeros(n[0], shape)), 0, flatten(n[1]), flatten(n[0])), shape);
}

Tensor columnsToImage(const Node &n) {
  Ints sizes = n.knownIntegers(1);
  requireRank(n[0], 3, 3);
  requireRange(sizes.size(), 1, "the length of image_shape", 8);
  Geometry g(n, perDim(sizes, sizes.size(), "image_shape", 1), n.knownIntegers(2));
  Shape whole, counts, block{-1};
  for (int64_t i = 0; i < g.count; ++i) {
    whole.push_back(g.image[i] + g.before[i] + g.after[i]);
    requireRange(whole[i], g.reach(i), "a padded size of the image");
    counts.push_back((whole[i] - g.reach(i)) / g.strides[i] + 1);
    block.push_back(g.kernel[i]);
  }
  Tensor image = unflatten(unflatten(n[0], 2, counts), 1, block);
  image = movedim(image, dimRange(2, 2 + g.count), dimRange(-g.count, 0));
  for (int64_t i = g.count - 1; i >= 0; --i)
    image = overlapAdd(image, 2 + i, whole[i], g.strides[i], g.dilations[i]);
  return g.padded(image, -1);
}

} // namespace

Tensor convolution(const Node &node, Tensor input, Tensor weight, Tensor bias) {
  Geometry g(node, spatialSizes(input), spatialSizes(weight, "the weight"));
  g.padForSliding();
  bool even = g.before == g.after;
  auto apply = std::array{conv1d, conv2d, conv3d}[g.count - 1];
  return apply(even ? input : g.padded(input), weight, bias, g.strides, even ? Ints(g.before) : Ints(0), g.dilations,
               node.integer("group", 1));
}

Rules windowRules() {
  return {
      {"Conv",
       [](const Node &n) {
         n.weight(1);
         return convolution(n, n[0], n[1], n.weight(2));
       }},
      {"ConvTranspose", transposedConvolution},
      {"MaxPool", maxPool},
      {"AveragePool", averagePool},
      {"LpPool", normPool},
      {"GlobalAveragePool", [](const Node &n) { return mean(n[0], imageDims(n[0]), /*keepdim=*/true); }},
      {"GlobalMaxPool",
       [](const Node &n) {
         Shape dims = imageDims(n[0]);
         return keepDims(extremeOver(Combiner::max, n[0], dims), n[0], dims, /*keepdim=*/true);
       }},
      {"GlobalLpPool",
       [](const Node &n) { return linalg::vector_norm(n[0], n.integer("p", 2), imageDims(n[0]), true); }},
      {"MaxUnpool", maxUnpool},
      {"Col2Im", columnsToImage},
  };
}

} // namespace gradc::importer
