// The whole way from a graph to a file.
#pragma once

#include "codegen/target.h"

#include "mlir/IR/BuiltinOps.h"

namespace gradc {

enum class Emit { exe, shared, archive, object, llvm, assembly };

struct CompileOptions {
  Target target = Target::find("", "");
  bool optimize = true;
};

/// Writes `path`, and for a library or an object also the model's header beside it. The graph is changed on the way.
/// Throws UserError.
void compile(mlir::ModuleOp graph, Emit emit, const std::string &path, const CompileOptions &options = {});

/// The name and summary of each stage, in order.
std::vector<std::pair<std::string, std::string>> stages();

/// The text of `graph` after the stage called `last`. Up to the loops, it can be compiled again.
std::string inspect(mlir::ModuleOp graph, llvm::StringRef last, const CompileOptions &options = {});

} // namespace gradc
