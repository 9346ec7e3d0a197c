// Recurrent layers and attention.
#include "compiler/import/onnx/node.h"
#include "ir/graph/loop.h"
#include "ir/ops/attention.h"
#include "ir/ops/support/formulas.h"

#include <cmath>

using llvm::ArrayRef;
using llvm::StringRef;

namespace gradc::importer {
namespace {

/// Also the number of gates.
enum Kind { plain = 1, gated = 3, memory = 4 };

/// One direction of a recurrent layer. ONNX's cells have options that PyTorch's lack, and another order of gates.
class Cell {
public:
  Cell(const Node &n, Kind kind, int64_t direction) : n(n), kind(kind) {
    auto own = [&](Tensor all) { return all ? select(all, 0, direction) : all; };
    requireRank(n[1], 3, 3, "W");
    requireRank(n[2], 3, 3, "R");
    inputWeight = own(n.weight(1)), hiddenWeight = own(n.weight(2)), peepholes = own(n.weight(7));
    hidden = hiddenWeight.size(1);
    requireShape(hiddenWeight, {kind * hidden, hidden}, "a direction of R");
    requireShape(inputWeight, {kind * hidden, inputWeight.size(1)}, "a direction of W");
    if (Tensor biases = own(n.weight(3))) {
      requireShape(biases, 2 * kind * hidden, "a direction of B");
      inputBias = gates(biases, 0, kind), hiddenBias = gates(biases, kind, kind);
    }
    activations = {kind == plain ? "Tanh" : "Sigmoid", "Tanh", "Tanh"};
    size_t count = std::max(kind - 1, 1);
    std::vector<std::string> named = n.texts("activations");
    if (!named.empty() && named.size() < (direction + 1) * count)
      fail("each direction needs {0} activations", count);
    if (!named.empty())
      std::copy_n(named.begin() + direction * count, count, activations.begin());
  }

  Tensor project(Tensor sequence) const { return linear(sequence, inputWeight, inputBias); }

  TensorList step(Tensor x, ArrayRef<Tensor> state) const {
    Tensor h = state[0];
    if (kind == gated)
      return {stepGated(x, h)};
    Tensor all = x + linear(h, hiddenWeight, hiddenBias);
    if (kind == plain)
      return {activate(0, all)};
    auto gate = [&](int64_t i, Tensor c) {
      return activate(0, peepholes ? gates(all, i) + gates(peepholes, i) * c : gates(all, i));
    };
    Tensor input = gate(0, state[1]), forget = n.flag("input_forget") ? 1 - input : gate(2, state[1]);
    Tensor c = forget * state[1] + input * activate(1, gates(all, 3));
    return {gate(1, c) * activate(2, c, /*clipped=*/false), c};
  }

  int64_t hidden;

private:
  Tensor gates(Tensor all, int64_t first, int64_t count = 1, int64_t dim = -1) const {
    return all ? narrow(all, dim, first * hidden, count * hidden) : all;
  }

  Tensor stepGated(Tensor x, Tensor h) const {
    bool resetsLast = n.flag("linear_before_reset");
    Tensor recurrent = linear(h, gates(hiddenWeight, 0, 2 + resetsLast, 0), gates(hiddenBias, 0, 2 + resetsLast));
    Tensor update = activate(0, gates(x, 0) + gates(recurrent, 0));
    Tensor reset = activate(0, gates(x, 1) + gates(recurrent, 1));
    Tensor kept = resetsLast ? reset * gates(recurrent, 2)
                             : linear(reset * h, gates(hiddenWeight, 2, 1, 0), gates(hiddenBias, 2));
    Tensor candidate = activate(1, gates(x, 2) + kept);
    return candidate + update * (h - candidate);
  }

  Tensor activate(size_t which, Tensor x, bool clipped = true) const {
    if (clipped && n.has("clip"))
      x = clamp(x, -n.number("clip"), n.number("clip"));
    std::string name = StringRef(activations[which]).lower();
    if (name != "sigmoid" && name != "tanh" && name != "relu")
      fail("the activation {0} is not supported (there are Sigmoid, Tanh, Relu)", activations[which]);
    return name == "sigmoid" ? sigmoid(x) : name == "tanh" ? tanh(x) : relu(x);
  }

