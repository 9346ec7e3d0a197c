// The loss and the optimizer that the command line adds to an ONNX model. An empty `option` adds nothing.
#pragma once

#include "ir/builder/graph.h"

namespace gradc::importer {

/// Returns the loss. `values` are the model's, by their names in the file.
Tensor addLoss(Graph &graph, llvm::StringRef option, const llvm::StringMap<Tensor> &values,
               llvm::ArrayRef<llvm::StringRef> outputs);
void addOptimizer(Graph &graph, llvm::StringRef option);

} // namespace gradc::importer
