#include "ir/ops/support/formulas.h"

#include "ir/ops/support/ops.h"

using llvm::divideCeilSigned;

namespace gradc {

mlir::RankedTensorType typeWithout(Tensor input, Dims dims) {
  return prim::tensorType(sizesAt(input, prim::otherDims(input.rank(), dims)), input.dtype());
}

Tensor keepDims(Tensor reduced, Tensor input, Dims dims, bool keepdim) {
  if (!keepdim)
    return reduced;
  Shape shape = input.shape();
  for (int64_t dim : dims)
    shape[dim] = 1;
  return prim::reshape(reduced, shape);
}

Tensor sumOver(Tensor input, Dims dims) {
  return convert(prim::reduce(Combiner::add, widen(input), dims), input.dtype());
}

Tensor meanOver(Tensor input, Dims dims) {
  return convert(sumOver(widen(input), dims) / product(sizesAt(input, dims)), input.dtype());
}

Tensor extremeOver(Combiner combiner, Tensor input, Dims dims) {
  return build<ExtremeOp>(typeWithout(input, dims), combiner, input.value(), dims);
}

Tensor bellCurve(Tensor input) { return exp(square(input) * -0.5); }

Moments::Moments(Tensor input, Dims dims) {
  Tensor rough = meanOver(input, dims), rest = input - spread(rough, input.shape(), dims), error = meanOver(rest, dims);
  mean = rough + error;
  centred = input - spread(mean, input.shape(), dims);
  variance = clamp_min(meanOver(square(rest), dims) - square(error), 0);
}

Tensor Moments::inverseDeviation(double eps) const { return rsqrt(variance + eps); }

Tensor positionsAmong(Dims shape, Dims dims) {
  Shape sizes(llvm::map_range(dims, [&](int64_t dim) { return shape[dim]; }));
  DType dtype = product(sizes) < INT32_MAX ? DType::int32 : DType::int64;
  Tensor position;
  for (int64_t dim : dims)
    position = position ? position * shape[dim] + prim::iota(shape, dim, dtype) : prim::iota(shape, dim, dtype);
  return position ? position : prim::full(shape, 0, dtype);
}

Tensor isPosition(Tensor chosen, Dims shape, Dims dims) {
  Tensor positions = positionsAmong(shape, dims);
  return positions == spread(convert(chosen, positions.dtype()), shape, dims);
}

Tensor attains(Tensor input, Tensor extreme) {
  return isFloat(input.dtype()) ? (input == extreme) | isnan(input) : input == extreme;
}

Tensor firstPosition(Tensor input, Tensor extreme, Dims dims) {
  Tensor found = attains(input, spread(extreme, input.shape(), dims));
  Tensor positions = where(found, positionsAmong(input.shape(), dims), product(sizesAt(input, dims)));
  return prim::reduce(Combiner::min, positions, dims);
}

Tensor runningPosition(Tensor input, Tensor running, int64_t dim) {
  return prim::scan(Combiner::max, where(attains(input, running), prim::iota(input.shape(), dim), 0), dim);
}

Shape pickingAlong(int64_t rank, int64_t dim) {
  Shape dims = dimRange(0, rank);
  dims[dim] = -1;
  return dims;
}

Tensor place(Tensor input, Dims shape, Dims starts, Dims steps, double fill) {
  Shape firsts, counts, offsets;
  for (auto [own, size, start, step] : llvm::zip_equal(input.shape(), shape, starts, steps)) {
    int64_t first = std::max<int64_t>(divideCeilSigned(-start, step), 0);
    int64_t end = std::min(divideCeilSigned(size - start, step), own);
    if (first >= end)
      return prim::full(shape, fill, input.dtype());
    firsts.push_back(first);
    counts.push_back(end - first);
    offsets.push_back(start + first * step);
  }
  if (counts != input.shape())
    input = prim::slice(input, counts, firsts, Shape(shape.size(), 1));
  return Dims(counts) == shape ? input : prim::pad(input, shape, offsets, steps, fill);
}

Tensor place(Tensor input, int64_t dim, int64_t start, int64_t size, int64_t step, double fill) {
  Shape starts(input.rank(), 0), steps(input.rank(), 1);
  starts[dim] = start;
  steps[dim] = step;
  return place(input, resized(input, dim, size), starts, steps, fill);
}

Tensor overlapAdd(Tensor windows, int64_t dim, int64_t size, int64_t stride, int64_t dilation) {
  Shape shape = resized(windows, dim, size);
  int64_t width = shape.pop_back_val(), count = windows.size(dim), last = shape.size();
  int64_t extent = (width - 1) * dilation + 1;
  if (windows.numel() == 0)
    return prim::full(shape, 0, windows.dtype());
  if (count == 1)
    stride = extent;

  // The code below grows with the number of windows that cover one element.
  constexpr int64_t mostLayers = 16;
  if (std::min(width, divideCeilSigned(extent, stride)) > mostLayers) {
    Tensor positions = prim::iota(windows.shape(), dim) * stride + prim::iota(windows.shape(), last) * dilation;
    return prim::scatter(Combiner::add, prim::full(shape, 0, windows.dtype()), windows, positions,
                         pickingAlong(last, dim));
  }

  // The same `stride` elements of every window, laid end to end, overlap nowhere. So each such layer is a view.
  Tensor nested = movedim(windows, last, dim + 1), total;
  for (int64_t first = 0; first < width;) {
    int64_t offset = first * dilation / stride * stride;
    Tensor layer = flatten(place(nested, dim + 1, -offset, stride, dilation), dim, dim + 1);
    layer = place(layer, dim, offset, size);
    total = total ? total + layer : layer;
    first = divideCeilSigned(offset + stride, dilation);
  }
  return total;
}

Tensor Sliding::windows(Tensor input, Dims counts, Dims sizes, double fill) const {
  int64_t leading = input.rank() - sizes.size();
  Shape shape = input.shape(), allStarts(leading, 0), allSteps(leading, 1);
  for (size_t i = 0; i < sizes.size(); ++i)
    shape[leading + i] = (counts[i] - 1) * strides[i] + (sizes[i] - 1) * dilations[i] + 1;
  allStarts.append(starts);
  allSteps.append(spacings);
  Tensor windows = place(input, shape, allStarts, allSteps, fill);
  for (size_t i = 0; i < sizes.size(); ++i)
    windows = prim::window(windows, leading + i, sizes[i], strides[i], dilations[i]);
  return windows;
}

Sliding Sliding::transposed(Dims sizes) const {
  Sliding back{{}, strides, spacings, dilations};
  for (auto [start, size, dilation] : llvm::zip_equal(starts, sizes, dilations))
    back.starts.push_back((size - 1) * dilation - start);
  return back;
}

Shape windowCounts(Tensor input, Dims sizes, Dims padding, const Sliding &sliding) {
  Shape counts;
  for (auto [own, size, more, stride, dilation] : llvm::zip_equal(shapeOf(input.value()).take_back(sizes.size()), sizes,
                                                                  padding, sliding.strides, sliding.dilations)) {
    int64_t extent = (size - 1) * dilation + 1;
    if (own == 0 || own + more < extent)
      fail("the input {0} is too small for a kernel of {1} with a dilation of {2} and padding of {3}", input,
           listed(sizes), listed(sliding.dilations), listed(sliding.starts));
    counts.push_back((own + more - extent) / stride + 1);
  }
  return counts;
}

Tensor convolve(Tensor input, Tensor weight, Dims shape, const Sliding &sliding, int64_t groups) {
  return build<ConvolveOp>(prim::tensorType(shape, input.dtype()), input.value(), weight.value(), sliding.starts,
                           sliding.spacings, sliding.strides, sliding.dilations, groups);
}

Tensor transposedWeight(Tensor weight, int64_t groups) {
  weight = flip(weight, dimRange(2, weight.rank()));
  if (groups == 1)
    return transpose(weight, 0, 1);
  return flatten(transpose(unflatten(weight, 0, {groups, weight.size(0) / groups}), 1, 2), 0, 1);
}

WindowContraction::WindowContraction(ConvolveOp op)
    : sliding{Shape(op.getStarts()), Shape(op.getSpacings()), Shape(op.getStrides()), Shape(op.getDilations())},
      op(op) {
  size_t count = sliding.starts.size();
  std::string group = op.getGroups() == 1 ? "" : "g", places("xyz", count), kernel("ijk", count);
  equation = {"n" + group + "c" + places + kernel, group + "fc" + kernel, "n" + group + "f" + places};
  windows = sliding.windows(grouped(op.operand(0), 1), shapeOf(op.getResult()).drop_front(2),
                            shapeOf(op.getWeight()).drop_front(2));
}

Tensor WindowContraction::grouped(Tensor tensor, int64_t dim) {
  int64_t groups = op.getGroups();
  return groups == 1 ? tensor : unflatten(tensor, dim, {groups, tensor.size(dim) / groups});
}

Tensor WindowContraction::result() {
  Tensor product = prim::contract(equation, windows, grouped(op.operand(1), 0));
  return op.getGroups() == 1 ? product : flatten(product, 1, 2);
}

Tensor WindowContraction::patches() {
  size_t count = sliding.starts.size();
  llvm::StringRef all = equation.lhs;
  Equation outer{all.drop_back(count).str(), equation.rhs, equation.result + all.take_back(count).str()};
  Tensor weight = flip(op.operand(1), dimRange(2, 2 + count));
  Tensor product = prim::contract(outer, grouped(op.operand(0), 1), grouped(weight, 0));
  return op.getGroups() == 1 ? product : flatten(product, 1, 2);
}

Tensor WindowContraction::weightGradient(Tensor grad) {
  Tensor product = prim::contract({equation.lhs, equation.result, equation.rhs}, windows, grouped(grad, 1));
  return op.getGroups() == 1 ? product : flatten(product, 0, 1);
}

} // namespace gradc
