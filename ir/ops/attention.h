// Attention.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// `softmax(query @ key.T * scale + attn_mask) @ value`. A bool mask is true where a key may be seen.
Tensor scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor attn_mask = {}, double dropout_p = 0,
                                    bool is_causal = false, std::optional<double> scale = {}, bool enable_gqa = false);

namespace nn {

enum class Activation { relu, gelu };

/// Attention with its own projections, and with `need_weights` its weights. A bool mask is true where a key is hidden.
TensorList MultiheadAttention(Tensor query, Tensor key, Tensor value, Tensor key_padding_mask /*= {}*/,
                              bool need_weights /*= true*/, Tensor attn_mask /*= {}*/,
                              bool average_attn_weights /*= true*/, bool is_causal /*= false*/, int64_t embed_dim,
                              int64_t num_heads, double dropout = 0, bool bias = true, bool add_bias_kv = false,
                              bool add_zero_attn = false, std::optional<int64_t> kdim = {},
                              std::optional<int64_t> vdim = {}, bool batch_first = false, DType dtype = DType::float32);
/// Self-attention and then a perceptron, each with a residual connection and a layer norm.
Tensor TransformerEncoderLayer(Tensor src, Tensor src_mask /*= {}*/, Tensor src_key_padding_mask /*= {}*/,
                               bool is_causal /*= false*/, int64_t d_model, int64_t nhead,
                               int64_t dim_feedforward = 2048, double dropout = 0.1,
                               Activation activation = Activation::relu, double layer_norm_eps = 1e-5,
                               bool batch_first = false, bool norm_first = false, bool bias = true,
                               DType dtype = DType::float32);

} // namespace nn
} // namespace gradc
