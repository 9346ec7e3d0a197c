// Quantized tensors. Their products are computed in int32.
#include "compiler/import/onnx/node.h"

namespace gradc::importer {
namespace {

/// A scale or a zero point for all of `x`, for each position along `axis`, or for each block along it.
Tensor spreadOver(Tensor x, Tensor values, int64_t axis, int64_t block = 0) {
  if (!values || values.numel() == 1)
    return scalar(values);
  if (block != 0)
    return narrow(repeat_interleave(values, block, axis), axis, 0, x.size(existingDim(x, axis)));
  return values.rank() == 1 ? along(values, x, axis) : values;
}

Tensor perAxis(const Node &n, size_t input) {
  return spreadOver(n[0], n.setting(input), n.integer("axis", 1), n.integer("block_size", 0));
}

/// Rounds `scaled`, shifts it, and saturates.
Tensor quantized(Tensor scaled, Tensor zero, DType dtype) {
  if (isFloat(dtype) || dtype == DType::boolean || abi::sizeOf(dtype) > 2)
    fail("quantizing to {0} is not supported", abi::nameOf(dtype));
  int64_t levels = int64_t{1} << (8 * abi::sizeOf(dtype)), low = dtype == DType::uint8 ? 0 : -levels / 2;
  Tensor whole = widen(round(scaled));
  return convert(clamp(zero ? whole + zero : whole, low, low + levels - 1), dtype);
}

Tensor centred(Tensor x, Tensor zero) { return zero ? int_(x) - int_(zero) : int_(x); }

Tensor quantize(const Node &n) {
  DType dtype = n.optional(2) ? n[2].dtype() : n.dtype("output_dtype", DType::uint8);
  DType precision = n.dtype("precision", floating(n[1].dtype()));
  return quantized(convert(n[0], precision) / convert(perAxis(n, 1), precision), perAxis(n, 2), dtype);
}

Tensor dequantize(const Node &n) {
  DType dtype = n.dtype("output_dtype", n[1].dtype());
  return convert(float_(centred(n[0], perAxis(n, 2))) * perAxis(n, 1), dtype);
}

TensorList quantizeDynamically(const Node &n) {
  Tensor low = minimum(amin(n[0]), 0), range = maximum(amax(n[0]), 0) - low;
  Tensor scale = where(range == 0, 1, range / 255), zero = quantized(-low / scale, {}, DType::uint8);
  return {quantized(n[0] / scale, zero, DType::uint8), scale, zero};
}

Tensor integerProduct(Tensor a, Tensor aZero, Tensor b, Tensor bZero) {
  return matmul(centred(a, spreadOver(a, aZero, -2)), centred(b, spreadOver(b, bZero, -1)));
}

Tensor integerConvolution(const Node &n, Tensor xZero, Tensor weight, Tensor weightZero, Tensor bias) {
  return convolution(n, centred(n[0], scalar(xZero)), centred(weight, spreadOver(weight, weightZero, 0)), bias);
}

/// The end of a QLinear op, whose inputs 1 and 4 scale its operands along the axes given.
Tensor requantized(const Node &n, Tensor total, int64_t firstAxis, int64_t secondAxis) {
  auto scale = [&](size_t input, int64_t axis) {
    n.setting(input);
    return double_(spreadOver(total, n[input], axis));
  };
  return quantized(double_(total) * (scale(1, firstAxis) * scale(4, secondAxis) / scale(6, firstAxis)),
                   spreadOver(total, n[7], firstAxis), n[7].dtype());
}

Tensor quantizedProduct(const Node &n) { return requantized(n, integerProduct(n[0], n[2], n[3], n[5]), -2, -1); }

} // namespace

Rules quantizationRules() {
  return {
      {"QuantizeLinear", quantize},
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear", quantizeDynamically},
      {"MatMulInteger", [](const Node &n) { return integerProduct(n[0], n.optional(2), n[1], n.optional(3)); }},
      {"ConvInteger", [](const Node &n) { return integerConvolution(n, n.optional(2), n[1], n.optional(3), {}); }},
      {"QLinearMatMul", quantizedProduct},
      {"QLinearConv",
       [](const Node &n) { return requantized(n, integerConvolution(n, n[2], n[3], n[5], n.optional(8)), 1, 1); }},
  };
}

} // namespace gradc::importer
