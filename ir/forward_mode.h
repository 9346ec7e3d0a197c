// Forward-mode derivatives are built as the gradient of a gradient, for that one's seed.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace gradc {

/// On the outer `graph.grad` of a `jvp`, whose seed is the tangent.
constexpr llvm::StringLiteral forwardModeAttribute = "graph.forward_mode";

} // namespace gradc
