// A function for each distinct kernel and parallel loop.
#pragma once

#include "codegen/common/sequencer.h"

namespace gradc::cpu {

/// An abi::Kernel, and what to call it with.
struct Callee {
  mlir::LLVM::LLVMFuncOp function;
  std::vector<Buffer> buffers;
  int64_t tasks, scratchBytes;
  /// It is a parallel loop that can share out its own kernels, and takes a pool before its buffers.
  bool nests = false;
};

class Callees {
public:
  explicit Callees(Emission &emission) : emission(emission) {}

  Callee of(KernelOp kernel);
  Callee of(LoopOp parallel);

  Emission &emission;

private:
  /// By a nest's fingerprint and its schedule. Most kernels of a deep model repeat, and need not be emitted to see it.
  std::map<std::pair<std::vector<int64_t>, const void *>, Callee> known;
};

/// Does all of its tasks on this thread.
void callAlone(LoopBuilder &b, const Callee &callee, mlir::Value list, mlir::Value scratch);

} // namespace gradc::cpu
