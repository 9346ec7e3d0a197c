#include "passes/pipeline.h"

#include "passes/passes.h"

using namespace mlir;

namespace gradc {

ArrayRef<Stage> graphStages() {
  static constexpr Stage stages[] = {
      {"autodiff", "Replace derivatives with the ops that compute them", differentiate},
      {"winograd", "Take fewer products in 3 by 3 convolutions", useWinograd},
      {"decompose", "Leave only the primitives that kernels are made of", decompose},
      {"simplify", "Fold, share and shrink", simplify},
      {"prepare", "Compute what depends only on weights once, and not in each call", prepareWeights},
      {"invariants", "Rearrange a loop's weights before it, and not at each step", copyInvariants},
      {"tile", "Compute attention a tile of scores at a time", tileAttention},
      {"split", "Cut long sums into parts, for accuracy and for threads", splitSums},
      {"fuse", "Group ops into kernels", fuse},
      {"layout", "Choose the order of each tensor in memory", chooseLayouts},
      {"plan", "Place each tensor in the state or the arena", planMemory},
  };
  return stages;
}

LogicalResult runStages(ModuleOp module, const PassOptions &options, StringRef last) {
  ArrayRef<Stage> stages = graphStages();
  auto upTo = [&](StringRef name) {
    return llvm::find_if(stages, [&](const Stage &stage) { return stage.name == name; }) - stages.begin() + 1;
  };
  auto recorded = module->getAttrOfType<StringAttr>(stageAttribute);
  size_t done = recorded ? upTo(recorded) : 0, wanted = last.empty() ? stages.size() : upTo(last);
  if (done > stages.size() || wanted > stages.size())
    return module.emitError("there is no stage called '") << (done > stages.size() ? recorded : last) << "'";
  if (done > wanted)
    return module.emitError("the graph is already past the stage '") << last << "'";
  for (const Stage &stage : stages.slice(done, wanted - done)) {
    if (failed(stage.run(module, options)))
      return failure();
    module->setAttr(stageAttribute, StringAttr::get(module.getContext(), stage.name));
  }
  return success();
}

} // namespace gradc
