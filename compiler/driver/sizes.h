// A graph at several sizes of its dims.
#pragma once

#include "passes/pipeline.h"

namespace gradc {

using SizeLists = std::map<std::string, std::vector<int64_t>>;

constexpr size_t mostSpecializations = 64;

/// One module, as `graph.entry` describes it, for every combination of `sizes`. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> specialize(const GraphBuilder &build, const SizeLists &sizes);

} // namespace gradc
