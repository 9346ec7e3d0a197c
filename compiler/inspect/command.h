// `gradc inspect`.
#pragma once

#include "compiler/compile.h"

namespace gradc {

struct Inspection {
  std::optional<std::string> entry, stage, dumpFolder, page;
  bool dot = false, json = false, profile = false, noWeights = false;

  /// Writes the files that are asked for, and returns the text for standard output. `source` is the graph's
  /// file. Throws UserError.
  std::string run(mlir::ModuleOp graph, const CompileOptions &options, const std::string &source) const;
};

} // namespace gradc
