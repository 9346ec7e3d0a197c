// A graph as its author wrote it: inputs, state and nodes, with what PyTorch would say of each.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc {

struct Outline {
  /// `graph` has been through no stage, or else it has no nodes to tell of.
  explicit Outline(mlir::ModuleOp graph);

  struct Item {
    llvm::StringRef name;
    mlir::RankedTensorType type;
    /// A node's op, or a state's role.
    llvm::StringRef kind;
    /// The node that gives it, whose name is another in ONNX, or for a second result.
    llvm::StringRef node;
    /// An earlier name of the very same tensor.
    llvm::StringRef sameAs;
    /// The elements of the parameters that it is, or that its node reads.
    int64_t parameters = 0;
    bool requiresGrad = false, isLeaf = true;
  };

  llvm::StringRef name;
  std::vector<std::pair<llvm::StringRef, int64_t>> dims;
  /// The outputs are those of `forward`, and the loss.
  std::vector<Item> inputs, state, nodes, outputs;
  /// The values that no entry point computes.
  std::vector<llvm::StringRef> unused;
  int64_t trainedParameters = 0;
};

/// "float32[10, 16]"
std::string spell(mlir::Type tensor);

} // namespace gradc
