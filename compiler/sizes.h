// A graph at several sizes of its dims, and at any number of rows.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <functional>
#include <map>

namespace gradc {

/// Builds one graph with the given sizes in place of those of its dims. Throws UserError.
using GraphBuilder = std::function<mlir::OwningOpRef<mlir::ModuleOp>(const std::map<std::string, int64_t> &sizes)>;
using SizeLists = std::map<std::string, std::vector<int64_t>>;

constexpr size_t mostSpecializations = 64;

/// One module, as ir/sizes.h describes it, for every combination of `sizes`. Throws UserError.
mlir::OwningOpRef<mlir::ModuleOp> specialize(const GraphBuilder &build, const SizeLists &sizes);

/// Lets `forward` take any number of rows along the first dim for which that can be proved right. `graph` has been
/// through no stage. Without `build` there is no proof.
void freeRows(mlir::ModuleOp graph, const GraphBuilder &build);

} // namespace gradc
