// Ops that work along axes.
#include "compiler/import/onnx/node.h"
#include "ir/ops/support/formulas.h"

namespace gradc::importer {
namespace {

using Reducer = Tensor (*)(Tensor, Ints, bool);

Tensor reduce(const Node &n, Reducer reducer) {
  Ints axes = n.integersAt(1, "axes").value_or(Ints());
  // Reducing over no axis still applies what the op does to each element.
  Tensor result = axes.empty() && n.flag("noop_with_empty_axes") ? reducer(unsqueeze(n[0], 0), 0, false)
                                                                 : reducer(n[0], axes, n.flag("keepdims", true));
  return convert(result, n[0].dtype());
}

Tensor real(Tensor x) { return isFloat(x.dtype()) ? x : double_(x); }

/// ONNX gives the extreme of nothing a value, where PyTorch refuses.
template <Combiner combiner>
Tensor extreme(Tensor x, Ints axes, bool keep) {
  if (x.numel() > 0)
    return combiner == Combiner::max ? amax(x, axes, keep) : amin(x, axes, keep);
  Shape dims = reducedDims(x, axes);
  return keepDims(prim::reduce(combiner, x, dims), x, dims, keep);
}

template <Tensor (*position)(Tensor, std::optional<int64_t>, bool)>
Tensor positionOf(const Node &n) {
  int64_t axis = existingDim(n[0], n.integer("axis", 0));
  bool keep = n.flag("keepdims", true);
  if (n.flag("select_last_index"))
    return (n[0].size(axis) - 1) - position(flip(n[0], axis), axis, keep);
  return position(n[0], axis, keep);
}

Tensor running(const Node &n, bool multiplies) {
  int64_t axis = existingDim(n[0], n.knownInteger(1));
  auto turned = [&](Tensor x) { return n.flag("reverse") ? flip(x, axis) : x; };
  Tensor x = turned(n[0]);
  if (n.flag("exclusive"))
    x = place(x, axis, 1, x.size(axis), 1, multiplies);
  return turned(multiplies ? cumprod(x, axis, x.dtype()) : cumsum(x, axis, x.dtype()));
}

/// Before opset 13, a row is all the dimensions from `axis` on.
Tensor overRowsOf(const Node &n, Tensor (*op)(Tensor, int64_t)) {
  int64_t axis = existingDim(n[0], n.integer("axis", n.opset < 13 && n[0].rank() > 1 ? 1 : -1));
  if (n.opset >= 13 || axis == n[0].rank() - 1)
    return op(n[0], axis);
  return reshape_as(op(flatten(n[0], axis), axis), n[0]);
}

Tensor hardmax(Tensor x, int64_t axis) {
  return convert(prim::iota(x.shape(), axis) == argmax(x, axis, /*keepdim=*/true), x.dtype());
}

TensorList largest(const Node &n) {
  return topk(n[0], n.opset < 10 ? n.integer("k") : n.knownInteger(1), n.integer("axis", -1), n.flag("largest", true));
}

} // namespace

Tensor logSoftmax(Tensor x, int64_t axis) {
  Tensor plain = log_softmax(x, axis);
  if (x.numel() == 0)
    return plain;
  Tensor shifted = x - amax(x, axis, /*keepdim=*/true), isLargest = shifted == 0;
  Tensor others = sum(where(isLargest, 0, exp(shifted)), axis, true) + (sum(type_as(isLargest, x), axis, true) - 1);
  return surrogate(shifted - log1p(others), plain);
}

Rules reductionRules() {
  return {
      {"ReduceSum", [](const Node &n) { return reduce(n, [](Tensor x, Ints d, bool k) { return sum(x, d, k); }); }},
      {"ReduceProd", [](const Node &n) { return reduce(n, [](Tensor x, Ints d, bool k) { return prod(x, d, k); }); }},
      {"ReduceMean",
       [](const Node &n) { return reduce(n, [](Tensor x, Ints d, bool k) { return mean(real(x), d, k); }); }},
      {"ReduceMax", [](const Node &n) { return reduce(n, extreme<Combiner::max>); }},
      {"ReduceMin", [](const Node &n) { return reduce(n, extreme<Combiner::min>); }},
      {"ReduceL1", [](const Node &n) { return reduce(n, [](Tensor x, Ints d, bool k) { return sum(abs(x), d, k); }); }},
      {"ReduceL2",
       [](const Node &n) {
         return reduce(n, [](Tensor x, Ints d, bool k) { return linalg::vector_norm(real(x), 2, d, k); });
       }},
      {"ReduceSumSquare",
       [](const Node &n) { return reduce(n, [](Tensor x, Ints d, bool k) { return sum(square(x), d, k); }); }},
      {"ReduceLogSum",
       [](const Node &n) { return reduce(n, [](Tensor x, Ints d, bool k) { return log(sum(real(x), d, k)); }); }},
      {"ReduceLogSumExp",
       [](const Node &n) { return reduce(n, [](Tensor x, Ints d, bool k) { return logsumexp(real(x), d, k); }); }},
      {"ArgMax", positionOf<argmax>},
      {"ArgMin", positionOf<argmin>},
      {"CumSum", [](const Node &n) { return running(n, /*multiplies=*/false); }},
      {"CumProd", [](const Node &n) { return running(n, /*multiplies=*/true); }},
      {"LogCumSumExp", [](const Node &n) { return logcumsumexp(n[0], existingDim(n[0], n.integer("axis", 0))); }},
      {"Softmax", [](const Node &n) { return overRowsOf(n, [](Tensor x, int64_t d) { return softmax(x, d); }); }},
      {"LogSoftmax", [](const Node &n) { return overRowsOf(n, logSoftmax); }},
      {"Hardmax", [](const Node &n) { return overRowsOf(n, hardmax); }},
      {"TopK", largest},
  };
}

} // namespace gradc::importer
