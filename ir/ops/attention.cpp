#include "ir/ops/attention.h"

#include "ir/ops/inits.h"
#include "ir/ops/layers.h"
#include "ir/ops/modules.h"
#include "ir/ops/random.h"
#include "ir/ops/support/modules.h"
#include "ir/ops/support/ops.h"

namespace gradc {
namespace {

/// What to add to the scores: a float mask itself, or minus infinity where a bool one is `hiding`.
Tensor additive(Tensor mask, bool hiding, DType dtype, const char *name) {
  if (mask.dtype() == DType::boolean)
    return where(hiding ? mask : ~mask, prim::full({}, -INFINITY, dtype), 0);
  if (!isFloat(mask.dtype()))
    fail("{0} must be bool or float, but is {1}", name, mask);
  return convert(mask, dtype);
}

/// True where the key comes after the query.
Tensor future(int64_t queries, int64_t keys, int64_t firstQuery = 0) {
  return prim::iota({queries, keys}, 1, DType::int32) > prim::iota({queries, keys}, 0, DType::int32) + firstQuery;
}

Tensor scoresOf(Tensor query, Tensor key, std::optional<double> scale) {
  return matmul(widen(query), transpose(widen(key), -2, -1)) *
         scale.value_or(1 / std::sqrt(std::max<int64_t>(1, query.size(-1))));
}

/// A query from which `bias` hides every key gets zeros, where a plain softmax gives NaN.
Tensor maskedSoftmax(Tensor scores, Tensor bias) {
  if (broadcastShape({scores, bias}) != scores.shape())
    fail("the mask is {0}, which does not spread over the scores {1}", bias, scores);
  Tensor blind = all(isneginf(bias), -1, /*keepdim=*/true);
  return where(blind, 0, softmax(scores + where(blind, 0, bias), -1));
}

/// Each band of queries meets only the keys up to its own last, which spares up to three eighths of the work.
Tensor causalByBands(Tensor query, Tensor key, Tensor value, std::optional<double> scale, int64_t bands) {
  TensorList results;
  int64_t first = 0;
  for (Tensor band : chunk(query, bands, -2)) {
    int64_t queries = band.size(-2), keys = std::min(first + queries, key.size(-2));
    Tensor scores =
        masked_fill(scoresOf(band, narrow(key, -2, 0, keys), scale), future(queries, keys, first), -INFINITY);
    results.push_back(matmul(softmax(scores, -1), widen(narrow(value, -2, 0, keys))));
    first += queries;
  }
  return convert(cat(results, -2), query.dtype());
}

Tensor shareHeads(Tensor shared, Tensor query, const char *name) {
  requireRank(query, 3, abi::maxRank, "query");
  requireRank(shared, 3, abi::maxRank, name);
  if (shared.size(-3) == 0 || query.size(-3) % shared.size(-3) != 0)
    fail("the heads of {0}, {1}, must divide those of query, {2}", name, shared, query);
  return repeat_interleave(shared, query.size(-3) / shared.size(-3), -3);
}

} // namespace

Tensor scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor attn_mask, double dropout_p,
                                    bool is_causal, std::optional<double> scale, bool enable_gqa) {
  requireFloat(query, "query");
  for (auto [tensor, name] : {std::pair(query, "query"), {key, "key"}, {value, "value"}}) {
    requireRank(tensor, 2, abi::maxRank, name);
    requireSameType(query, tensor);
  }
  if (query.size(-1) != key.size(-1) || key.size(-2) != value.size(-2))
    fail("query is {0}, key {1} and value {2}, but they must be [..., L, E], [..., S, E] and [..., S, V]", query, key,
         value);
  if (is_causal && attn_mask)
    fail("give attn_mask or is_causal, not both");
  requireFraction(dropout_p, "dropout_p");
  if (enable_gqa) {
    key = shareHeads(key, query, "key");
    value = shareHeads(value, query, "value");
  }
  constexpr int64_t shortestBand = 128, mostBands = 4;
  if (int64_t bands = std::min(query.size(-2) / shortestBand, mostBands); is_causal && dropout_p == 0 && bands > 1)
    return causalByBands(query, key, value, scale, bands);
  Tensor scores = scoresOf(query, key, scale);
  if (is_causal)
    scores = masked_fill(scores, future(query.size(-2), key.size(-2)), -INFINITY);
  Tensor weights = attn_mask ? maskedSoftmax(scores, additive(attn_mask, /*hiding=*/false, scores.dtype(), "attn_mask"))
                             : softmax(scores, -1);
  return convert(matmul(dropout(weights, dropout_p), widen(value)), query.dtype());
}

