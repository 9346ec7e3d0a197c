// How late each op runs, by which rematerialisation and the choice of roots tell the backward pass from the forward.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc {

/// The most contractions on any way to each op.
using Depths = llvm::DenseMap<mlir::Operation *, int>;
Depths depthsIn(mlir::Block &block);

} // namespace gradc
