// Every transformation of a graph, as MLIR passes in one list.
#pragma once

#include "codegen/target/target_model.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <functional>
#include <map>

namespace gradc {

/// Builds one graph with the given sizes in place of those of its dims. Throws UserError.
using GraphBuilder = std::function<mlir::OwningOpRef<mlir::ModuleOp>(const std::map<std::string, int64_t> &sizes)>;

/// How the losses of MPI's ranks are joined, if the user has chosen that.
enum class RankLoss { derived, mean, sum };

struct PassOptions {
  TargetModel target;
  /// Without it nothing is simplified, fused or laid out afresh, which gives tests a second opinion.
  bool optimize = true;
  /// Builds the same graph at other sizes. Without it, inference takes only the sizes that the graph has.
  GraphBuilder rebuild;
  /// Only inference is kept, with its weights as constants.
  bool inference = false;
  /// The entry point `validate` is kept. Only an executable has a use for it.
  bool validates = false;
  /// The entry points are replaced by the functions that CasADi looks for.
  bool casadi = false;
  /// A call fails at the first node that makes a NaN or an infinity.
  bool checksNan = false;
  /// Adds the entry points that train on several ranks.
  bool distributed = false;
  RankLoss rankLoss = RankLoss::derived;
  /// Each kernel gets a `#kernel.unfused`.
  bool explainsFusion = false;
};

struct GraphPass {
  const char *name;
  void (*run)(mlir::ModuleOp module, const PassOptions &options);
};

/// Some passes, after which users can print the IR.
struct Stage {
  const char *name;
  const char *summary;
  std::vector<GraphPass> passes;
  /// What holds from this stage on, or null.
  mlir::LogicalResult (*invariant)(mlir::ModuleOp module) = nullptr;
};

/// The first is "graph", which a module never records.
llvm::ArrayRef<Stage> graphStages();
/// The last stage that `module` has been through, or nothing if it is as a front end gave it.
llvm::StringRef stageOf(mlir::ModuleOp module);
/// Whether `module` has been through the stage called `name`.
bool isThrough(mlir::ModuleOp module, llvm::StringRef name);
/// Records a stage. With no name, the module will go through them all.
void setStage(mlir::ModuleOp module, llvm::StringRef name);
/// Checks the invariants of all the stages that `module` has been through, and reports a fault as a diagnostic.
mlir::LogicalResult verifyStages(mlir::ModuleOp module);
/// Refuses a later stage for `user`, such as an option. Throws UserError.
void requireFirstStage(mlir::ModuleOp module, llvm::StringRef user);

/// Runs the stages that `module` has not been through, up to the one called `last`, or else to the end. The module
/// records its stage, so that a dump compiles again. If the environment has GRADC_VERIFY, the IR is verified after
/// every pass. Throws UserError.
void runStages(mlir::ModuleOp module, const PassOptions &options, llvm::StringRef last = {});

/// Lets gradc-opt run each pass and each stage by its name.
void registerPasses(std::function<PassOptions()> options);

} // namespace gradc
