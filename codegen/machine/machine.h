// From loops to machine code.
#pragma once

#include "codegen/machine/descriptor.h"

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace gradc::machine {

/// One self-contained LLVM module: a model's kernels, its descriptor and the runtime core. It exports only the
/// functions of runtime/abi.h.
class Code {
public:
  /// This uses up `loops.module`. With `gpuCode`, the loops launch its kernels, and the core is runtime/cuda's.
  Code(mlir::ModuleOp planned, const Loops &loops, const Target &target, const GpuCode *gpuCode = nullptr);

  llvm::Module &module() { return *code; }
  void optimize();
  std::string llvmText() const;
  /// Either of these can be called once.
  std::string assembly() { return emit(llvm::CodeGenFileType::AssemblyFile); }
  std::string object() { return emit(llvm::CodeGenFileType::ObjectFile); }

private:
  void linkCore(bool gpu);
  std::string emit(llvm::CodeGenFileType type);

  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> code;
};

} // namespace gradc::machine
