// The options that every command with a GRAPH shares.
#pragma once

#include "codegen/llvm/features.h"
#include "compiler/cli/against.h"
#include "compiler/import/load.h"
#include "ir/graph/error.h"
#include "passes/graph/select_entries.h"
#include "passes/passes.h"
#include "runtime/runner/options.h"

#include <CLI/CLI.hpp>

namespace gradc {

using runner::Strings;
using runner::UsageError;

inline const std::vector<std::pair<std::string, bool>> isGpuTarget = {{"cpu", false}, {"cuda", true}};
inline const std::vector<std::pair<std::string, int>> architectures = {
    {"sm_80", 80}, {"sm_86", 86}, {"sm_87", 87}, {"sm_89", 89}, {"sm_90", 90}, {"sm_100", 100}, {"sm_120", 120}};
inline const std::vector<std::pair<std::string, cuda::Precision>> precisions = {
    {"float32", cuda::Precision::float32}, {"tf32", cuda::Precision::tf32}, {"bf16", cuda::Precision::bf16}};

/// The pair in `choices` that `word` names.
template <typename Choices>
auto choose(const std::string &kind, const std::string &word, const Choices &choices) {
  Strings names;
  for (const auto &choice : choices)
    if (names.emplace_back(choice.first) == word)
      return choice;
  throw UsageError("unknown " + kind + " '" + word + "' (there are " + runner::join(names) + ")" +
                   formats::didYouMean(word, names));
}

/// The graph, and the options of every command that compiles one.
class Source {
public:
  void addOptions(CLI::App &command) {
    command.add_option("GRAPH", path, "a .json graph file, an .onnx file, or a .mlir file from 'gradc inspect'")
        ->required()
        ->type_name("");
    command.add_option("--name", modelName, "another name for the model, and so for its symbols")->type_name("NAME");
    command.add_option("--dim", dims, "another size for a named dim, or several")
        ->type_name("NAME=SIZE,...")
        ->allow_extra_args(false);
    command
        .add_option("--cpu", cpu, "the processor, such as x86-64-v3, or several to pick from (default: this machine's)")
        ->type_name("NAME,...");
    command
        .add_option("--triple", triple,
                    "x86_64-linux-gnu, aarch64-linux-gnu, wasm32, arm-none-eabi or arm-none-eabihf "
                    "(default: this machine's)")
        ->type_name("T");
    command.add_option("--target", device, "cpu (the default), or cuda for an NVIDIA GPU")->type_name("DEVICE");
    command.add_option("--arch", architecture, "the oldest GPU that is to run it (default sm_80)")->type_name("SM");
    command
        .add_option("--precision", precision,
                    "what float32 matrices may be multiplied in: float32 (the default), bf16, or on a GPU tf32")
        ->type_name("P");
    command.add_option("-O", level, "0 turns off simplifying, fusion and layouts (default 1)")
        ->check(CLI::Range(0, 1).description(""))
        ->type_name("LEVEL");
    command.add_flag("--check-nan", checksNan, "fail a call at the first node that makes a NaN or an infinity");
    addTrainingOptions(command);
  }

  CompileOptions options() {
    std::optional<cuda::Gpu> chosenGpu = gpu();
    std::vector<TargetModel> all = targets(chosenGpu.has_value());
    if (all[0].freestanding && chosenGpu)
      throw UsageError("--target cuda needs a Linux --triple");
    if (all[0].freestanding && all.size() > 1)
      throw UsageError("this --triple takes one --cpu");
    CompileOptions options{.target = all[0], .optimize = level > 0, .gpu = chosenGpu};
    options.distributed = !distributed.empty();
    if (!rankLoss.empty())
      options.rankLoss = rankLoss == "sum" ? RankLoss::sum : RankLoss::mean;
    options.checksNan = checksNan;
    options.fallbacks.assign(all.begin() + 1, all.end());
    if (!formats::hasExtension(path, ".mlir"))
      options.rebuild = builder();
    return options;
  }

  /// Changes the options by the words of `--against`.
  Build changeBuild(llvm::StringRef words) {
    bool isWide = false;
    for (llvm::StringRef word : llvm::split(words, ',')) {
      if (word == "O0" || word == "O1")
        level = word == "O1";
      else if (word == "float64")
        isWide = true;
      else if (llvm::is_contained(llvm::make_first_range(precisions), word))
        precision = word;
      else if (llvm::is_contained(llvm::make_first_range(isGpuTarget), word))
        device = word;
      else
        cpu = word;
    }
    if (device == "cpu") {
      architecture.clear();
      precision = precision == "tf32" && !words.contains("tf32") ? "float32" : precision;
    }
    try {
      return {options(), isWide};
    } catch (const UsageError &error) {
      throw UsageError(std::string("--against takes O0, O1, float64, a precision, a target or a processor: ") +
                       error.what());
    }
  }

  void requireGpu(const std::string &option) const {
    if (device != "cuda")
      throw UsageError(option + " needs --target cuda");
  }

