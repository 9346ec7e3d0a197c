#include "ir/graph/origin.h"

#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;

namespace gradc {

Origin originOf(Location location) {
  Origin origin;
  if (auto node = location->findInstanceOf<NameLoc>()) {
    origin.node = node.getName();
    if (auto op = dyn_cast<NameLoc>(node.getChildLoc()))
      origin.op = op.getName();
  }
  if (auto marked = dyn_cast<FusedLocWith<StringAttr>>(location))
    origin.phase = marked.getMetadata() == nameOf(Phase::update) ? Phase::update : Phase::backward;
  return origin;
}

Location inPhase(Phase phase, Location location) {
  MLIRContext *context = location.getContext();
  // This keeps one mark where `location` has the same already.
  return FusedLoc::get({location}, StringAttr::get(context, nameOf(phase)), context);
}

} // namespace gradc
