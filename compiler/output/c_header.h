// A model's C header, which is also its manual.
#pragma once

#include "codegen/machine/descriptor.h"
#include "compiler/output/interface.h"

namespace gradc {

struct HeaderFacts {
  bool gpu;
  machine::Footprint footprint;
  /// The processors, as a list in words.
  std::string targets;
  /// Empty if the weights are embedded.
  std::string weightsFile;
};

/// Where the header goes for the library at `library`. Refuses to replace a file that gradc did not write.
std::string headerPath(mlir::ModuleOp graph, llvm::StringRef library);
std::string headerText(const Interface &model, const HeaderFacts &facts);

} // namespace gradc
