// What modules, inits and optimizers share: state that is named after its node, and checks of their options.
#pragma once

#include "ir/builder/graph.h"
#include "ir/ops/support/types.h"

namespace gradc {

/// Declares the parameter `member` of the module that is being built.
Tensor ownParameter(llvm::StringRef member, Tensor start);
Tensor ownBuffer(llvm::StringRef member, Tensor start);
/// A parameter that starts uniform within `1 / sqrt(fan)` of zero, as most of PyTorch's do.
Tensor scaledParameter(llvm::StringRef member, Dims shape, int64_t fan, DType dtype);

/// Builds `body` as the module `member` of the one that is being built.
template <typename Body>
auto submodule(llvm::StringRef member, llvm::StringRef op, Body body) {
  return Graph::current().within(Graph::current().qualified(member), op, body);
}

/// Fails unless `input` has `size` elements along `dim`, as the keyword `name` says.
void requireFeatures(Tensor input, int64_t dim, int64_t size, const char *name);
/// Fails unless `value` is from 0 to 1.
void requireFraction(double value, const char *name);
/// A number as a user would write it.
std::string spelt(double value);

} // namespace gradc
