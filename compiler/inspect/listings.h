// The text of an entry point at each stage, cut so that a page can lead from a node or a kernel to its lines.
#pragma once

#include "compiler/inspect/drawing.h"

namespace gradc {

/// A stage before code generation.
class GraphListing {
public:
  GraphListing(llvm::StringRef stage, EntryOp entry);
  /// Its text, the box of each line, and the first and last line of each kernel.
  llvm::json::Object toJson(const Drawing &drawing) const;

private:
  std::string stage, text;
  /// Lines count from 0.
  std::vector<std::pair<size_t, mlir::Location>> opLines;
  std::vector<std::vector<size_t>> kernelLines;
};

/// The kernels' functions in the `text` of a later stage, by name. It is empty if that stage has none.
llvm::json::Object functionsIn(llvm::StringRef stage, llvm::StringRef text);

} // namespace gradc
