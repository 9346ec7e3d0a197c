// From loops to machine code.
#pragma once

#include "codegen/llvm/descriptor.h"

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace gradc::machine {

/// One self-contained LLVM module: a model's kernels, its descriptor and the runtime core. It exports only the
/// functions of runtime/abi/abi.h.
class Code {
public:
  /// This uses up the loops of `builds`, of which the best is the first. With `gpuCode`, the loops launch its kernels,
  /// and the core is runtime/cuda's. With a `weightsFile`, the weights are left out. Code that `isForObject` can
  /// give nothing but that.
  Code(std::vector<Build> builds, const GpuCode *gpuCode, llvm::StringRef weightsFile, bool isForObject);

  Footprint footprint;

  /// Drops the functions that only a C program calls, which saves compiling them.
  void keepOnlyRunnerFunctions();
  llvm::Module &module() { return *code; }
  void optimize();
  std::string llvmText() const;
  /// Either of these can be called once.
  std::string assembly();
  /// Throws UserError.
  void writeObject(const std::string &path);

private:
  void linkKernels(const Build &build);
  void linkCore(const TargetModel &target, bool gpu);

  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> code;
  llvm::AttributeList coreAttributes;
  DeferredWeights deferred;
};

} // namespace gradc::machine