  const Node &n;
  Kind kind;
  Tensor inputWeight, hiddenWeight, inputBias, hiddenBias, peepholes;
  std::array<std::string, 3> activations;
};

/// The output at each step, and then the last state. Where `active` is false, the state waits and the output is zero.
TensorList runCell(const Cell &cell, Tensor sequence, Tensor active, ArrayRef<Tensor> start, bool reverse) {
  auto body = [&](ArrayRef<Tensor> state, ArrayRef<Tensor> slices) {
    llvm::SmallVector<Tensor> next = cell.step(slices[0], state);
    Tensor output = active ? where(slices[1], next[0], 0) : next[0];
    for (size_t i = 0; active && i < next.size(); ++i)
      next[i] = where(slices[1], next[i], state[i]);
    next.push_back(output);
    return next;
  };
  TensorList sequences{cell.project(sequence)};
  if (active)
    sequences.push_back(active);
  TensorList results(buildLoop(sequence.size(0), reverse, start, sequences, body).getResults());
  std::ranges::rotate(results, results.end() - 1);
  return results;
}

template <Kind kind>
TensorList recurrent(const Node &n) {
  auto turned = [&](Tensor x) { return n.flag("layout") ? transpose(x, 0, 1) : x; };
  requireRank(n[0], 3, 3, "X");
  requireFloat(n[0], "X");
  Tensor sequence = turned(n[0]), active;
  int64_t steps = sequence.size(0), batch = sequence.size(1);
  requireRange(steps, 1, "the length of the sequence");
  if (n.optional(4))
    active = prim::iota({steps, batch, 1}, 0) < along(n[4], sequence, 1);
  StringRef direction = n.word("direction", {"forward", "reverse", "bidirectional"});

  std::vector<TensorList> gathered(kind == memory ? 3 : 2);
  for (int64_t way = 0; way <= (direction == "bidirectional"); ++way) {
    Cell cell(n, kind, way);
    TensorList start;
    for (size_t input = 5; input < 4 + gathered.size(); ++input) {
      start.push_back(n.optional(input) ? select(turned(n[input]), 0, way) : new_zeros(n[0], {batch, cell.hidden}));
      requireShape(start.back(), {batch, cell.hidden}, "a direction's initial state");
      requireSameType(start.back(), sequence);
    }
    TensorList results = runCell(cell, sequence, active, start, way == 1 || direction == "reverse");
    for (auto [list, result] : llvm::zip_equal(gathered, results))
      list.push_back(result);
  }
  n.loopBuilt();
  TensorList results{n.flag("layout") ? movedim(stack(gathered[0], 1), 2, 0) : stack(gathered[0], 1)};
  for (const TensorList &list : llvm::drop_begin(gathered))
    results.push_back(turned(stack(list)));
  return results;
}

/// [batch, heads, steps, size], from that or from [batch, steps, heads * size].
Tensor splitHeads(const Node &n, Tensor x, const char *heads) {
  requireRank(x, 3, 4);
  return x.rank() == 4 ? x : transpose(unflatten(x, 2, {n.integer(heads), -1}), 1, 2);
}

Tensor joinHeads(Tensor x, Tensor like) { return like.rank() == 4 ? x : flatten(transpose(x, 1, 2), 2); }

/// What an Attention node adds to its scores, or none.
Tensor attentionBias(const Node &n, Tensor query, int64_t keys) {
  Tensor bias;
  auto hide = [&](Tensor visible) { bias = where(visible, bias ? bias : new_zeros(query, {}), -INFINITY); };
  if (Tensor mask = n.setting(3)) {
    bool isFlags = mask.dtype() == DType::boolean;
    requireRank(mask, 1, 4, "attn_mask");
    if (mask.size(-1) < keys && (n.opset >= 24 || mask.size(-1) > 1))
      mask = pad(mask, {0, keys - mask.size(-1)}, PadMode::constant, isFlags ? 0 : -INFINITY);
    if (isFlags)
      hide(mask);
    else
      bias = type_as(mask, query);
  }
  Shape shape{query.size(2), keys};
  // The queries follow the keys that a cache holds.
  Tensor cached = n.optional(6) ? along(n[6], query, 0) - query.size(2) : Tensor(n.optional(4) ? n[4].size(2) : 0);
  Tensor key = prim::iota(shape, 1), own = prim::iota(shape, 0) + cached;
  if (n.flag("is_causal"))
    hide(key <= own);
  if (int64_t reach = n.integer("left_window_size", -1); reach >= 0)
    hide(own - key <= reach);
  if (int64_t reach = n.integer("right_window_size", -1); reach >= 0)
    hide(key - own <= reach);
  if (n.optional(6))
    hide(arange(keys) < along(n[6], query, 0));
  return bias;
}

TensorList attention(const Node &n) {
  Tensor query = splitHeads(n, n[0], "q_num_heads");
  auto withPast = [&](size_t input) {
    Tensor now = splitHeads(n, n[input], "kv_num_heads");
    if (!n.optional(input + 3))
      return now;
    requireRank(n[input + 3], 4, 4, "the past");
    return cat({n[input + 3], now}, 2);
  };
  Tensor key = withPast(1), value = withPast(2), bias = attentionBias(n, query, key.size(2));
  double scale = n.number("scale", 1 / std::sqrt(query.size(3))), cap = n.number("softcap", 0);
  auto shared = [&](Tensor x) {
    return x.size(1) == query.size(1) ? x : repeat_interleave(x, query.size(1) / std::max<int64_t>(x.size(1), 1), 1);
  };
  if (cap == 0 && n.outputCount() < 4)
    return {joinHeads(scaled_dot_product_attention(query, shared(key), shared(value), bias, 0, false, scale), n[0]),
            key, value};

  TensorList stages{matmul(widen(query), transpose(widen(shared(key)), 2, 3)) * scale};
  stages.push_back(cap == 0 ? stages[0] : tanh(stages[0] / cap) * cap);
  stages.push_back(bias ? stages[1] + bias : stages[1]);
  // A query that sees no key gets zeros.
  Tensor blind = bias ? all(isneginf(bias), -1, /*keepdim=*/true) : Tensor(false);
  stages.push_back(where(blind, 0, softmax(where(blind, 0, stages[2]), -1)));
  int64_t shown = n.integer("qk_matmul_output_mode", 0);
  requireRange(shown, 0, "qk_matmul_output_mode", 3);
  return {joinHeads(type_as(matmul(stages[3], widen(shared(value))), query), n[0]), key, value,
          type_as(stages[shown], query)};
}

Tensor rotaryEmbedding(const Node &n) {
  Tensor x = splitHeads(n, n[0], "num_heads");
  int64_t rotated = n.integer("rotary_embedding_dim", 0) == 0 ? x.size(3) : n.integer("rotary_embedding_dim");
  auto table = [&](size_t input) {
    n.setting(input);
    return unsqueeze(slice(n.optional(3) ? index(n[input], {n[3]}) : n[input], -1, 0, rotated / 2), 1);
  };
  Tensor cosines = table(1), sines = table(2);
  int64_t pairDim = n.flag("interleaved") ? -1 : -2;
  TensorList pair = unbind(unflatten(narrow(x, 3, 0, rotated), 3, pairDim == -1 ? Ints{-1, 2} : Ints{2, -1}), pairDim);
  Tensor turned = stack({cosines * pair[0] - sines * pair[1], sines * pair[0] + cosines * pair[1]}, pairDim);
  return joinHeads(cat({flatten(turned, 3), slice(x, 3, rotated)}, 3), n[0]);
}

} // namespace

Rules sequenceRules() {
  return {
      {"RNN", recurrent<plain>},
      {"GRU", recurrent<gated>},
      {"LSTM", recurrent<memory>},
      {"Attention", attention},
      {"RotaryEmbedding", rotaryEmbedding},
  };
}

} // namespace gradc::importer
