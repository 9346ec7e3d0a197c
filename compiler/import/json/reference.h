// What a graph file may hold, for people and for editors.
#pragma once

#include "llvm/Support/raw_ostream.h"

namespace gradc {

/// Every op, layer, init, optimizer and schedule with its signature: for a terminal, or as docs/ops.md.
void printOps(llvm::raw_ostream &out, bool markdown);

/// The JSON Schema of graph files.
void printSchema(llvm::raw_ostream &out);

} // namespace gradc
