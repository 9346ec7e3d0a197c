// Tensors from files, as constants and as the start of a graph's state.
#pragma once

#include "ir/builder/graph.h"
#include "runtime/formats/array.h"

#include "llvm/ADT/StringSet.h"

namespace gradc {

Tensor constantOf(const formats::Array &array, DType dtype);

/// Starts the parameters and buffers that the file at `path` names from its arrays, all of which must fit. Returns
/// their names.
llvm::StringSet<> loadWeights(Graph &graph, const std::string &path);

/// The same for the optimizer's state, which only a finished graph has.
void loadOptimizerState(mlir::ModuleOp graph, const std::string &path);

/// Gives a finished graph the keys of its module's `state_dict`, if the exporter wrote the file.
void loadStateKeys(mlir::ModuleOp graph, const std::string &path);

/// Starts every parameter and buffer of a finished graph from the file, which must hold them all, or the whole
/// `state_dict` of the module that the graph was exported from. Throws UserError.
void replaceWeights(mlir::ModuleOp graph, const std::string &path);

} // namespace gradc
