// Lookups and updates at positions that tensors give. Negative positions count from the end.
#include "compiler/import/onnx/node.h"

namespace gradc::importer {
namespace {

Tensor fromStart(Tensor indices, Tensor table, int64_t dim) {
  return where(indices < 0, indices + table.size(existingDim(table, dim)), indices);
}

Tensor gatherSlices(const Node &n) {
  int64_t axis = existingDim(n[0], n.integer("axis", 0));
  if (axis == 0)
    n.weight(0);
  if (n[1].rank() == 0 && !isFloat(n[1].dtype()) && n[1].splat())
    return select(n[0], axis, n.knownInteger(1));
  TensorList indices(axis);
  indices.push_back(n[1]);
  return index(n[0], indices);
}

/// One index for each of the first dimensions of `table`, from tuples along the last dimension of `tuples`.
TensorList coordinates(Tensor table, Tensor tuples, int64_t batchDims) {
  requireRank(tuples, 1, abi::maxRank, "indices");
  requireRange(batchDims, 0, "batch_dims", tuples.rank() - 1);
  requireRange(tuples.size(-1), 1, "the last size of indices", table.rank() - batchDims);
  TensorList indices;
  for (int64_t dim = 0; dim < batchDims; ++dim)
    indices.push_back(prim::iota(shapeOf(tuples.value()).drop_back(), dim));
  llvm::append_range(indices, unbind(tuples, -1));
  return indices;
}

Tensor combined(const Node &n, Tensor table, int64_t dim, Tensor indices, Tensor updates) {
  llvm::StringRef word = n.word("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (word == "none")
    return scatter(table, dim, indices, updates);
  using enum ScatterReduction;
  return scatter_reduce(table, dim, indices, updates,
                        word == "add"    ? sum
                        : word == "mul"  ? prod
                        : word == "mean" ? mean
                        : word == "max"  ? amax
                                         : amin);
}

Tensor scatterElements(const Node &n) {
  int64_t axis = n.integer("axis", 0);
  return combined(n, n[0], axis, fromStart(n[1], n[0], axis), n[2]);
}

Tensor scatterSlices(const Node &n) {
  requireRank(n[1], 1, abi::maxRank, "indices");
  // An empty tuple stands for all of the table, which is the one slice along a new dimension.
  bool isWhole = n[1].size(-1) == 0;
  Tensor table = isWhole ? unsqueeze(n[0], 0) : n[0];
  TensorList indices = coordinates(table, isWhole ? new_zeros(n[1], resized(n[1], n[1].rank() - 1, 1)) : n[1], 0);
  Tensor places = index(reshape(arange(table.numel()), table.shape()), indices);
  requireShape(n[2], places.shape(), "updates");
  if (!n.has("reduction") || n.text("reduction") == "none")
    return isWhole ? squeeze(index_put(table, indices, n[2]), 0) : index_put(table, indices, n[2]);
  return reshape_as(combined(n, flatten(n[0]), 0, flatten(places), flatten(n[2])), n[0]);
}

Tensor oneHot(const Node &n) {
  int64_t depth = n.knownInteger(1);
  requireShape(n[2], 2, "values");
  Tensor classes = unsqueeze(long_(n[0]), -1), values = n.setting(2);
  Tensor hot = (n.opset < 11 ? classes : where(classes < 0, classes + depth, classes)) == arange(depth);
  return movedim(where(hot, select(values, 0, 1), select(values, 0, 0)), -1, n.integer("axis", -1));
}

Tensor reverseSequences(const Node &n) {
  int64_t time = existingDim(n[0], n.integer("time_axis", 0));
  Tensor step = prim::iota(n[0].shape(), time), length = along(n[1], n[0], n.integer("batch_axis", 1));
  return gather(n[0], time, where(step < length, length - 1 - step, step));
}

/// Writes into a cache, from a position that each sample has.
Tensor updateCache(const Node &n) {
  int64_t axis = existingDim(n[0], n.integer("axis", -2));
  requireRank(n[1], n[0].rank(), n[0].rank(), "update");
  Tensor places = prim::iota(n[1].shape(), axis);
  places = n.optional(2) ? places + along(n[2], n[1], 0) : places;
  bool wraps = n.word("mode", {"linear", "circular"}) == "circular";
  return scatter(n[0], axis, wraps ? places % n[0].size(axis) : places, n[1]);
}

} // namespace

Rules indexingRules() {
  return {
      {"Gather", gatherSlices},
      {"GatherElements",
       [](const Node &n) {
         int64_t axis = n.integer("axis", 0);
         return gather(n[0], axis, fromStart(n[1], n[0], axis));
       }},
      {"GatherND", [](const Node &n) { return index(n[0], coordinates(n[0], n[1], n.integer("batch_dims", 0))); }},
      {"Scatter", scatterElements},
      {"ScatterElements", scatterElements},
      {"ScatterND", scatterSlices},
      {"OneHot", oneHot},
      {"ReverseSequence", reverseSequences},
      {"TensorScatter", updateCache},
  };
}

} // namespace gradc::importer
