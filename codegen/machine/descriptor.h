// The `abi::Program` that tells the runtime core about a model.
#pragma once

#include "codegen/cuda/emit.h"
#include "ir/dialect/dialect.h"
#include "runtime/abi.h"

#include "llvm/IR/Module.h"

namespace gradc::machine {

constexpr const char *programSymbol = "gradc_program";
constexpr const char *gpuCodeSymbol = "gradc_cuda_code";
/// The entry that becomes `abi::Program::initialize`.
constexpr const char *initializeEntry = "initialize";
/// Callers do not see these.
inline bool isInternal(EntryOp entry) { return entry.getName() == initializeEntry || entry.getName() == prepareEntry; }
inline auto visibleStates(mlir::ModuleOp graph) {
  return llvm::filter_to_vector(graph.getOps<StateOp>(),
                                [](StateOp state) { return state.getRole() != Role::derived; });
}

struct NamedTensor {
  llvm::StringRef name;
  mlir::RankedTensorType type;
};

/// An entry point as its callers see it.
struct Signature {
  llvm::StringRef name;
  llvm::SmallVector<NamedTensor> inputs, outputs;
};

/// In the order of `abi::Program::entries`.
std::vector<Signature> signaturesOf(mlir::ModuleOp graph);
llvm::StringRef nameOf(mlir::ModuleOp graph);

/// Defines `programSymbol` in `code`, which holds the functions of `loops`.
void describe(llvm::Module &code, mlir::ModuleOp planned, const Loops &loops, const Target &target);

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
