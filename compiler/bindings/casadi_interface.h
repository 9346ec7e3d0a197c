// The symbols through which CasADi's `external` calls a model.
#pragma once

#include "passes/graph/casadi_functions.h"

#include "llvm/IR/Module.h"

namespace gradc::casadi {

/// C source, to be linked with `code`, whose entry points are `functions`. Throws UserError.
std::string interfaceText(mlir::ModuleOp graph, const llvm::Module &code, llvm::ArrayRef<Function> functions);

} // namespace gradc::casadi
