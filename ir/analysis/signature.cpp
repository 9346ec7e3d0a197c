#include "ir/analysis/signature.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace llvm;

namespace gradc {

static SmallVector<NamedTensor> named(mlir::ArrayAttr names, mlir::TypeRange types) {
  SmallVector<NamedTensor> tensors;
  for (auto [name, type] : zip_equal(names.getAsValueRange<mlir::StringAttr>(), types))
    tensors.push_back({name, cast<mlir::RankedTensorType>(type)});
  return tensors;
}

std::vector<EntrySignature> specializationsOf(mlir::ModuleOp graph) {
  auto entries = filter_to_vector(graph.getOps<EntryOp>(), std::not_fn(isInternal));
  std::ranges::stable_partition(entries, std::not_fn(isExtra));
  std::vector<EntrySignature> signatures;
  for (EntryOp entry : entries) {
    mlir::Block &body = entry.getRegion().front();
    int64_t index = std::ranges::find(signatures, entry.getName(), &EntrySignature::name) - signatures.begin();
    EntrySignature &signature = signatures.emplace_back(EntrySignature{
        entry.getName(), named(entry.getInputs(), body.getArgumentTypes()),
        named(entry.getOutputs(), body.getTerminator()->getOperandTypes()), index, dimsOf(entry), -1, entry});
    if (std::optional<Dims> rows = entry.getRows()) {
      signature.rowDim = rows->front();
      for (auto [tensor, axis] :
           zip_equal(concat<NamedTensor>(signature.inputs, signature.outputs), rows->drop_front()))
        tensor.rowAxis = axis;
    }
  }
  return signatures;
}

std::vector<EntrySignature> signaturesOf(mlir::ModuleOp graph) {
  std::vector<EntrySignature> signatures = specializationsOf(graph);
  erase_if(signatures, [](const EntrySignature &signature) { return isExtra(signature.op); });
  return signatures;
}

Shape sizesOf(mlir::ModuleOp graph, size_t dim) {
  std::set<int64_t> sizes;
  for (EntryOp entry : graph.getOps<EntryOp>())
    sizes.insert(dimsOf(entry)[dim]);
  return {sizes.begin(), sizes.end()};
}

StringRef nameOf(mlir::ModuleOp graph) { return graph.getName().value_or("model"); }

std::string symbolPrefix(mlir::ModuleOp graph) {
  std::string name = identifier(nameOf(graph));
  return name.empty() || isDigit(name.front()) ? identifier("model_" + name) : name;
}

std::string identifier(StringRef name) {
  std::string result;
  for (char c : name)
    if (isAlnum(c) || (!result.empty() && result.back() != '_'))
      result += isAlnum(c) ? c : '_';
  return StringRef(result).rtrim('_').str();
}

} // namespace gradc
