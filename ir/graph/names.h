// The user's names for the values of an entry point. They last only until the first stage.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc {

struct NamedValue {
  llvm::StringRef name;
  mlir::Value value;
};

/// `value` is in an entry point's own block. It can have several names, as when a dropout passes its input on.
void addName(mlir::Value value, llvm::StringRef name);
/// Inputs first, and then in the order of computing.
std::vector<NamedValue> namedValues(EntryOp entry);
/// The names of all the graph's values in the user's order, whether or not an entry point computes them.
void setNamesInOrder(mlir::ModuleOp module, llvm::ArrayRef<llvm::StringRef> names);
std::vector<llvm::StringRef> namesInOrder(mlir::ModuleOp module);
/// Names would keep equal ops from being shared.
void dropNames(mlir::ModuleOp module);

/// Whether `name` is what a node gave, and not the value's name as an input or as state.
bool isNodeResult(const NamedValue &named);

} // namespace gradc
