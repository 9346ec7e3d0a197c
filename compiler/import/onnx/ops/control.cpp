// Ops that hold graphs. Their conditions and counts must be known at import.
#include "compiler/import/onnx/node.h"
#include "ir/graph/loop.h"

using llvm::ArrayRef;

namespace gradc::importer {
namespace {

/// Each step is written out, so its shapes may differ from the last one's.
TensorList loop(const Node &n) {
  TensorList carried = n.from(2);
  std::vector<TensorList> stacked;
  int64_t count = n.optional(0) ? n.knownInteger(0) : INT64_MAX;
  Tensor condition = n.optional(1) ? n[1] : ones({}, DType::boolean);
  for (int64_t step = 0; step < count && (!n.optional(1) || n.isTrue(condition, "the loop's condition")); ++step) {
    TensorList arguments{Tensor(step).value(), condition};
    llvm::append_range(arguments, carried);
    TensorList results = n.call("body", arguments);
    if (results.size() <= carried.size())
      fail("its graph must return a condition and {0} carried values", carried.size());
    condition = results[0];
    carried = TensorList(ArrayRef(results).slice(1, carried.size()));
    stacked.resize(results.size() - 1 - carried.size());
    for (auto [list, result] : llvm::zip_equal(stacked, ArrayRef(results).take_back(stacked.size())))
      list.push_back(result);
  }
  for (const TensorList &list : stacked)
    carried.push_back(stack(list));
  return carried;
}

TensorList scan(const Node &n) {
  if (n.opset < 9)
    fail("opset {0} is too old for this op; convert the file to opset 9 or later", n.opset);
  TensorList inputs = n.from(0);
  int64_t scanned = n.integer("num_scan_inputs");
  requireRange(scanned, 1, "num_scan_inputs", inputs.size());
  auto entry = [&](const char *name, size_t i) {
    Ints values = n.integers(name, Ints());
    return i < values.size() ? values[i] : 0;
  };
  ArrayRef<Tensor> starts = ArrayRef(inputs).drop_back(scanned);
  TensorList sequences;
  for (auto [i, input] : llvm::enumerate(ArrayRef(inputs).take_back(scanned))) {
    Tensor sequence = movedim(input, existingDim(input, entry("scan_input_axes", i)), 0);
    sequences.push_back(entry("scan_input_directions", i) ? flip(sequence, 0) : sequence);
    if (sequence.size(0) == 0 || sequence.size(0) != sequences[0].size(0))
      fail("the scanned inputs must have one length, of at least 1");
  }

  auto body = [&](ArrayRef<Tensor> carried, ArrayRef<Tensor> slices) {
    TensorList arguments(carried);
    llvm::append_range(arguments, slices);
    TensorList results = n.call("body", arguments);
    if (!llvm::equal(carried, ArrayRef(results).take_front(carried.size()),
                     [](Tensor a, Tensor b) { return a.type() == b.type(); }))
      fail("its graph must return each state with the type that it had");
    return llvm::to_vector(results);
  };
  TensorList results(buildLoop(sequences[0].size(0), /*reverse=*/false, starts, sequences, body).getResults());
  n.loopBuilt();
  for (auto [i, output] : llvm::enumerate(llvm::drop_begin(results, starts.size())))
    output = movedim(entry("scan_output_directions", i) ? flip(output, 0) : output, 0, entry("scan_output_axes", i));
  return results;
}

} // namespace

Rules controlRules() {
  return {
      {"If", [](const Node &n) { return n.call(n.isTrue(n[0], "the condition") ? "then_branch" : "else_branch", {}); }},
      {"Loop", loop},
      {"Scan", scan},
      {"OptionalHasElement", [](const Node &n) { return Tensor(static_cast<bool>(n.optional(0))); }},
      {"OptionalGetElement", [](const Node &n) { return n[0]; }},
  };
}

} // namespace gradc::importer
