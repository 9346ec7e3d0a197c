// What a kernel does, in the user's terms. Profiles, summaries and the page all tell it from here.
#pragma once

#include "ir/graph/origin.h"
#include "ir/kernel/dialect.h"

#include "llvm/Support/JSON.h"

namespace gradc {

/// JSON holds only UTF-8, and a name from a dump or from C++ may be any bytes.
inline std::string validUtf8(llvm::StringRef name) {
  return llvm::json::isUTF8(name) ? name.str() : llvm::json::fixUTF8(name);
}
inline llvm::json::Array jsonOf(llvm::ArrayRef<llvm::StringRef> names) {
  return llvm::json::Array(llvm::map_range(names, validUtf8));
}

struct KernelFacts {
  explicit KernelFacts(mlir::Operation *kernel);

  /// All but the constants, and the views that cost nothing.
  std::vector<mlir::Operation *> workingOps() const;
  /// As in "fc1, hidden; backward loss; update fc1.weight".
  std::string label() const;
  llvm::json::Object toJson() const;

  mlir::Operation *kernel;
  /// As in "contract 8x128 over 32", or "10 * map 64" in a loop.
  std::string work;
  /// The generated function that runs it, for whoever knows that.
  std::string function;
  /// How often a call runs it, which is more than once within a loop.
  int64_t runs = 1;
  /// For one run. A multiply-add is two operations, and any other float arithmetic one. Each tensor that is read or
  /// written counts once.
  double flops = 0, bytes = 0;
  bool inFloat64 = false;
  /// For each phase, the nodes that it computes for. An update goes by the parameters that it writes.
  llvm::SetVector<llvm::StringRef> names[std::size(phaseNames)];
};

} // namespace gradc
