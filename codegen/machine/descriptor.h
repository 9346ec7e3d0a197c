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

template <typename Op>
mlir::RankedTensorType typeOf(Op declaration) {
  return llvm::cast<mlir::RankedTensorType>(declaration.getTypeAttr().getValue());
}

/// Whether the state's first value goes into the weights file, if there is one.
bool isExternal(StateOp state);
/// The bytes of `abi::State::initial`. Those of bools are made in `room`.
llvm::ArrayRef<char> firstBytes(StateOp state, llvm::SmallVectorImpl<char> &room);

struct NamedTensor {
  llvm::StringRef name;
  mlir::RankedTensorType type;
  int64_t rowAxis = -1;
};

/// An entry point as its callers see it.
struct Signature {
  llvm::StringRef name;
  llvm::SmallVector<NamedTensor> inputs, outputs;
  /// As in `abi::Entry`.
  int64_t index;
  Shape dims;
  int64_t rowDim = -1;
  EntryOp op;

  auto tensors() const { return llvm::concat<const NamedTensor>(inputs, outputs); }
};

/// In the order of `abi::Program::entries`.
std::vector<Signature> signaturesOf(mlir::ModuleOp graph);
/// In the order of `abi::Program::specializations`.
std::vector<Signature> specializationsOf(mlir::ModuleOp graph);
/// Those that the dim with this number is compiled for, rising.
Shape sizesOf(mlir::ModuleOp graph, size_t dim);
llvm::StringRef nameOf(mlir::ModuleOp graph);

/// The model as it is compiled for one processor.
struct Build {
  mlir::ModuleOp planned;
  const Loops *loops;
  Target target;
  /// What the names of its entry points' functions end in.
  std::string suffix;
};

/// The most memory that a model on a CPU takes, with weights of its own and without.
struct Footprint {
  int64_t bytes = 0, sharedBytes = 0;
};

/// Defines `programSymbol` in `code`, which holds the functions of `builds`. The best is the first. `device` is the
/// name of a GPU, or empty; so is `weightsFile`, if the weights are embedded.
Footprint describe(llvm::Module &code, llvm::ArrayRef<Build> builds, llvm::StringRef device,
                   llvm::StringRef weightsFile);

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
