#include "ir/graph/dialect.h"

#include "ir/graph/constant_folder.h"

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FoldInterfaces.h"

#include "ir/graph/dialect.cpp.inc"
#include "ir/graph/enums.cpp.inc"
#include "ir/graph/interfaces.cpp.inc"
#define GET_OP_CLASSES
#include "ir/graph/ops.cpp.inc"

using namespace mlir;

namespace gradc {
namespace {

/// MLIR asks this about an op whose own folder has found nothing.
struct FoldConstants : DialectFoldInterface {
  using DialectFoldInterface::DialectFoldInterface;

  LogicalResult fold(Operation *op, ArrayRef<Attribute>, SmallVectorImpl<OpFoldResult> &results) const final {
    Attribute folded = foldExactly(op);
    if (folded)
      results.push_back(folded);
    return success(folded != nullptr);
  }
};

} // namespace

void GraphDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "ir/graph/ops.cpp.inc"
      >();
  addInterfaces<FoldConstants>();
}

Operation *GraphDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type, Location location) {
  return ConstantOp::create(builder, location, type, cast<DenseElementsAttr>(value));
}

Equation Equation::parse(StringRef text) {
  auto [operands, result] = text.split("->");
  auto [lhs, rhs] = operands.split(',');
  return {lhs.str(), rhs.str(), result.str()};
}

} // namespace gradc
