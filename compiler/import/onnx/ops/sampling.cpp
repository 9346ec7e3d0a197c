// Ops that read an image between its elements. ONNX has more ways to place and weigh samples than PyTorch has.
#include "ir/ops/sampling.h"
#include "compiler/import/onnx/node.h"

#include <cmath>

using llvm::StringRef;

namespace gradc::importer {
namespace {

/// The weight of an element at a distance `d` below 2 from a sample, in cubic convolution.
double cubicWeight(double d, double a) {
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

/// How one dimension is resized.
struct Axis {
  int64_t dim, own, size;
  double scale, roiStart = 0, roiEnd = 1;
};

class Resize {
public:
  explicit Resize(const Node &n)
      : n(n), mode(n.word("mode", {"nearest", "linear", "cubic"})),
        transform(n.word("coordinate_transformation_mode",
                         {n.opset < 11 ? "asymmetric" : "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                          "align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding(n.word("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})) {}

  Tensor result() const {
    Tensor x = n[0], outside;
    if (mode != "nearest")
      x = isFloat(x.dtype()) ? widen(x) : float_(x);
    std::vector<Axis> all = axes();
    for (const Axis &axis : llvm::reverse(all)) {
      if (axis.size == axis.own && axis.scale == 1 && !crops())
        continue;
      requireRange(axis.own, 1, "a size of the input");
      requireRange(axis.size, 0, "a size of the result", maxSamples);
      Floats places;
      for (int64_t i = 0; i < axis.size; ++i)
        if (!std::isfinite(places.emplace_back(source(axis, i))))
          fail("the roi must be finite");
      x = mode == "nearest" ? nearest(x, axis, places) : blended(x, axis, places);
      if (crops()) {
        Tensor at = along(listOf(places), x, axis.dim), beyond = (at < 0) | (at > axis.own - 1);
        outside = outside ? outside | beyond : beyond;
      }
    }
    if (outside)
      x = masked_fill(x, outside, n.number("extrapolation_value", 0));
    if (!isFloat(n[0].dtype()) && isFloat(x.dtype()))
      fail("{0} can only be resized with the mode nearest", n[0]);
    return type_as(x, n[0]);
  }

private:
  static constexpr int64_t maxSamples = 1 << 24;

  bool crops() const { return transform == "tf_crop_and_resize"; }

  std::vector<Axis> axes() const {
    Shape dims = wrapDims(n[0], n.integers("axes", dimRange(0, n[0].rank())));
    requireRank(n[0], 1, abi::maxRank);
    size_t scalesAt = n.opset < 11 ? 1 : 2;
    Floats scales = n.optional(scalesAt) ? n.knownNumbers(scalesAt) : n.numbers("scales");
    Ints sizes = n.integersAt(3, "sizes").value_or(Ints());
    Floats roi = crops() ? n.knownNumbers(1) : Floats();
    if (scales.size() + sizes.size() != dims.size() || (!scales.empty() && !sizes.empty()) ||
        (crops() && roi.size() != 2 * dims.size()))
      fail("each of the {0} axes needs a scale or a size{1}", dims.size(), crops() ? ", and two numbers in roi" : "");

    for (auto [size, dim] : llvm::zip(sizes, dims))
      scales.push_back(1.0 * size / n[0].size(dim));
    StringRef policy = n.word("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    bool keepsRatio = policy != "stretch" && !sizes.empty();
    if (keepsRatio)
      scales.assign(dims.size(), policy == "not_larger" ? *llvm::min_element(scales) : *llvm::max_element(scales));

    std::vector<Axis> result;
    for (auto [i, dim, scale] : llvm::enumerate(dims, scales)) {
      int64_t own = n[0].size(dim);
      if (std::isnan(scale) || scale <= 0 || scale > maxSamples)
        fail("a scale must be positive and at most 2^24, but is {0}", scale);
      // Scales are float32, and so is their product in the runtimes that files are made for.
      double size = sizes.empty() && scale != 1 ? static_cast<float>(own * scale) : own * scale + 0.5;
      result.push_back({dim, own, static_cast<int64_t>(std::min(size, 2.0 * maxElements)), scale});
      if (crops())
        result.back().roiStart = roi[i], result.back().roiEnd = roi[i + dims.size()];
    }
    return result;
  }

  /// Where in the input the result's element `i` lies.
  double source(const Axis &axis, int64_t i) const {
    double length = axis.own * axis.scale, last = axis.own - 1.0, centred = (i + 0.5) / axis.scale - 0.5;
    if ((transform == "align_corners" || crops()) && axis.size > 1 && static_cast<float>(length) != axis.size)
      fail("{0} needs a whole number of elements, but the scale gives {1}; runtimes differ there, so give sizes",
           transform, length);
    if (transform == "asymmetric")
      return i / axis.scale;
    if (transform == "align_corners")
      return axis.size == 1 ? 0 : i * last / (axis.size - 1);
    if (transform == "tf_half_pixel_for_nn")
      return centred + 0.5;
    if (transform == "half_pixel_symmetric")
      return centred + axis.own / 2.0 * (1 - axis.size / length);
    if (transform == "pytorch_half_pixel" && axis.size == 1)
      return 0;
    if (!crops())
      return centred;
    return last * (axis.roiStart + (axis.roiEnd - axis.roiStart) * (axis.size == 1 ? 0.5 : i / (axis.size - 1.0)));
  }

  Tensor nearest(Tensor x, const Axis &axis, llvm::ArrayRef<double> places) const {
    StringRef way = n.opset >= 11 ? rounding : axis.scale < 1 ? "ceil" : "floor";
    Shape picks;
    bool repeats = axis.size % axis.own == 0;
    for (auto [i, exact] : llvm::enumerate(places)) {
      // A place that is a whole number or a half must not fall to one side of it by rounding error.
      double at = static_cast<float>(exact + 1) - 1.0;
      at = way == "floor"               ? std::floor(at)
           : way == "ceil"              ? std::ceil(at)
           : way == "round_prefer_ceil" ? std::floor(at + 0.5)
                                        : std::ceil(at - 0.5);
      picks.push_back(std::clamp(at, 0.0, axis.own - 1.0));
      repeats = repeats && picks.back() == i / (axis.size / axis.own);
    }
    return repeats ? repeat_interleave(x, axis.size / axis.own, axis.dim) : index_select(x, axis.dim, listOf(picks));
  }

  Tensor blended(Tensor x, const Axis &axis, llvm::ArrayRef<double> places) const {
    bool cubic = mode == "cubic", excludes = n.flag("exclude_outside");
    double a = n.number("cubic_coeff_a", -0.75), narrowing = n.flag("antialias") ? std::min(axis.scale, 1.0) : 1;
    double reach = std::ceil((1 + cubic) / narrowing);
    if (reach * std::max<int64_t>(axis.size, 1) > maxSamples)
      fail("the filter would have more than 2^25 weights");
    auto taps = static_cast<int64_t>(2 * reach);
    Shape picks;
    Floats weights;
    for (double at : places) {
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        double element = std::floor(at) + 1 - reach + tap, d = std::abs(element - at) * narrowing;
        picks.push_back(std::clamp(element, 0.0, axis.own - 1.0));
        bool counts = d < 1 + cubic && (!excludes || picks.back() == element);
        total += weights.emplace_back(!counts ? 0 : cubic ? cubicWeight(d, a) : 1 - d);
      }
      for (double &weight : llvm::MutableArrayRef<double>(weights).take_back(taps))
        weight /= total == 0 ? 1 : total;
    }
    TensorList indices(axis.dim);
    indices.push_back(reshape(listOf(picks), {axis.size, taps}));
    Tensor samples = index(x, indices), table = reshape(type_as(listOf(weights), x), {axis.size, taps});
    return sum(samples * prim::broadcast(table, samples.shape(), {axis.dim, axis.dim + 1}), axis.dim + 1);
  }

  const Node &n;
  StringRef mode, transform, rounding;
};

Tensor gridSample(const Node &n) {
  bool nearest = n.word("mode", {"linear", "bilinear", "nearest"}) == "nearest";
  StringRef padding = n.word("padding_mode", {"zeros", "border", "reflection"});
  using enum OutsideMode;
  return grid_sample(n[0], type_as(n[1], n[0]), nearest ? Interpolation::nearest : Interpolation::bilinear,
                     padding == "zeros"    ? zeros
                     : padding == "border" ? border
                                           : reflection,
                     n.flag("align_corners"));
}

Tensor affineGrid(const Node &n) { return affine_grid(n[0], n.knownIntegers(1), n.flag("align_corners")); }

Tensor resize(const Node &n) { return Resize(n).result(); }

} // namespace

Rules samplingRules() {
  return {{"Resize", resize}, {"Upsample", resize}, {"GridSample", gridSample}, {"AffineGrid", affineGrid}};
}

} // namespace gradc::importer
