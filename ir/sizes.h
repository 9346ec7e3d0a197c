// One module may hold each entry point several times over, once for each combination of the sizes of its dims. All work
// on the same state. Those for the largest sizes, which `graph.dim` gives, come first.
#pragma once

#include "ir/dialect/dialect.h"

#include "llvm/ADT/StringExtras.h"

namespace gradc {

/// On each of the others, its size for each dim.
constexpr llvm::StringLiteral dimsAttribute = "graph.dims";
/// On an entry point whose rows are independent: the dim that counts them, and then the axis along which they lie in
/// each input and output, or -1.
constexpr llvm::StringLiteral rowsAttribute = "graph.rows";
/// On one that was tried in vain, the reason.
constexpr llvm::StringLiteral fixedAttribute = "graph.fixed";

inline bool isExtra(EntryOp entry) { return entry->hasAttr(dimsAttribute); }

inline Shape dimsOf(EntryOp entry) {
  if (auto dims = entry->getAttrOfType<mlir::DenseI64ArrayAttr>(dimsAttribute))
    return Shape(dims.asArrayRef());
  auto declared = entry->getParentOfType<mlir::ModuleOp>().getOps<DimOp>();
  return llvm::to_vector(llvm::map_range(declared, [](DimOp dim) -> int64_t { return dim.getSize(); }));
}

/// "forward", or "forward.8" for another size.
inline std::string uniqueName(EntryOp entry) {
  std::string name = entry.getName().str();
  for (int64_t size : isExtra(entry) ? dimsOf(entry) : Shape())
    name += "." + llvm::itostr(size);
  return name;
}

/// The inputs, then the outputs.
inline llvm::SmallVector<mlir::Value> tensorsOf(EntryOp entry) {
  mlir::Block &body = *entry.getBody();
  return llvm::to_vector(llvm::concat<mlir::Value>(body.getArguments(), body.getTerminator()->getOperands()));
}

} // namespace gradc
