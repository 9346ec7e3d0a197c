// The ONNX front end.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace gradc {

/// What turns an inference file into a training step, as the command line gives it.
struct TrainingOptions {
  /// Each is a name, a JSON object, or empty.
  std::string loss, optimizer;
  /// Patterns of initializers' names.
  std::vector<std::string> frozen, unfrozen, tied;
  /// It gets the lines that say what is trained.
  std::function<void(llvm::ArrayRef<std::string>)> report;

  bool empty() const { return loss.empty() && optimizer.empty() && frozen.empty() && unfrozen.empty() && tied.empty(); }
};

/// The module of the ONNX file at `path`. `dims` gives the sizes that the file leaves open. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> readOnnxFile(mlir::MLIRContext &context, llvm::StringRef path,
                                               const std::map<std::string, int64_t> &dims,
                                               const TrainingOptions &training);

} // namespace gradc
