// The keys of the `state_dict` of the PyTorch module that a graph was exported from.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

/// On the module: a dictionary from each key to the name of its state. A tied weight has several keys.
constexpr llvm::StringLiteral stateKeysAttribute = "graph.state_keys";

/// Each key, with its state. A graph that was not exported has none.
inline llvm::SmallVector<std::pair<llvm::StringRef, llvm::StringRef>> stateKeysOf(mlir::ModuleOp graph) {
  llvm::SmallVector<std::pair<llvm::StringRef, llvm::StringRef>> keys;
  if (auto named = graph->getAttrOfType<mlir::DictionaryAttr>(stateKeysAttribute))
    for (mlir::NamedAttribute key : named)
      if (auto state = llvm::dyn_cast<mlir::StringAttr>(key.getValue()))
        keys.emplace_back(key.getName(), state);
  return keys;
}

} // namespace gradc
