#include "passes/instrument/widen.h"

#include "ir/graph/dialect.h"
#include "ir/graph/error.h"
#include "ir/graph/mapped_elements.h"
#include "passes/pipeline.h"

#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;

namespace gradc {

void widenFloats(ModuleOp graph) {
  if (!stageOf(graph).empty())
    throw UserError(errorMessage(graph.getLoc(), "only a dump of the stage 'graph' can be computed in float64"));
  loadMappedState(graph);
  FloatType wide = Float64Type::get(graph.getContext());
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FloatType) { return wide; });
  replacer.addReplacement([&](FloatAttr number) { return FloatAttr::get(wide, number.getValueAsDouble()); });
  replacer.addReplacement([&](DenseFPElementsAttr values) {
    return values.mapValues(wide,
                            [](const APFloat &value) { return APFloat(value.convertToDouble()).bitcastToAPInt(); });
  });
  replacer.recursivelyReplaceElementsIn(graph, /*replaceAttrs=*/true, /*replaceLocs=*/false, /*replaceTypes=*/true);
}

} // namespace gradc