namespace nn {
namespace {

/// The query, key and value, each through its projection.
TensorList project(TensorList inputs, int64_t width, bool bias, DType dtype) {
  auto declare = [&](const char *member, Ints shape) {
    return ownParameter(member, init::xavier_uniform_(zeros(shape, dtype)));
  };
  TensorList weights, biases(3);
  if (inputs[1].size(-1) == width && inputs[2].size(-1) == width)
    weights = chunk(declare("in_proj_weight", {3 * width, width}), 3);
  else
    for (auto [member, input] : llvm::zip_equal(std::array{"q_proj_weight", "k_proj_weight", "v_proj_weight"}, inputs))
      weights.push_back(declare(member, {width, input.size(-1)}));
  if (bias)
    biases = chunk(ownParameter("in_proj_bias", zeros(3 * width, dtype)), 3);
  for (auto [input, weight, offset] : llvm::zip_equal(inputs, weights, biases))
    input = linear(input, weight, offset);
  return inputs;
}

/// The sum of the masks, for scores of the shape [batch, heads, queries, keys], or none.
Tensor joinMasks(Tensor mask, Tensor padding, Dims scores, bool batched, DType dtype) {
  if (mask) {
    bool shared = mask.rank() == 2;
    requireShape(mask, shared ? Shape(scores.take_back(2)) : Shape{scores[0] * scores[1], scores[2], scores[3]},
                 "attn_mask");
    mask = additive(shared ? mask : reshape(mask, scores), /*hiding=*/true, dtype, "attn_mask");
  }
  if (!padding)
    return mask;
  requireShape(padding, batched ? Shape{scores[0], scores[3]} : Shape{scores[3]}, "key_padding_mask");
  padding = additive(reshape(padding, {scores[0], 1, 1, scores[3]}), /*hiding=*/true, dtype, "key_padding_mask");
  return mask ? mask + padding : padding;
}

} // namespace

TensorList MultiheadAttention(Tensor query, Tensor key, Tensor value, Tensor key_padding_mask, bool need_weights,
                              Tensor attn_mask, bool average_attn_weights, bool is_causal, int64_t embed_dim,
                              int64_t num_heads, double dropout, bool bias, bool add_bias_kv, bool add_zero_attn,
                              std::optional<int64_t> kdim, std::optional<int64_t> vdim, bool batch_first, DType dtype) {
  requireRank(query, 2, 3, "query");
  requireRank(key, query.rank(), query.rank(), "key");
  requireFeatures(query, -1, embed_dim, "embed_dim");
  requireFeatures(key, -1, kdim.value_or(embed_dim), "kdim");
  requireShape(value, resized(key, key.rank() - 1, vdim.value_or(embed_dim)), "value");
  if (embed_dim < 1 || num_heads < 1 || embed_dim % num_heads != 0)
    fail("num_heads, {0}, must divide embed_dim, {1}, and both must be positive", num_heads, embed_dim);
  requireFraction(dropout, "dropout");

  bool batched = query.rank() == 3;
  TensorList parts = project({query, key, value}, embed_dim, bias, dtype);
  for (Tensor &part : parts)
    part = !batched ? unsqueeze(part, 0) : batch_first ? part : transpose(part, 0, 1);
  int64_t batch = parts[0].size(0), queries = parts[0].size(1), keys = parts[1].size(1);
  if (parts[1].size(0) != batch)
    fail("query is {0} and key {1}, but their batch sizes must be the same", query, key);
  if (is_causal && !attn_mask)
    attn_mask = future(queries, keys);
  Tensor mask = joinMasks(attn_mask, key_padding_mask, {batch, num_heads, queries, keys}, batched, widened(dtype));

  auto append = [&](Tensor &part, Tensor row) { part = cat({part, expand(row, {batch, 1, embed_dim})}, 1); };
  for (auto [index, member] : {std::pair(1, "bias_k"), {2, "bias_v"}}) {
    if (add_bias_kv)
      append(parts[index], ownParameter(member, init::xavier_normal_(zeros({1, 1, embed_dim}, dtype))));
    if (add_zero_attn)
      append(parts[index], zeros({}, dtype));
  }
  if (mask)
    mask = pad(mask, {0, parts[1].size(1) - keys});
  for (Tensor &part : parts)
    part = transpose(unflatten(part, 2, {num_heads, embed_dim / num_heads}), 1, 2);

  Tensor scores = scoresOf(parts[0], parts[1], {});
  // PyTorch spares a query that sees no key from NaN only where it does not return the weights.
  Tensor weights = !mask          ? softmax(scores, -1)
                   : need_weights ? softmax(scores + mask, -1)
                                  : maskedSoftmax(scores, mask);
  weights = Dropout(weights, dropout);
  Tensor mixed = convert(flatten(transpose(matmul(weights, widen(parts[2])), 1, 2), 2), dtype);
  Tensor weight = scaledParameter("out_proj.weight", {embed_dim, embed_dim}, embed_dim, dtype);
  Tensor output = linear(mixed, weight, bias ? ownParameter("out_proj.bias", zeros(embed_dim, dtype)) : Tensor());

  weights = convert(average_attn_weights ? mean(weights, 1) : weights, dtype);
  return {!batched      ? squeeze(output, 0)
          : batch_first ? output
                        : transpose(output, 0, 1),
          !need_weights ? Tensor()
          : batched     ? weights
                        : squeeze(weights, 0)};
}

Tensor TransformerEncoderLayer(Tensor src, Tensor src_mask, Tensor src_key_padding_mask, bool is_causal,
                               int64_t d_model, int64_t nhead, int64_t dim_feedforward, double dropout,
                               Activation activation, double layer_norm_eps, bool batch_first, bool norm_first,
                               bool bias, DType dtype) {
  requireFeatures(src, -1, d_model, "d_model");
  auto attend = [&](Tensor x) {
    return submodule("self_attn", "nn.MultiheadAttention", [&] {
      return MultiheadAttention(x, x, x, src_key_padding_mask, /*need_weights=*/false, src_mask, true, is_causal,
                                d_model, nhead, dropout, bias, false, false, {}, {}, batch_first, dtype)[0];
    });
  };
  auto perceive = [&](Tensor x) {
    x = submodule("linear1", "nn.Linear", [&] { return Linear(x, d_model, dim_feedforward, bias, dtype); });
    x = Dropout(activation == Activation::relu ? relu(x) : gelu(x), dropout);
    return submodule("linear2", "nn.Linear", [&] { return Linear(x, dim_feedforward, d_model, bias, dtype); });
  };
  auto residual = [&](Tensor x, llvm::function_ref<Tensor(Tensor)> branch, const char *member) {
    auto normalise = [&](Tensor y) {
      return submodule(member, "nn.LayerNorm",
                       [&] { return LayerNorm(y, d_model, layer_norm_eps, true, bias, dtype); });
    };
    return norm_first ? x + Dropout(branch(normalise(x)), dropout) : normalise(x + Dropout(branch(x), dropout));
  };
  return residual(residual(src, attend, "norm1"), perceive, "norm2");
}

} // namespace nn
} // namespace gradc
