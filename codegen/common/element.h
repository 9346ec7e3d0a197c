// The arithmetic of single elements and vectors of them, for every target.
//
// A value is a scalar or a 1-D vector of its dtype's register type. Halves are held as float32, rounded after each op.
// The bits of a result depend only on the operands and the target, never on the vector's length.
#pragma once

#include "codegen/target/target_model.h"
#include "ir/graph/dialect.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace gradc {

class ElementEmitter {
public:
  ElementEmitter(mlir::ImplicitLocOpBuilder &builder, const TargetModel &target) : builder(builder), target(target) {}

  /// Signless; i1 for bool and f32 for the halves.
  mlir::Type registerType(DType dtype) const;
  /// Signless; i8 for bool and i16 for the halves.
  mlir::Type memoryType(DType dtype) const;
  mlir::Value fromMemory(mlir::Value loaded, DType dtype);
  mlir::Value toMemory(mlir::Value value, DType dtype);

  /// A scalar. `element` has a graph tensor's element type.
  mlir::Value constant(mlir::TypedAttr element);
  /// Any op with the Pointwise trait. The operands are all scalars, or all vectors of one length.
  mlir::Value pointwise(mlir::Operation *op, mlir::ValueRange operands);
  /// One step of a reduction, scan or scatter.
  mlir::Value combine(Combiner combiner, DType dtype, mlir::Value accumulated, mlir::Value next);
  /// `a * b + c`, in one rounding if the target can.
  mlir::Value multiplyAdd(DType dtype, mlir::Value a, mlir::Value b, mlir::Value c);

private:
  mlir::ImplicitLocOpBuilder &builder;
  const TargetModel &target;
};

} // namespace gradc
