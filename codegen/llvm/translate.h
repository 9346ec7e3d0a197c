// From loops over vectors to LLVM's own IR.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace gradc::machine {

/// `loops` is as `cpu::emitLoops` leaves it, and is lowered in place on the way.
std::unique_ptr<llvm::Module> translate(mlir::ModuleOp loops, llvm::LLVMContext &context);

} // namespace gradc::machine
