// From planned kernels to loops.
#pragma once

#include "codegen/common/loops.h"
#include "codegen/target/target_model.h"

namespace gradc::cpu {

/// `planned` has been through every stage of passes/pipeline.h. The state, the arena and each thread's scratch memory
/// must be aligned to 64 bytes. With `probed`, the code is for an executable, which can time its kernels.
Loops emitLoops(mlir::ModuleOp planned, const TargetModel &target, bool probed);

} // namespace gradc::cpu
