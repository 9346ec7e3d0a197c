// Matrix products, normalisation and losses.
#include "compiler/import/onnx/node.h"
#include "ir/ops/support/formulas.h"

namespace gradc::importer {
namespace {

Tensor gemm(const Node &n) {
  requireRank(n[0], n.opset < 29 ? 2 : 1, n.opset < 29 ? 2 : abi::maxRank);
  requireRank(n[1], 2, 2);
  auto factor = [&](size_t input, const char *transposed) {
    return n.flag(transposed) && n[input].rank() > 1 ? adjoint(n.weight(input)) : n.weight(input);
  };
  auto scaled = [&](Tensor x, const char *name) { return n.number(name, 1) == 1 ? x : x * n.number(name); };
  Tensor result = scaled(matmul(factor(0, "transA"), factor(1, "transB")), "alpha");
  if (n.weight(2) && n.number("beta", 1) != 0)
    result = result + scaled(stretch(n[2], result.shape()), "beta");
  return convert(result, n[0].dtype());
}

Tensor matrixProduct(const Node &n) {
  n.weight(0);
  n.weight(1);
  return matmul(n[0], n[1]);
}

/// A scale and a shift that may have another dtype than `like`, and broadcast.
Tensor affine(const Node &n, Tensor normal) {
  n.weight(1);
  Tensor scaled = normal * stretch(n[1], normal.shape());
  return convert(n.weight(2) ? scaled + stretch(n[2], normal.shape()) : scaled, n[0].dtype());
}

Shape dimsFromAxis(const Node &n) { return dimRange(existingDim(n[0], n.integer("axis", -1)), n[0].rank()); }
double epsilonOf(const Node &n) { return n.number("epsilon", 1e-5); }

TensorList layerNorm(const Node &n) {
  Shape dims = dimsFromAxis(n), shape = sizesAt(n[0], dims);
  bool plain = n[1].shape() == shape && (!n.optional(2) || n[2].shape() == shape);
  Tensor result = plain ? layer_norm(n[0], shape, n.weight(1), n.weight(2), epsilonOf(n))
                        : affine(n, layer_norm(n[0], shape, {}, {}, epsilonOf(n)));
  if (n.outputCount() < 2)
    return {result};
  TensorList moments = var_mean(convert(n[0], n.dtype("stash_type", DType::float32)), dims, false, /*keepdim=*/true);
  return {result, moments[1], rsqrt(moments[0] + epsilonOf(n))};
}

TensorList batchNorm(const Node &n) {
  if (!n.flag("spatial", true))
    fail("spatial=0 is not supported");
  Tensor x = n[0], scale = n[1], shift = n[2], average = n[3], variance = n[4];
  n.weight(1), n.weight(2), n.setting(3), n.setting(4);
  if (n.opset < 14 ? n.outputCount() == 1 : !n.flag("training_mode"))
    return {batch_norm(x, average, variance, scale, shift, /*training=*/false, 0, epsilonOf(n))};
  Tensor result = batch_norm(x, {}, {}, scale, shift, /*training=*/true, 0, epsilonOf(n));
  TensorList moments = var_mean(detach(x), prim::otherDims(x.rank(), 1), /*unbiased=*/false);
  double rate = 1 - n.number("momentum", 0.9);
  return {result, lerp(average, type_as(moments[1], average), rate),
          lerp(variance, type_as(moments[0], variance), rate)};
}

Tensor groupNorm(const Node &n) {
  requireRank(n[0], 2, abi::maxRank);
  int64_t groups = n.integer("num_groups");
  requireRange(groups, 1, "num_groups");
  // Before opset 21, each group has one scale and one shift.
  auto perChannel = [&](size_t input) {
    n.weight(input);
    return n.opset < 21 ? repeat_interleave(n[input], n[0].size(1) / groups) : n[input];
  };
  return group_norm(n[0], groups, perChannel(1), perChannel(2), epsilonOf(n));
}

Tensor localResponseNorm(const Node &n) {
  int64_t size = n.integer("size");
  requireRank(n[0], 2, abi::maxRank);
  requireRange(size, 1, "size");
  Tensor squares = place(square(n[0]), 1, (size - 1) / 2, n[0].size(1) + size - 1);
  Tensor energy = mean(prim::window(squares, 1, size, 1), -1);
  return n[0] / pow(energy * n.number("alpha", 1e-4) + n.number("bias", 1), n.number("beta", 0.75));
}

Tensor unitLength(const Node &n) {
  Tensor length = linalg::vector_norm(n[0], n.integer("p", 2), n.integer("axis", -1), /*keepdim=*/true);
  return n[0] / where(length == 0, 1, length);
}

Tensor standardized(const Node &n) {
  TensorList moments = std_mean(n[0], n.integers("axes", Ints{0, 2, 3}), /*unbiased=*/false, /*keepdim=*/true);
  return (n[0] - moments[1]) / (moments[0] + n.number("epsilon", 1e-9));
}

Reduction reductionOf(const Node &n) {
  llvm::StringRef word = n.word("reduction", {"mean", "sum", "none"});
  return word == "mean" ? Reduction::mean : word == "sum" ? Reduction::sum : Reduction::none;
}

Tensor negativeLogLikelihood(const Node &n, Tensor logs) {
  return nll_loss(logs, long_(n[1]), n.setting(2), {}, n.integer("ignore_index", -100), {}, reductionOf(n));
}

TensorList crossEntropy(const Node &n) {
  Tensor logs = logSoftmax(n[0], existingDim(n[0], 1));
  return {negativeLogLikelihood(n, logs), logs};
}

} // namespace

Rules layerRules() {
  return {
      {"Gemm", gemm},
      {"MatMul", matrixProduct},
      {"Einsum",
       [](const Node &n) {
         for (size_t input = 0; input < n.from(0).size(); ++input)
           n.weight(input);
         return convert(einsum(n.text("equation"), n.from(0)), n[0].dtype());
       }},
      {"BatchNormalization", batchNorm},
      {"GroupNormalization", groupNorm},
      // Exporters write a group norm as this op with ones and zeros, so the scale is not taken for a weight.
      {"InstanceNormalization",
       [](const Node &n) { return instance_norm(n[0], {}, {}, n[1], n[2], true, 0, epsilonOf(n)); }},
      {"LayerNormalization", layerNorm},
      {"RMSNormalization",
       [](const Node &n) { return affine(n, rms_norm(n[0], sizesAt(n[0], dimsFromAxis(n)), {}, epsilonOf(n))); }},
      {"LRN", localResponseNorm},
      {"LpNormalization", unitLength},
      {"MeanVarianceNormalization", standardized},
      {"NegativeLogLikelihoodLoss", [](const Node &n) { return negativeLogLikelihood(n, n[0]); }},
      {"SoftmaxCrossEntropyLoss", crossEntropy},
  };
}

} // namespace gradc::importer
