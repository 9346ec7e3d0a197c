// Ops that work on each element by itself.
#include "compiler/import/onnx/node.h"
#include "ir/ops/random.h"

#include <cmath>

namespace gradc::importer {
namespace {

template <Tensor (*op)(Tensor)>
Tensor unary(const Node &n) {
  return convert(op(n[0]), n[0].dtype());
}

template <Tensor (*op)(Tensor, Tensor)>
Tensor binary(const Node &n) {
  return op(n[0], n[1]);
}

template <Tensor (*op)(Tensor, Tensor)>
Tensor variadic(const Node &n) {
  Tensor result = n[0];
  for (Tensor next : n.from(1))
    result = op(result, next);
  return result;
}

Tensor power(const Node &n) {
  Tensor base = n[0], exponent = n[1];
  // The library multiplies out a power that is a number.
  if (isFloat(base.dtype()) && exponent.numel() == 1 && exponent.rank() <= base.rank() && exponent.splat())
    return pow(base, *exponent.splat());
  DType common = promoteTypes(base.dtype(), exponent.dtype());
  common = isFloat(base.dtype()) || !isFloat(common) ? common : DType::float64;
  return convert(pow(convert(base, common), convert(exponent, common)), base.dtype());
}

Tensor modulo(const Node &n) {
  if (n.flag("fmod"))
    return fmod(n[0], n[1]);
  // Unlike PyTorch, ONNX gives a zero the divisor's sign too.
  Tensor rest = remainder(n[0], n[1]);
  return isFloat(rest.dtype()) ? surrogate(copysign(rest, n[1]), rest) : rest;
}

Tensor gaussianUnit(const Node &n) {
  bool exact = n.word("approximate", {"none", "tanh"}) == "none";
  return gelu(n[0], exact ? Approximation::none : Approximation::tanh);
}

Tensor swish(const Node &n) { return n[0] * sigmoid(n[0] * n.number("alpha", 1)); }

Tensor clip(const Node &n) {
  auto bound = [&](size_t input, const char *name) {
    return n.has(name) ? Tensor(n.number(name)) : scalar(n.setting(input));
  };
  Tensor low = bound(1, "min"), high = bound(2, "max");
  return low || high ? convert(clamp(n[0], low, high), n[0].dtype()) : n[0];
}

Tensor shrink(const Node &n) {
  double limit = n.number("lambd", 0.5), bias = n.number("bias", 0);
  return convert(where(n[0] < -limit, n[0] + bias, where(n[0] > limit, n[0] - bias, 0)), n[0].dtype());
}

TensorList dropOut(const Node &n) {
  Tensor x = n[0];
  if (!n.optional(2) || n[2].splat() == 0)
    return {x, ones_like(x, n.opset < 10 ? x.dtype() : DType::boolean)};
  Tensor rate = where(scalar(n[2]), n.optional(1) ? float_(scalar(n.setting(1))) : 0.5, 0);
  Tensor kept = rand(x.shape()) >= rate;
  return {type_as(widen(x) * where(kept, 1 / (1 - rate), 0), x), kept};
}

Tensor uniform(const Node &n, Ints shape, DType dtype) {
  double low = n.number("low", 0);
  dtype = n.dtype("dtype", dtype);
  return convert(widen(rand(shape, dtype)) * (n.number("high", 1) - low) + low, dtype);
}

Tensor gaussian(const Node &n, Ints shape, DType dtype) {
  return normal(n.number("mean", 0), n.number("scale", 1), shape, n.dtype("dtype", dtype));
}

} // namespace

Rules elementwiseRules() {
  return {
      {"Abs", unary<abs>},
      {"Acos", unary<acos>},
      {"Acosh", unary<acosh>},
      {"Asin", unary<asin>},
      {"Asinh", unary<asinh>},
      {"Atan", unary<atan>},
      {"Atanh", unary<atanh>},
      {"BitwiseNot", unary<bitwise_not>},
      {"Ceil", unary<ceil>},
      {"Cos", unary<cos>},
      {"Cosh", unary<cosh>},
      {"Erf", unary<erf>},
      {"Exp", unary<exp>},
      {"Expm1", unary<expm1>},
      {"Floor", unary<floor>},
      {"Log", unary<log>},
      {"Log1p", unary<log1p>},
      {"Neg", unary<neg>},
      {"Not", unary<logical_not>},
      {"Reciprocal", unary<reciprocal>},
      {"Sigmoid", unary<sigmoid>},
      {"Sign", [](const Node &n) { return where(isnan(n[0]), n[0], sign(n[0])); }},
      {"Sin", unary<sin>},
      {"Sinh", unary<sinh>},
      {"Softsign", unary<softsign>},
      {"Sqrt", unary<sqrt>},
      {"Tan", unary<tan>},
      {"Tanh", unary<tanh>},
      {"Round", [](const Node &n) { return round(n[0]); }},
      {"IsNaN", [](const Node &n) { return isnan(n[0]); }},
      {"IsInf",
       [](const Node &n) {
         return (isposinf(n[0]) & n.flag("detect_positive", true)) | (isneginf(n[0]) & n.flag("detect_negative", true));
       }},

      {"Add", binary<&operator+ >},
      {"Sub", binary<&operator- >},
      {"Mul", binary<mul>},
      {"Div", [](const Node &n) { return isFloat(n[0].dtype()) ? n[0] / n[1] : div(n[0], n[1], Rounding::trunc); }},
      {"Mod", modulo},
      {"Pow", power},
      {"And", binary<logical_and>},
      {"Or", binary<logical_or>},
      {"Xor", binary<logical_xor>},
      {"BitwiseAnd", binary<bitwise_and>},
      {"BitwiseOr", binary<bitwise_or>},
      {"BitwiseXor", binary<bitwise_xor>},
      {"BitShift",
       [](const Node &n) {
         bool left = n.word("direction", {"LEFT", "RIGHT"}) == "LEFT";
         return left ? bitwise_left_shift(n[0], n[1]) : bitwise_right_shift(n[0], n[1]);
       }},
      {"Equal", binary<eq>},
      {"Greater", binary<gt>},
      {"GreaterOrEqual", binary<ge>},
      {"Less", binary<lt>},
      {"LessOrEqual", binary<le>},
      {"Max", variadic<maximum>},
      {"Min", variadic<minimum>},
      {"Sum", variadic<&operator+ >},
      {"Mean", [](const Node &n) { return variadic<&operator+ >(n) / n.from(0).size(); }},
      {"Where", [](const Node &n) { return where(n[0], n[1], n[2]); }},
      {"Clip", clip},
      {"Cast", [](const Node &n) { return convert(n[0], dtypeOfCode(n.integer("to"))); }},
      {"CastLike", [](const Node &n) { return convert(n[0], n[1].dtype()); }},

      {"Celu", [](const Node &n) { return celu(n[0], n.number("alpha", 1)); }},
      {"Elu", [](const Node &n) { return elu(n[0], n.number("alpha", 1)); }},
      {"Gelu", gaussianUnit},
      {"GeGLU", [](const Node &n) { return gaussianUnit(n) * n[1]; }},
      {"HardSigmoid", [](const Node &n) { return hardtanh(n[0] * n.number("alpha", 0.2) + n.number("beta", 0.5), 0); }},
      {"HardSwish", [](const Node &n) { return hardswish(n[0]); }},
      {"LeakyRelu", [](const Node &n) { return leaky_relu(n[0], n.number("alpha", 0.01)); }},
      {"Mish", [](const Node &n) { return mish(n[0]); }},
      {"PRelu",
       [](const Node &n) {
         n.weight(1);
         return where(n[0] > 0, n[0], n[0] * n[1]);
       }},
      {"Relu", [](const Node &n) { return relu(n[0]); }},
      {"Selu",
       [](const Node &n) {
         return elu(n[0], n.number("alpha", 1.6732632423543772)) * n.number("gamma", 1.0507009873554805);
       }},
      {"Shrink", shrink},
      {"Softplus", [](const Node &n) { return softplus(n[0], 1, 40); }},
      {"Swish", swish},
      {"SwiGLU", [](const Node &n) { return swish(n) * n[1]; }},
      {"ThresholdedRelu", [](const Node &n) { return threshold(n[0], n.number("alpha", 1), 0); }},

      {"Dropout", dropOut},
      {"Bernoulli", [](const Node &n) { return convert(bernoulli(n[0]), n.dtype("dtype", n[0].dtype())); }},
      {"Multinomial",
       [](const Node &n) {
         Tensor classes = multinomial(softmax(n[0], -1), n.integer("sample_size", 1), /*replacement=*/true);
         return convert(classes, n.dtype("dtype", DType::int32));
       }},
      {"RandomNormal", [](const Node &n) { return gaussian(n, n.integers("shape"), DType::float32); }},
      {"RandomNormalLike", [](const Node &n) { return gaussian(n, n[0].shape(), n[0].dtype()); }},
      {"RandomUniform", [](const Node &n) { return uniform(n, n.integers("shape"), DType::float32); }},
      {"RandomUniformLike", [](const Node &n) { return uniform(n, n[0].shape(), n[0].dtype()); }},
  };
}

} // namespace gradc::importer
