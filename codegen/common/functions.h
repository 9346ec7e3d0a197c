// A module of generated functions, in which identical kernels are kept once.
#pragma once

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace gradc {

class Functions {
public:
  explicit Functions(mlir::Location location);

  /// It returns nothing, and has no body yet.
  mlir::LLVM::LLVMFuncOp add(mlir::Location location, const llvm::Twine &name, mlir::TypeRange parameters);
  /// Its name has a number, and the name of its node for profilers.
  mlir::LLVM::LLVMFuncOp addKernel(mlir::Location location, mlir::TypeRange parameters);
  /// The finished `kernel`, or an earlier one with the same code, which then replaces it.
  mlir::LLVM::LLVMFuncOp share(mlir::LLVM::LLVMFuncOp kernel);
  /// A constant, whose name is `prefix` and a number.
  mlir::LLVM::GlobalOp addBytes(mlir::Location location, const llvm::Twine &prefix, llvm::StringRef bytes,
                                int alignment);

  mlir::OwningOpRef<mlir::ModuleOp> module;

private:
  std::map<size_t, llvm::SmallVector<mlir::LLVM::LLVMFuncOp>> byHash;
  int kernels = 0, constants = 0;
};

} // namespace gradc
