// What lets an executable time its kernels: runtime/shell/profile/recording.h is the other side. Libraries have none.
#pragma once

#include "codegen/sequencer.h"

namespace gradc::cpu {

/// On a module whose executable will never be profiled. Probes take about a tenth of a compile.
constexpr llvm::StringLiteral unprobedAttribute = "graph.unprobed";

class Probes {
public:
  explicit Probes(Emission &emission);
  /// Unless a profile is being taken, this costs one branch that is not taken.
  void announce(mlir::Operation *kernel);

private:
  LoopBuilder &b;
  mlir::LLVM::LLVMFuncOp maybeProbe;
  int announced = 0;
};

} // namespace gradc::cpu
