// Ops that make constants, or put the same elements in another shape.
#include "compiler/import/onnx/node.h"
#include "ir/analysis/guards.h"
#include "ir/ops/support/formulas.h"

#include <cmath>

namespace gradc::importer {
namespace {

Tensor constant(const Node &n) {
  if (n.has("value_int"))
    return n.integer("value_int");
  if (n.has("value_ints"))
    return listOf(n.integers("value_ints"));
  if (n.has("value_float"))
    return prim::full({}, n.number("value_float"), DType::float32);
  if (n.has("value_floats"))
    return float_(listOf(n.numbers("value_floats")));
  if (!n.has("value"))
    fail("sparse constants and strings are not supported");
  return n.tensor("value");
}

Tensor range(const Node &n) {
  double start = n.knownNumber(0), limit = n.knownNumber(1), step = n.knownNumber(2);
  if (step == 0 || !std::isfinite((limit - start) / step))
    fail("steps of {0} do not lead from {1} to {2}", step, start, limit);
  noteGuard(Guard::bound, start, limit);
  noteGuard(Guard::quotient, limit - start, step);
  auto count = static_cast<int64_t>(std::clamp(std::ceil((limit - start) / step), 0.0, 2.0 * maxElements));
  return convert(prim::iota(count, 0), n[0].dtype()) * scalar(n[2]) + scalar(n[0]);
}

Tensor eyeLike(const Node &n) {
  requireRank(n[0], 2, 2);
  Tensor offsets = prim::iota(n[0].shape(), 1) - prim::iota(n[0].shape(), 0);
  return convert(offsets == n.integer("k", 0), n.dtype("dtype", n[0].dtype()));
}

Tensor sizes(const Node &n) {
  int64_t rank = n[0].rank(), start = sliceBound(n.integer("start", 0), rank);
  int64_t end = std::max(start, sliceBound(n.integer("end", rank), rank));
  return listOf(shapeOf(n[0].value()).slice(start, end - start));
}

Tensor reshaped(const Node &n) {
  Ints shape = n.has("shape") ? n.integers("shape") : n.knownIntegers(1);
  for (auto [dim, size] : llvm::enumerate(shape))
    if (size == 0 && !n.flag("allowzero"))
      size = n[0].size(existingDim(n[0], dim));
  return reshape(n[0], shape);
}

Tensor flattened(const Node &n) {
  int64_t axis = n.integer("axis", 1), rank = n[0].rank();
  requireRange(axis, -rank, "axis", rank);
  Dims shape = shapeOf(n[0].value());
  axis = sliceBound(axis, rank);
  return reshape(n[0], {product(shape.take_front(axis)), product(shape.drop_front(axis))});
}

Tensor squeezed(const Node &n) {
  std::optional<Ints> axes = n.integersAt(1, "axes");
  if (!axes || axes->empty())
    return squeeze(n[0]);
  for (int64_t axis : *axes)
    if (n[0].size(existingDim(n[0], axis)) != 1)
      fail("axis {0} of {1} must have size 1", axis, n[0]);
  return squeeze(n[0], axes);
}

Tensor unsqueezed(const Node &n) {
  Ints axes = n.has("axes") ? n.integers("axes") : n.knownIntegers(1);
  for (int64_t &axis : axes)
    axis = wrapDim(n[0], axis, axes.size());
  llvm::sort(axes);
  Tensor result = n[0];
  for (int64_t axis : axes)
    result = unsqueeze(result, axis);
  return result;
}

Tensor concatenated(const Node &n) {
  // Exporters join an empty tensor of any rank to a cache.
  TensorList parts = n.from(0);
  int64_t rank = n[0].rank();
  for (Tensor part : parts)
    rank = std::max(rank, part.rank());
  llvm::erase_if(parts, [&](Tensor part) { return part.numel() == 0 && part.rank() < rank; });
  return cat(parts, n.integer("axis"));
}

TensorList parts(const Node &n) {
  int64_t axis = existingDim(n[0], n.integer("axis", 0)), total = n[0].size(axis);
  Ints sizes = n.integersAt(1, "split").value_or(Ints());
  if (sizes.empty() && n.outputCount() > 0) {
    int64_t count = n.outputCount(), each = llvm::divideCeilSigned(total, count);
    for (int64_t i = 0; i < count; ++i)
      sizes.push_back(std::clamp<int64_t>(total - i * each, 0, each));
  }
  return split_with_sizes(n[0], sizes, axis);
}

/// The wrapped `axes`, or the first `count` if there are none.
Shape axesOr(Tensor input, const std::optional<Ints> &axes, size_t count) {
  Shape dims = axes ? Shape(*axes) : dimRange(0, count);
  if (dims.size() != count)
    fail("there are {0} axes, but values for {1}", dims.size(), count);
  for (int64_t &dim : dims)
    dim = existingDim(input, dim);
  return wrapDims(input, dims);
}

Tensor sliced(const Node &n) {
  Tensor x = n[0];
  Ints starts = n.opset < 10 ? n.integers("starts") : n.knownIntegers(1);
  Ints ends = n.opset < 10 ? n.integers("ends") : n.knownIntegers(2);
  Ints steps = n.integersAt(4, "steps").value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || steps.size() != starts.size() || llvm::is_contained(steps, 0))
    fail("starts, ends and steps must be equally long, and no step may be zero");
  Shape axes = axesOr(x, n.integersAt(3, "axes"), starts.size());
  for (auto [dim, start, end, step] : llvm::zip_equal(axes, starts, ends, steps)) {
    int64_t size = x.size(dim);
    noteGuard(Guard::other, step);
    step = std::clamp(step, -size - 1, size + 1);
    if (step > 0) {
      x = slice(x, dim, start, end, step);
    } else if (size > 0) {
      noteGuard(Guard::other, start, end);
      int64_t first = std::min(sliceBound(start, size), size - 1), stop = end < -size ? -1 : sliceBound(end, size);
      x = slice(flip(x, dim), dim, size - 1 - first, std::max<int64_t>(size - 1 - stop, 0), -step);
    }
  }
  return x;
}

Tensor padDim(Tensor x, int64_t dim, int64_t before, int64_t after, llvm::StringRef mode, double fill) {
  requireRange(before, -maxElements, "a pad");
  requireRange(after, -maxElements, "a pad");
  int64_t size = x.size(dim), total = size + before + after;
  if (before == 0 && after == 0)
    return x;
  if (mode == "constant" || (before <= 0 && after <= 0))
    return place(x, dim, before, total, 1, fill);
  if (before < 0 || after < 0) {
    x = padDim(x, dim, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), mode, fill);
    return padDim(x, dim, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), mode, fill);
  }
  Tensor at = arange(total) - before;
  if (mode == "edge" || size <= 1)
    at = clamp(at, 0, size - 1);
  else
    at = mode == "wrap" ? at % size : (size - 1) - abs(at % (2 * size - 2) - (size - 1));
  return index_select(x, dim, at);
}

