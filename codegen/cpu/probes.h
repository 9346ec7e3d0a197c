// What lets an executable time its kernels: runtime/runner/profile/recording.h is the other side. Libraries have none.
#pragma once

#include "codegen/common/sequencer.h"

namespace gradc::cpu {

class Probes {
public:
  explicit Probes(Emission &emission);
  /// Unless a profile is being taken, this costs one branch that is not taken. A loop that `nests` tells of its
  /// own kernels too.
  void announce(mlir::Operation *kernel, llvm::StringRef function, bool nests);

private:
  LoopBuilder &b;
  mlir::LLVM::LLVMFuncOp maybeProbe;
  int announced = 0;
};

} // namespace gradc::cpu
