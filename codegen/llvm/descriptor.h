// The `abi::Program` that tells the runtime core about a model.
#pragma once

#include "codegen/cuda/emit.h"
#include "ir/analysis/signature.h"
#include "runtime/abi/abi.h"

#include "llvm/IR/Module.h"

namespace gradc::machine {

constexpr const char *programSymbol = "gradc_program";
constexpr const char *gpuCodeSymbol = "gradc_cuda_code";
/// Whether the state's first value goes into the weights file, if there is one.
bool isExternal(StateOp state);
/// The bytes of `abi::State::initial`. Those of bools are made in `room`.
llvm::ArrayRef<char> firstBytes(StateOp state, llvm::SmallVectorImpl<char> &room);

/// The model as it is compiled for one processor.
struct Build {
  mlir::ModuleOp planned;
  const Loops *loops;
  TargetModel target;
  /// What the names of its entry points' functions end in.
  std::string suffix;
};

/// The most memory that a model on a CPU takes, with weights of its own and without.
struct Footprint {
  int64_t bytes = 0, sharedBytes = 0;
};

/// Weights in mapped files. LLVM would copy them several times, so each has a section of zeros that is filled in once
/// the object is written.
using DeferredWeights = std::vector<llvm::StringRef>;
inline std::string deferredSection(size_t number) { return ".rodata.weights." + std::to_string(number); }

/// Defines `programSymbol` in `code`, which holds the functions of `builds`. The best is the first. `device` is the
/// name of a GPU, or empty; so is `weightsFile`, if the weights are embedded. Without `deferred`, `code` holds
/// all of those itself.
Footprint describe(llvm::Module &code, llvm::ArrayRef<Build> builds, llvm::StringRef device,
                   llvm::StringRef weightsFile, DeferredWeights *deferred);

/// What becomes `abi::cuda::Code`.
struct GpuCode {
  cuda::Gpu gpu;
  std::string ptx;
  std::vector<cuda::Kernel> kernels;
  std::string tables;
};
/// Defines `gpuCodeSymbol`.
void describe(llvm::Module &code, const GpuCode &gpuCode);

} // namespace gradc::machine
