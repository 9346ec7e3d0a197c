// What lets an executable time its kernels: runtime/runner/profile/recording.h is the other side. Libraries have none.
#pragma once

#include "codegen/common/sequencer.h"

namespace gradc::cpu {

class Probes {
public:
  explicit Probes(Emission &emission);
  /// A kernel's facts, which end in a NUL. A loop that `nests` tells of its own kernels too.
  static std::string factsOf(mlir::Operation *kernel, llvm::StringRef function, bool nests);
  /// Unless a profile is being taken, this costs one branch that is not taken.
  void announce(llvm::StringRef facts);

  /// It takes the facts.
  mlir::LLVM::LLVMFuncOp maybeProbe;

private:
  Emission &emission;
  LoopBuilder &b;
};

} // namespace gradc::cpu
