// The whole way from a graph to a file.
#pragma once

#include "codegen/cuda/emit.h"
#include "compiler/output/interface_files.h"
#include "compiler/sizes.h"

namespace gradc {

/// A `plugin` is a shared library with the functions of runtime/abi.h under their own names, and with no header.
/// `casadi` is one with the functions of CasADi's `external`. For WebAssembly, `shared` is a module.
enum class Emit { exe, plugin, casadi, shared, archive, object, llvm, assembly, ptx };

inline bool hasHeader(Emit emit) { return emit == Emit::shared || emit == Emit::archive || emit == Emit::object; }

struct CompileOptions {
  Target target = Target::find("", "");
  bool optimize = true;
  /// With this, the kernels are for a GPU, and `target` is only its host.
  std::optional<cuda::Gpu> gpu;
  /// An executable that trains on several ranks under MPI.
  bool distributed = false;
  /// `compile` sets this for an executable, which can time its kernels.
  bool probed = false;
  /// Processors for those machines that cannot run `target`, the best first.
  std::vector<Target> fallbacks;
  /// The weights go into a file beside the output, and not into it.
  bool externalWeights = false;
  /// Only `forward` is kept, with its weights as constants.
  bool inference = false;
  /// Wrappers that go beside the header.
  std::vector<Language> bindings;
  /// Builds the same graph at other sizes. Without it, `forward` takes only the sizes that the graph has.
  GraphBuilder rebuild;
  /// The files that the command uses already, which no output may replace.
  formats::FileGuard guard;
};

/// Writes `path`, and for a library or an object also the model's header beside it. The graph is changed on the way.
/// Throws UserError, or formats::UsageError for a file that `options.guard` knows.
void compile(mlir::ModuleOp graph, Emit emit, const std::string &path, CompileOptions options = {});

/// Takes `graph` through the stages before code generation, up to the one called `last`. Throws UserError.
void runGraphStages(mlir::ModuleOp graph, const CompileOptions &options, llvm::StringRef last = {});

/// The name and summary of each stage, in order.
std::vector<std::pair<std::string, std::string>> stages();
/// Whether `stage` exists only with `CompileOptions::gpu`.
bool isGpuStage(llvm::StringRef stage);

/// The text of `graph` after the stage called `last`. Up to the loops, it can be compiled again.
std::string inspect(mlir::ModuleOp graph, llvm::StringRef last, const CompileOptions &options = {});

} // namespace gradc
