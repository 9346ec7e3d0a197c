#include "passes/pipeline.h"

#include "ir/graph/diagnostics.h"
#include "ir/kernel/invariants.h"
#include "passes/passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace gradc {

ArrayRef<Stage> graphStages() {
  static const Stage stages[] = {
      {"graph",
       "The graph as it was read",
       {{"free-rows", freeRows},
        {"freeze-weights", freezeWeights},
        {"drop-validation", dropValidation},
        {"build-casadi-entries", buildCasadiEntries}}},
      {"autodiff",
       "Replace derivatives with the ops that compute them",
       {{"differentiate", differentiate},
        {"check-nan", addNanChecks},
        {"accumulate-validation", accumulateValidation},
        {"add-rank-entries", addRankEntries}},
       verifyDifferentiated},
      {"winograd", "Take fewer products in 3 by 3 convolutions", {{"winograd", useWinograd}}},
      {"decompose", "Leave only the primitives that kernels are made of", {{"decompose", decompose}}, verifyDecomposed},
      {"simplify", "Fold constants, and eliminate common subexpressions", {{"simplify", simplify}}},
      {"prepare", "Hoist what depends only on weights out of each call", {{"hoist-constants", hoistConstants}}},
      {"invariants",
       "Rearrange a loop's weights before it, and not at each step",
       {{"copy-loop-weights", copyLoopWeights}}},
      {"tile",
       "Compute attention a tile of scores at a time (flash attention)",
       {{"flash-attention", useFlashAttention}}},
      {"split", "Cut long sums into parts, for accuracy and for threads (split-K)", {{"split-k", splitK}}},
      {"fuse",
       "Group ops into kernels",
       {{"rematerialize", rematerialize}, {"form-kernels", formKernels}},
       verifyFused},
      {"layout", "Choose the order of each tensor in memory", {{"layout", chooseLayouts}}, verifyLaidOut},
      {"plan", "Place each tensor in the state or the arena", {{"plan", planMemory}}, verifyPlanned},
      {"schedule", "Choose each kernel's tiles, vectors and tasks", {{"schedule", scheduleKernels}}, verifyScheduled},
  };
  return stages;
}

namespace {

constexpr StringLiteral stageAttribute = "graph.stage", deviceAttribute = "graph.target", bf16Attribute = "graph.bf16";

/// Runs a function as a pass. Nothing may be thrown through MLIR, so an exception waits in `thrown`, or else becomes a
/// diagnostic.
class FunctionPass : public PassWrapper<FunctionPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FunctionPass)

  FunctionPass(StringRef name, std::function<LogicalResult(ModuleOp)> function, std::exception_ptr *thrown = nullptr)
      : name(name), function(std::move(function)), thrown(thrown) {}

  StringRef getName() const override { return name; }
  StringRef getArgument() const override { return name; }
  void getDependentDialects(DialectRegistry &registry) const override { registry.insert<KernelDialect>(); }

  void runOnOperation() override {
    try {
      if (succeeded(function(getOperation())))
        return;
    } catch (const std::exception &error) {
      if (thrown)
        *thrown = std::current_exception();
      else
        getOperation().emitError(error.what());
    }
    signalPassFailure();
  }

private:
  StringRef name;
  std::function<LogicalResult(ModuleOp)> function;
  std::exception_ptr *thrown;
};

std::unique_ptr<Pass> createPass(const GraphPass &pass, const PassOptions &options, std::exception_ptr *thrown) {
  auto run = [&pass, options](ModuleOp module) {
    pass.run(module, options);
    return success();
  };
  return std::make_unique<FunctionPass>(pass.name, run, thrown);
}

/// How many stages there are up to the one called `name`.
size_t stagesUpTo(ModuleOp module, StringRef name) {
  const Stage *found = llvm::find_if(graphStages(), [&](const Stage &stage) { return stage.name == name; });
  if (found == graphStages().end())
    throw UserError(errorMessage(module.getLoc(), "there is no stage called '" + name + "'"));
  return found - graphStages().begin() + 1;
}

size_t stagesDone(ModuleOp module) { return stageOf(module).empty() ? 0 : stagesUpTo(module, stageOf(module)); }

