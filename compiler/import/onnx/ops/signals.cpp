// Windows and Fourier transforms. A last dimension of size 2 holds real and imaginary parts.
#include "compiler/import/onnx/node.h"
#include "ir/ops/support/formulas.h"

#include <numbers>

namespace gradc::importer {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// a0 - a1 cos(x) + a2 cos(2x), over one period.
Tensor cosineWindow(const Node &n, double a0, double a1, double a2) {
  int64_t size = n.knownInteger(0);
  Tensor angle = arange(size, DType::float64) * (turn / (size - 1.0 + n.flag("periodic", true)));
  return convert(a0 - a1 * cos(angle) + a2 * cos(2 * angle), n.dtype("output_datatype", DType::float32));
}

Tensor hammingWindow(const Node &n) {
  if (n.opset < 29)
    return cosineWindow(n, 25.0 / 46, 21.0 / 46, 0);
  return cosineWindow(n, n.number("alpha", 0.54F), n.number("beta", 0.46F), 0);
}

/// The first `count` terms of a transform of `length` along the last dimension but one, as a matrix product.
Tensor transformed(Tensor x, int64_t length, int64_t count, bool inverse) {
  requireFloat(x);
  requireRange(x.size(-1), 1, "the last size of the input", 2);
  requireRange(length, 1, "the transform's length", 1 << 13);
  x = slice(x, -2, 0, length);
  Shape shape{x.size(-2), count};
  Tensor angle = double_(prim::iota(shape, 0) * prim::iota(shape, 1) % length) * ((inverse ? turn : -turn) / length);
  Tensor rotation = stack({stack({cos(angle), sin(angle)}, -1), stack({-sin(angle), cos(angle)}, -1)});
  Tensor result = einsum("...ti,itfo->...fo", {x, type_as(narrow(rotation, 0, 0, x.size(-1)), x)});
  return inverse ? result / length : result;
}

Tensor fourier(const Node &n) {
  requireRank(n[0], 2, abi::maxRank);
  int64_t given = n.optional(2) ? n.knownInteger(2) : n.integer("axis", n.opset < 20 ? 1 : -2);
  int64_t axis = existingDim(n[0], given);
  requireRange(axis, 0, "axis", n[0].rank() - 2);
  bool inverse = n.flag("inverse"), oneSided = n.flag("onesided");
  Tensor x = movedim(n[0], axis, -2);
  int64_t length = n.optional(1) ? n.knownInteger(1) : inverse && oneSided ? 2 * (x.size(-2) - 1) : x.size(-2);
  if (!(inverse && oneSided))
    return movedim(transformed(x, length, oneSided ? length / 2 + 1 : length, inverse), -2, axis);
  // Each term but the first and the middle one also stands for its conjugate.
  x = slice(x, -2, 0, length / 2 + 1);
  Tensor term = prim::iota({x.size(-2), 1}, 0), doubled = where((term == 0) | (term * 2 == length), x, x * 2);
  return movedim(narrow(transformed(doubled, length, length, inverse), -1, 0, 1), -2, axis);
}

Tensor shortTimeFourier(const Node &n) {
  requireRank(n[0], 2, 3, "signal");
  Tensor signal = n[0].rank() == 2 ? unsqueeze(n[0], -1) : n[0];
  int64_t step = n.knownInteger(1), length = n.optional(3) ? n.knownInteger(3) : n[2].numel();
  requireRange(step, 1, "frame_step");
  requireRange(length, 1, "frame_length", signal.size(1));
  Tensor frames = transpose(prim::window(signal, 1, length, step), 2, 3);
  frames = n.setting(2) ? frames * along(n[2], frames, 2) : frames;
  return transformed(frames, length, n.flag("onesided", true) ? length / 2 + 1 : length, /*inverse=*/false);
}

} // namespace

Rules signalRules() {
  return {
      {"BlackmanWindow", [](const Node &n) { return cosineWindow(n, 0.42, 0.5, 0.08); }},
      {"HammingWindow", hammingWindow},
      {"HannWindow", [](const Node &n) { return cosineWindow(n, 0.5, 0.5, 0); }},
      {"DFT", fourier},
      {"STFT", shortTimeFourier},
  };
}

} // namespace gradc::importer