  void addDistributed(CLI::App &command) {
    CLI::Option *kind =
        command
            .add_option("--distributed", distributed, "mpi: an executable that trains on several ranks under mpirun")
            ->check(CLI::IsMember({"mpi"}).description(""))
            ->type_name("KIND");
    command.add_option("--rank-loss", rankLoss, "mean or sum: join the ranks' own losses so, whatever the loss is")
        ->check(CLI::IsMember({"mean", "sum"}).description(""))
        ->type_name("HOW")
        ->needs(kind);
  }

  mlir::OwningOpRef<mlir::ModuleOp> load(bool validates = false) {
    mlir::OwningOpRef<mlir::ModuleOp> graph = specialize(builder(), sizes());
    if (!modelName.empty())
      graph->setSymName(modelName);
    if (!validates)
      dropValidation(*graph, {});
    if (checksNan && !stageOf(*graph).empty())
      throw UserError(
          errorMessage(graph->getLoc(), "--check-nan needs the graph itself, or a dump of the stage 'graph'"));
    return graph;
  }

  std::string path;
  /// It is applied to the graph at every size.
  std::function<void(mlir::ModuleOp)> edit;

private:
  void addTrainingOptions(CLI::App &command) {
    auto add = [&](const char *name, auto &value, const char *kind, const char *text) {
      command.add_option(name, value, text)->type_name(kind)->allow_extra_args(false)->group("To train an ONNX file");
    };
    add("--loss", training.loss, "LOSS[:OUTPUT]", "a loss such as cross_entropy or mse_loss, or a scalar of the model");
    add("--optimizer", training.optimizer, "NAME", "an optimizer such as Adam, or its JSON object from a graph file");
    add("--freeze", training.frozen, "PATTERN", "initializers not to train, such as 'encoder.*'");
    add("--unfreeze", training.unfrozen, "PATTERN",
        "initializers to train as they are stored, whatever they came from");
    add("--tied", training.tied, "PATTERN", "initializers that separate layers are meant to share");
    // The file is read once for each size.
    training.report = [this](llvm::ArrayRef<std::string> lines) {
      if (!std::exchange(hasReported, true))
        for (const std::string &line : lines)
          llvm::errs() << path << ": note: " << line << '\n';
    };
  }

  GraphBuilder builder() {
    return [this](const std::map<std::string, int64_t> &sizes) {
      mlir::OwningOpRef<mlir::ModuleOp> graph = loadGraph(context, path, sizes, training);
      if (edit)
        edit(*graph);
      return graph;
    };
  }

  /// The best is the first.
  std::vector<TargetModel> targets(bool hostsGpu) const {
    llvm::SmallVector<llvm::StringRef> names;
    llvm::StringRef(cpu).split(names, ',');
    if (names.size() > 1 && hostsGpu)
      throw UsageError("with --target cuda, --cpu names the host's one processor");
    if (names.size() > 1 && llvm::any_of(names, [](llvm::StringRef name) { return name.trim().empty(); }))
      throw UsageError("--cpu needs names with commas between them, not '" + cpu + "'");
    std::vector<TargetModel> all;
    try {
      if (cpu.empty())
        return {withPrecision(hostsGpu ? TargetModel::baseline(triple) : TargetModel::find(triple, ""))};
      for (llvm::StringRef name : names)
        if (TargetModel target = TargetModel::find(triple, name.trim().str());
            !std::ranges::count(all, target.cpu, &TargetModel::cpu))
          all.push_back(withPrecision(target));
    } catch (const UserError &error) {
      throw UsageError(error.what());
    }
    machine::sortBestFirst(all);
    return all;
  }

  TargetModel withPrecision(TargetModel target) const {
    target.multipliesInBf16 = target.hasBf16 && precision == "bf16";
    return target;
  }

  std::optional<cuda::Gpu> gpu() const {
    bool wanted = choose("target", device, isGpuTarget).second;
    cuda::Gpu chosen{.precision = choose("precision", precision, precisions).second};
    if (chosen.precision == cuda::Precision::tf32)
      requireGpu("--precision " + precision);
    if (!architecture.empty()) {
      requireGpu("--arch");
      chosen.architecture = choose("GPU architecture", architecture, architectures).second;
    }
    return wanted ? std::optional(chosen) : std::nullopt;
  }

  SizeLists sizes() const {
    SizeLists result;
    for (const std::string &dim : dims) {
      auto [name, text] = llvm::StringRef(dim).rsplit('=');
      llvm::SmallVector<llvm::StringRef> words;
      text.split(words, ',');
      std::vector<int64_t> list;
      for (llvm::StringRef word : words)
        if (name.empty() || word.trim().getAsInteger(10, list.emplace_back()) || list.back() < 0)
          throw UsageError("--dim needs a name and a size, as in batch=64 or batch=1,8,64, not '" + dim + "'");
      if (!result.emplace(name, list).second)
        throw UsageError("--dim gives '" + name.str() + "' twice");
    }
    return result;
  }

  Strings dims;
  TrainingOptions training;
  std::string modelName, cpu, triple, device = "cpu", architecture, precision = "float32";
  std::string distributed, rankLoss;
  int level = 1;
  bool checksNan = false, hasReported = false;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

} // namespace gradc
