#include "ir/ops/support/modules.h"

#include "ir/graph/primitives.h"
#include "ir/ops/inits.h"

#include "llvm/Support/Format.h"

namespace gradc {

Tensor ownParameter(llvm::StringRef member, Tensor start) {
  return Graph::current().parameter(Graph::current().qualified(member), start);
}

Tensor ownBuffer(llvm::StringRef member, Tensor start) {
  return Graph::current().buffer(Graph::current().qualified(member), start);
}

Tensor scaledParameter(llvm::StringRef member, Dims shape, int64_t fan, DType dtype) {
  double bound = fan > 0 ? 1 / std::sqrt(fan) : 0;
  return ownParameter(member, nn::init::uniform_(prim::full(shape, 0, dtype), -bound, bound));
}

void requireFeatures(Tensor input, int64_t dim, int64_t size, const char *name) {
  if (dim < input.rank() && dim >= -input.rank() && input.size(dim) == size)
    return;
  std::string described = Graph::current().describe(input);
  fail("input {0}, but {1} is {2}", described.starts_with("'") ? described : "is " + input.str(), name, size);
}

void requireFraction(double value, const char *name) {
  if (value < 0 || value > 1 || std::isnan(value))
    fail("{0} must be from 0 to 1, but is {1}", name, spelt(value));
}

std::string spelt(double value) { return llvm::formatv("{0}", llvm::format("%g", value)); }

} // namespace gradc
