// The proof that an entry point treats each row by itself, and in the same way however many there are.
#pragma once

#include "ir/graph/dialect.h"

namespace gradc {

struct RowProof {
  bool holds = false;
  /// If so, the axis of the rows in each input and output, or -1.
  Shape axes;
  /// If not, the op that stands in the way, where there is one.
  mlir::LocationAttr obstacle;
};

/// `few` and `many` are one decomposed entry point of a graph that was built for two numbers of rows, each more than 1.
/// A graph does not record where a size came from, so only their difference shows what grows with the rows, and whether
/// their number is used as a value.
RowProof proveRowsIndependent(EntryOp few, int64_t fewRows, EntryOp many, int64_t manyRows);

} // namespace gradc