Tensor padded(const Node &n) {
  Ints pads = n.opset < 11 ? n.integers("pads") : n.knownIntegers(1);
  Shape axes = axesOr(n[0], n.integersAt(3, "axes"), pads.size() / 2);
  if (pads.size() != 2 * (n.optional(3) ? axes.size() : n[0].rank()))
    fail("pads {0} must have two numbers for each axis of {1}", listed(pads), n[0]);
  llvm::StringRef mode = n.word("mode", {"constant", "reflect", "edge", "wrap"});
  auto padAll = [&](Tensor x, double fill) {
    for (auto [i, dim] : llvm::enumerate(axes))
      x = padDim(x, dim, pads[i], pads[i + axes.size()], mode, fill);
    return x;
  };
  Tensor value = n.setting(2);
  if (!value || value.numel() == 0 || mode != "constant")
    return padAll(n[0], n.number("value", 0));
  if (value.splat() && (value.dtype() != DType::int64 || std::abs(*value.splat()) < 0x1p53))
    return padAll(n[0], *value.splat());
  return where(padAll(ones_like(n[0], DType::boolean), 0), padAll(n[0], 0), scalar(value));
}

Tensor centred(const Node &n) {
  Tensor x = n[0];
  Ints sizes = n.knownIntegers(1);
  Shape axes = axesOr(x, n.integers("axes", dimRange(0, x.rank())), sizes.size());
  for (auto [dim, size] : llvm::zip_equal(axes, sizes)) {
    requireRange(size, 0, "a size");
    x = place(x, dim, (size - x.size(dim)) / 2, size);
  }
  return x;
}

Tensor depthToSpace(const Node &n) {
  int64_t block = n.integer("blocksize");
  requireRange(block, 1, "blocksize", 1 << 20);
  return pixel_shuffle(n.word("mode", {"DCR", "CRD"}) == "DCR" ? channel_shuffle(n[0], block * block) : n[0], block);
}

Tensor spaceToDepth(const Node &n) {
  requireRank(n[0], 4, 4);
  Tensor blocks = pixel_unshuffle(n[0], n.integer("blocksize"));
  return n.word("mode", {"DCR", "CRD"}) == "DCR" ? channel_shuffle(blocks, n[0].size(1)) : blocks;
}

Tensor triangle(const Node &n) {
  requireRank(n[0], 2, abi::maxRank);
  Shape shape{n[0].size(-2), n[0].size(-1)};
  Tensor offsets = prim::iota(shape, 1) - prim::iota(shape, 0), k = n.optional(1) ? scalar(n[1]) : Tensor(0);
  return where(n.flag("upper", true) ? offsets >= k : offsets <= k, n[0], zeros({}, n[0].dtype()));
}

} // namespace

Rules shapeRules() {
  return {
      {"Constant", constant},
      {"ConstantOfShape",
       [](const Node &n) { return full(n.knownIntegers(0), n.has("value") ? scalar(n.tensor("value")) : 0.0); }},
      {"Range", range},
      {"EyeLike", eyeLike},
      {"Shape", sizes},
      {"Size", [](const Node &n) { return Tensor(n[0].numel()); }},

      {"Identity", [](const Node &n) { return n[0]; }},
      {"Reshape", reshaped},
      {"Flatten", flattened},
      {"Squeeze", squeezed},
      {"Unsqueeze", unsqueezed},
      {"Transpose",
       [](const Node &n) { return permute(n[0], n.integers("perm", Shape(llvm::reverse(dimRange(0, n[0].rank()))))); }},
      {"Expand", [](const Node &n) { return stretch(n[0], broadcastShape({n[0], zeros(n.knownIntegers(1))})); }},
      {"Tile", [](const Node &n) { return repeat(n[0], n.knownIntegers(1)); }},
      {"Concat", concatenated},
      {"Split", parts},
      {"Slice", sliced},
      {"Pad", padded},
      {"CenterCropPad", centred},
      {"DepthToSpace", depthToSpace},
      {"SpaceToDepth", spaceToDepth},
      {"Trilu", triangle},
  };
}

} // namespace gradc::importer
