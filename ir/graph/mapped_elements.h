// Large weights stay in the files that they come from, as MLIR's resources, until they are streamed into the output.
#pragma once

#include "ir/graph/dialect.h"
#include "runtime/formats/file.h"

namespace gradc {

/// A hash of the contents of a mapped file, or of a part of one, as 32 digits.
std::string hashOfMapped(llvm::StringRef mapped);

/// Null unless `bytes` are mapped, and are worth leaving so. Equal contents give the same attribute.
mlir::DenseResourceElementsAttr mappedElements(mlir::RankedTensorType type, const formats::Bytes &bytes);

/// The elements of a `graph.constant` or a `graph.mapped`, or null.
mlir::ElementsAttr knownElements(Tensor value);
/// One element if it is a splat.
llvm::ArrayRef<char> rawBytesOf(mlir::ElementsAttr elements);
/// The same elements, read into memory if they were mapped.
mlir::DenseElementsAttr inMemory(mlir::ElementsAttr elements);
/// Reads the first value of every state into memory.
void loadMappedState(mlir::ModuleOp graph);

} // namespace gradc