/// Each stage after autodiff decides for one kind of device, and may round weights for it.
void keepToDevice(ModuleOp module, const TargetModel &target) {
  StringRef device = target.gpu ? "cuda" : "cpu";
  if (auto chosen = module->getAttrOfType<StringAttr>(deviceAttribute); chosen && chosen != device)
    throw UserError(errorMessage(module.getLoc(), "this stage was dumped for --target " + chosen.getValue() +
                                                      "; for another, use the graph itself"));
  module->setAttr(deviceAttribute, StringAttr::get(module.getContext(), device));
  if (target.multipliesInBf16)
    module->setAttr(bf16Attribute, UnitAttr::get(module.getContext()));
  else if (module->hasAttr(bf16Attribute))
    throw UserError(errorMessage(module.getLoc(), "this stage was dumped for --precision bf16, and a processor that "
                                                  "has it; for another, use the graph itself"));
}

} // namespace

StringRef stageOf(ModuleOp module) {
  auto recorded = module->getAttrOfType<StringAttr>(stageAttribute);
  return recorded ? recorded.getValue() : "";
}

bool isThrough(ModuleOp module, StringRef name) { return stagesDone(module) >= stagesUpTo(module, name); }

void setStage(ModuleOp module, StringRef name) {
  if (name.empty() || name == graphStages().front().name)
    module->removeAttr(stageAttribute);
  else
    module->setAttr(stageAttribute, StringAttr::get(module.getContext(), name));
}

LogicalResult verifyStages(ModuleOp module) {
  return success(llvm::all_of(graphStages().take_front(stagesDone(module)), [&](const Stage &stage) {
    return !stage.invariant || succeeded(stage.invariant(module));
  }));
}

void requireFirstStage(ModuleOp module, StringRef user) {
  if (!stageOf(module).empty())
    throw UserError(errorMessage(module.getLoc(), user + " needs the graph itself, not a later stage"));
}

void runStages(ModuleOp module, const PassOptions &options, StringRef last) {
  size_t done = stagesDone(module), wanted = last.empty() ? graphStages().size() : stagesUpTo(module, last);
  if (wanted == 1)
    done = std::min(done, wanted);
  if (done > wanted)
    throw UserError(errorMessage(module.getLoc(), "the graph is already past the stage '" + last + "'"));
  if (wanted > stagesUpTo(module, "autodiff"))
    keepToDevice(module, options.target);

  bool verifies = std::getenv("GRADC_VERIFY") != nullptr;
  std::exception_ptr thrown;
  PassManager manager(module.getContext());
  manager.enableVerifier(verifies);
  for (const Stage &stage : graphStages().slice(done, wanted - done)) {
    for (const GraphPass &pass : stage.passes)
      manager.addPass(createPass(pass, options, &thrown));
    manager.addPass(std::make_unique<FunctionPass>("end-stage", [&](ModuleOp graph) {
      setStage(graph, stage.name);
      return verifies ? verifyStages(graph) : success();
    }));
  }
  Diagnostics diagnostics(module.getContext());
  if (succeeded(manager.run(module)))
    return;
  if (thrown)
    std::rethrow_exception(thrown);
  throw std::logic_error("a pass has left malformed IR: " + diagnostics.firstError());
}

void registerPasses(std::function<PassOptions()> options) {
  auto add = [&](StringRef name, StringRef summary, const std::function<void(OpPassManager &)> &fill) {
    PassPipelineRegistration<>(name, summary, fill);
  };
  for (const Stage &stage : graphStages()) {
    add(stage.name, stage.summary, [&stage, options](OpPassManager &manager) {
      for (const GraphPass &pass : stage.passes)
        manager.addPass(createPass(pass, options(), nullptr));
    });
    for (const GraphPass &pass : stage.passes)
      if (pass.name != StringRef(stage.name))
        add(pass.name, stage.summary,
            [&pass, options](OpPassManager &manager) { manager.addPass(createPass(pass, options(), nullptr)); });
  }
  add("verify-stages", "Check the invariants of the stages that the module records",
      [](OpPassManager &manager) { manager.addPass(std::make_unique<FunctionPass>("verify-stages", verifyStages)); });
}

} // namespace gradc
