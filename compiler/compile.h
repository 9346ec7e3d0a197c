// The whole way from a graph to a file.
#pragma once

#include "codegen/cuda/emit.h"
#include "compiler/bindings/interface_files.h"
#include "compiler/driver/sizes.h"

namespace gradc {

/// A `plugin` is a shared library with the functions of runtime/abi/abi.h under their own names, and with no header.
/// `casadi` is one with the functions of CasADi's `external`. For WebAssembly, `shared` is a module.
enum class Emit { exe, plugin, casadi, shared, archive, object, llvm, assembly, ptx };

inline bool hasHeader(Emit emit) { return emit == Emit::shared || emit == Emit::archive || emit == Emit::object; }

struct CompileOptions {
  TargetModel target = TargetModel::find("", "");
  bool optimize = true;
  /// With this, the kernels are for a GPU, and `target` is only its host.
  std::optional<cuda::Gpu> gpu;
  /// An executable that trains on several ranks under MPI.
  bool distributed = false;
  RankLoss rankLoss = RankLoss::derived;
  /// A call fails at the first node that makes a NaN or an infinity.
  bool checksNan = false;
  /// An executable can time its kernels. That takes about a tenth of a compile.
  bool probed = true;
  /// Processors for those machines that cannot run `target`, the best first.
  std::vector<TargetModel> fallbacks;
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

/// For the stages before code generation, and the best of the processors.
PassOptions passOptionsOf(const CompileOptions &options);
/// Takes `graph` through the remaining stages, and generates its loops. For the CPU, all is in `host`.
cuda::Device lowerToLoops(mlir::ModuleOp graph, const CompileOptions &options, bool probed = false);

/// The name and summary of each stage, in order.
std::vector<std::pair<std::string, std::string>> stages();
/// Whether `stage` exists only with `CompileOptions::gpu`.
bool isGpuStage(llvm::StringRef stage);

/// The text of `graph` after the stage called `last`. Up to the loops, it can be compiled again.
std::string inspect(mlir::ModuleOp graph, llvm::StringRef last, const CompileOptions &options = {});

} // namespace gradc
