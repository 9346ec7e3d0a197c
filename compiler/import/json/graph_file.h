// The JSON front end.
#pragma once

#include "ir/builder/optimizer.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>
#include <string>

namespace gradc {

class Field;
class Graph;
struct Arguments;

/// The module of the graph file at `path`, with `dims` in place of the sizes that it gives them. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> readGraphFile(mlir::MLIRContext &context, llvm::StringRef path,
                                                const std::map<std::string, int64_t> &dims);

// What the ONNX front end shares.

/// The file's name, made into a C identifier.
std::string defaultName(llvm::StringRef path);
/// The members of `object`, but for those called `others`, as keyword arguments.
Arguments keywordsOf(const Field &object, llvm::ArrayRef<std::string> others);
/// `spec` is what a graph file has under "optimizer".
void readOptimizer(Graph &graph, const Field &spec, Tensor loss = {});
/// One schedule, or a list of them that apply in turn. It is empty if `spec` is left out.
Schedule readSchedule(const Field &spec);

} // namespace gradc
