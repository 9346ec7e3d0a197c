// A model as its callers see it: its name, its state, and the tensors of its entry points.
#pragma once

#include "ir/graph/entries.h"

namespace gradc {

inline auto visibleStates(mlir::ModuleOp graph) {
  return llvm::filter_to_vector(graph.getOps<StateOp>(),
                                [](StateOp state) { return state.getRole() != Role::derived; });
}

template <typename Op>
mlir::RankedTensorType typeOf(Op declaration) {
  return llvm::cast<mlir::RankedTensorType>(declaration.getTypeAttr().getValue());
}

struct NamedTensor {
  llvm::StringRef name;
  mlir::RankedTensorType type;
  int64_t rowAxis = -1;
};

/// An entry point as its callers see it.
struct EntrySignature {
  llvm::StringRef name;
  llvm::SmallVector<NamedTensor> inputs, outputs;
  /// As in `abi::Entry`.
  int64_t index;
  Shape dims;
  int64_t rowDim = -1;
  EntryOp op;

  auto tensors() const { return llvm::concat<const NamedTensor>(inputs, outputs); }
};

/// In the order of `abi::Program::entries`.
std::vector<EntrySignature> signaturesOf(mlir::ModuleOp graph);
/// In the order of `abi::Program::specializations`.
std::vector<EntrySignature> specializationsOf(mlir::ModuleOp graph);
/// Those that the dim with this number is compiled for, rising.
Shape sizesOf(mlir::ModuleOp graph, size_t dim);
llvm::StringRef nameOf(mlir::ModuleOp graph);
/// That name as the start of C symbols.
std::string symbolPrefix(mlir::ModuleOp graph);
/// `name` with only letters, digits and single underscores between them.
std::string identifier(llvm::StringRef name);

} // namespace gradc
