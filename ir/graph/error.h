// A user's mistake, as opposed to a bug of ours, and how it is worded.
#pragma once

#include "mlir/IR/Location.h"
#include "llvm/Support/FormatVariadic.h"

#include <stdexcept>

namespace gradc {

/// Bad input. It must not be thrown through MLIR, which is built without exceptions; the pipeline catches it around
/// each pass.
class UserError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// The location that every op of a user's node keeps. `node` and `op` may be empty.
mlir::Location nodeLocation(mlir::MLIRContext *context, llvm::StringRef file, llvm::StringRef node, llvm::StringRef op);

/// "iris.json: error: node 'logits' (nn.Linear): " and then `cause`.
std::string errorMessage(mlir::Location location, const llvm::Twine &cause);

} // namespace gradc
