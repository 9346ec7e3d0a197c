// The `gradc` command.
#include "codegen/cpu/probes.h"
#include "codegen/machine/features.h"
#include "compiler/against.h"
#include "compiler/cache.h"
#include "compiler/inspect/command.h"
#include "compiler/json/dependencies.h"
#include "compiler/json/reference.h"
#include "compiler/json/weights.h"
#include "compiler/load.h"
#include "compiler/output/files.h"
#include "compiler/output/interface.h"
#include "compiler/training.h"
#include "ir/error.h"
#include "passes/debug/non_finite.h"
#include "passes/debug/values.h"
#include "passes/debug/widen.h"
#include "runtime/shell/options.h"
#include "version.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/thread.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <unistd.h>

namespace gradc {
namespace {

using shell::Strings;
using shell::UsageError;

enum ExitStatus { done, badInput, wrongCall };

const std::vector<std::pair<std::string, Emit>> emitKinds = {
    {"exe", Emit::exe},   {"shared", Emit::shared}, {"static", Emit::archive}, {"object", Emit::object},
    {"llvm", Emit::llvm}, {"asm", Emit::assembly},  {"ptx", Emit::ptx},        {"casadi", Emit::casadi}};
const std::vector<std::pair<std::string, Language>> languages = {
    {"cpp", Language::cpp}, {"fortran", Language::fortran}, {"js", Language::javaScript}};
const std::vector<std::pair<std::string, bool>> isGpuTarget = {{"cpu", false}, {"cuda", true}};
const std::vector<std::pair<std::string, int>> architectures = {
    {"sm_80", 80}, {"sm_86", 86}, {"sm_87", 87}, {"sm_89", 89}, {"sm_90", 90}, {"sm_100", 100}, {"sm_120", 120}};
const std::vector<std::pair<std::string, cuda::Precision>> precisions = {
    {"float32", cuda::Precision::float32}, {"tf32", cuda::Precision::tf32}, {"bf16", cuda::Precision::bf16}};

/// The pair in `choices` that `word` names.
template <typename Choices>
auto choose(const std::string &kind, const std::string &word, const Choices &choices) {
  Strings names;
  for (const auto &choice : choices)
    if (names.emplace_back(choice.first) == word)
      return choice;
  throw UsageError("unknown " + kind + " '" + word + "' (there are " + shell::join(names) + ")" +
                   shell::suggestion(word, names));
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
    std::vector<Target> all = targets(chosenGpu.has_value());
    if (all[0].freestanding && chosenGpu)
      throw UsageError("--target cuda needs a Linux --triple");
    if (all[0].freestanding && all.size() > 1)
      throw UsageError("this --triple takes one --cpu");
    CompileOptions options{.target = all[0], .optimize = level > 0, .gpu = chosenGpu};
    options.distributed = !distributed.empty();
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
    command.add_option("--distributed", distributed, "mpi: an executable that trains on several ranks under mpirun")
        ->check(CLI::IsMember({"mpi"}).description(""))
        ->type_name("KIND");
  }

  mlir::OwningOpRef<mlir::ModuleOp> load(bool validates = false) {
    mlir::OwningOpRef<mlir::ModuleOp> graph = specialize(builder(), sizes());
    if (!modelName.empty())
      graph->setSymName(modelName);
    if (!validates)
      dropValidation(*graph);
    if (checksNan)
      askForNanChecks(*graph);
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
    add("--tied", training.tied, "PATTERN", "initializers that separate layers are meant to share");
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
  std::vector<Target> targets(bool hostsGpu) const {
    llvm::SmallVector<llvm::StringRef> names;
    llvm::StringRef(cpu).split(names, ',');
    if (names.size() > 1 && hostsGpu)
      throw UsageError("with --target cuda, --cpu names the host's one processor");
    if (names.size() > 1 && llvm::any_of(names, [](llvm::StringRef name) { return name.trim().empty(); }))
      throw UsageError("--cpu needs names with commas between them, not '" + cpu + "'");
    std::vector<Target> all;
    try {
      if (cpu.empty())
        return {withPrecision(hostsGpu ? Target::baseline(triple) : Target::find(triple, ""))};
      for (llvm::StringRef name : names)
        if (Target target = Target::find(triple, name.trim().str()); !std::ranges::count(all, target.cpu, &Target::cpu))
          all.push_back(withPrecision(target));
    } catch (const UserError &error) {
      throw UsageError(error.what());
    }
    machine::sortBestFirst(all);
    return all;
  }

  Target withPrecision(Target target) const {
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
  std::string distributed;
  int level = 1;
  bool checksNan = false;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

std::vector<char *> argumentVector(Strings &arguments) {
  std::vector<char *> pointers;
  for (std::string &argument : arguments)
    pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Compiles what `command` needs, and becomes the executable.
void startModel(Source &source, const shell::Command &command, const Strings &rest, const Strings &printed) {
  Strings arguments{"gradc", command.name};
  llvm::append_range(arguments, rest);
  std::vector<char *> argv = argumentVector(arguments);
  shell::Options parsed = shell::parseOptions(command, static_cast<int>(arguments.size()) - 1, argv.data() + 1);

  CompileOptions options = source.options();
  if (!printed.empty())
    source.edit = [&, entry = parsed.entry](mlir::ModuleOp graph) { exposeValues(graph, entry, printed); };
  mlir::OwningOpRef<mlir::ModuleOp> graph = source.load(/*validates=*/!parsed.validation.empty());
  if (parsed.against)
    return compareBuilds(*graph, {options}, source.changeBuild(*parsed.against), parsed);
  if (parsed.gradients) {
    parsed.entry = "gradients";
    widenFloats(*graph);
  }
  // Each golden file names its own entry point.
  bool replays = command.name == llvm::StringRef("check") && !parsed.entry && !parsed.record;
  if (llvm::StringRef name = command.name; name == "train")
    keepForTraining(*graph, options.distributed);
  else if (name != "info" && !replays)
    keepOnlyEntry(*graph, parsed.entry);
  if (!parsed.profile && !parsed.trace)
    (*graph)->setAttr(cpu::unprobedAttribute, mlir::UnitAttr::get(graph->getContext()));
  std::string executable = compileCached(*graph, Emit::exe, options, source.path);
  execv(executable.c_str(), argv.data());
  throw UserError(executable + ": error: cannot start it: " + std::strerror(errno));
}

class CompileCommand {
public:
  explicit CompileCommand(Source &source) : source(source) {}

  void addTo(CLI::App &app) {
    CLI::App &command = *app.add_subcommand("compile", "Writes an executable, a library or an object file.");
    source.addOptions(command);
    source.addDistributed(command);
    command.add_option("-o,--output", output, "the file to write")->required()->type_name("OUT");
    command
        .add_option("--emit", emit,
                    "exe (the default), casadi, llvm, asm, ptx; or, with a C header, shared, static, object")
        ->type_name("KIND");
    command.add_option("--bindings", bindings, "wrappers to write beside the header: cpp, fortran, js")
        ->type_name("LANGUAGE,...")
        ->delimiter(',')
        ->allow_extra_args(false);
    command.add_option("--weights", weights, "a file of all the parameters and buffers to start from")
        ->type_name("FILE");
    command.add_flag("--inference", inference, "keep only forward, with its weights as constants")
        ->excludes(command.add_flag("--external-weights", externalWeights,
                                    "put the weights in a file beside OUT, and not in it"));
    command.add_option("--depfile", depfile, "a file for Make or Ninja that lists what was read")->type_name("FILE");
    // For gradc_add_model, and so not in the help.
    command.add_flag("--print-prefix", printPrefix)->group("");
    command.callback([this] { run(); });
  }

private:
  void run() {
    Emit kind = choose("--emit kind", emit, emitKinds).second;
    CompileOptions options = optionsFor(kind);
    for (auto [option, written] : {std::pair("-o", output), std::pair("--depfile", depfile)})
      for (auto [file, read] : {std::pair("graph", source.path), std::pair("file of weights", weights)})
        if (llvm::sys::fs::equivalent(read, written))
          throw UsageError(llvm::formatv("{0} names the {1} itself", option, file));
    Dependencies dependencies(source.path);
    mlir::OwningOpRef<mlir::ModuleOp> graph = source.load(/*validates=*/kind == Emit::exe);
    if (printPrefix) {
      llvm::outs() << symbolPrefix(*graph) << '\n';
      return;
    }
    if (!weights.empty()) {
      requireFirstStage(*graph, "--weights");
      replaceWeights(*graph, weights);
    }
    compile(*graph, kind, output, options);
    if (!depfile.empty())
      OutputFile(depfile).write(dependencies.rule(output));
  }

  CompileOptions optionsFor(Emit kind) {
    if (kind == Emit::ptx)
      source.requireGpu("--emit ptx");
    CompileOptions options = source.options();
    options.externalWeights = externalWeights;
    options.inference = inference;
    if (options.distributed && kind != Emit::exe)
      throw UsageError("--distributed is for executables; with a library, call MPI between gradients and apply");
    if (externalWeights && options.target.freestanding)
      throw UsageError("--external-weights needs a Linux --triple");
    for (const std::string &name : bindings) {
      Language language = options.bindings.emplace_back(choose("binding", name, languages).second);
      if (!hasHeader(kind))
        throw UsageError("--bindings needs --emit shared, static or object");
      if (language == Language::fortran && options.target.freestanding)
        throw UsageError("--bindings fortran needs a Linux --triple");
      if (language == Language::javaScript && (!options.target.triple.starts_with("wasm32") || kind != Emit::shared))
        throw UsageError("--bindings js needs --triple wasm32 and --emit shared");
    }
    return options;
  }

  Source &source;
  std::string output, emit = "exe", weights, depfile;
  Strings bindings;
  bool inference = false, externalWeights = false, printPrefix = false;
};

class CommandLine {
public:
  CommandLine() {
    app.set_version_flag("--version", compilerVersion, "show the version");
    app.set_help_flag("-h,--help", "show this text");
    app.require_subcommand(0, 1);
    app.footer("'gradc COMMAND --help' lists a command's options.");
    compileCommand.addTo(app);
    for (const shell::Command &command : shell::commands())
      addModelCommand(command);
    addInspect();
    addReferences();
    addPlugin();
  }

  void run(int argc, char **argv) {
    if (argc > 1 && argv[1][0] != '-')
      choose("command", argv[1], llvm::map_to_vector(app.get_subcommands({}), [](CLI::App *command) {
               return std::pair(command->get_name(), command);
             }));
    try {
      app.parse(argc, argv);
      if (app.get_subcommands().empty())
        throw UsageError("a command is needed\n" + app.help());
    } catch (const CLI::Success &request) {
      std::ostringstream text;
      app.exit(request, text);
      llvm::outs() << text.str();
    } catch (const CLI::ParseError &error) {
      throw UsageError(error.what());
    }
  }

private:
  void addModelCommand(const shell::Command &model) {
    CLI::App &command = *app.add_subcommand(model.name, model.summary);
    source.addOptions(command);
    if (model.name == llvm::StringRef("run"))
      command.add_option("--print", printed, "also give this value: a name, NAME.grad, or a pattern with *")
          ->type_name("NAME")
          ->allow_extra_args(false);
    if (model.name == llvm::StringRef("train"))
      source.addDistributed(command);
    command.allow_extras();
    command.footer("GRAPH is compiled, or found in the cache. What follows it goes to the executable.\n\n" +
                   shell::helpFor(model));
    command.callback([this, &command, &model] { startModel(source, model, command.remaining(), printed); });
  }

  void addInspect() {
    CLI::App &command =
        *app.add_subcommand("inspect", "Shows a graph's nodes and kernels, or a stage of the compiler.");
    source.addOptions(command);
    command.add_option("--entry", inspection.entry, "only this entry point")->type_name("E");
    CLI::Option *stage =
        command.add_option("--stage", inspection.stage, "print one of those below")->type_name("STAGE");
    CLI::Option *dot = command.add_flag("--dot", inspection.dot, "print the graph for Graphviz")->excludes(stage);
    command.add_flag("--json", inspection.json, "print the summary, and more, as JSON")->excludes(stage, dot);
    command.add_option("--dump-dir", inspection.dumpFolder, "write every stage into this folder")->type_name("DIR");
    command.add_flag("--no-weights", inspection.noWeights, "leave the weights' values out of the stages");
    CLI::Option *page =
        command.add_option("--html", inspection.page, "write a page to explore it in")->type_name("FILE");
    command.add_flag("--profile", inspection.profile, "time the kernels for that page")->needs(page);
    std::string list = "Stages, in order:";
    for (const auto &[name, summary] : stages())
      list += llvm::formatv("\n  {0,-12}{1}", name, summary);
    command.footer(list);
    command.callback([this] {
      if (inspection.stage && isGpuStage(choose("stage", *inspection.stage, stages()).first))
        source.requireGpu("--stage " + *inspection.stage);
      if (inspection.page && llvm::sys::fs::equivalent(source.path, *inspection.page))
        throw UsageError("--html names the graph itself");
      CompileOptions options = source.options();
      if (inspection.profile && options.gpu)
        throw UsageError("--profile is for a CPU's kernels");
      llvm::outs() << inspection.run(*source.load(), options, source.path);
    });
  }

  void addReferences() {
    CLI::App &ops = *app.add_subcommand("ops", "Lists every op, layer and optimizer with its signature.");
    ops.add_flag("--markdown", markdown, "print a Markdown page");
    ops.callback([this] { printOps(llvm::outs(), markdown); });
    app.add_subcommand("schema", "Prints the JSON Schema of graph files, for editors.")->callback([] {
      printSchema(llvm::outs());
    });
  }

  /// For the Python package, and so not in the help.
  void addPlugin() {
    CLI::App &command = *app.add_subcommand("plugin", "Prints the path of a cached shared library.")->group("");
    source.addOptions(command);
    command.add_option("--entry", onlyEntry, "the one entry point to compile")->type_name("E");
    command.callback([this] {
      CompileOptions options = source.options();
      mlir::OwningOpRef<mlir::ModuleOp> graph = source.load();
      if (onlyEntry)
        keepOnlyEntry(*graph, onlyEntry);
      llvm::outs() << compileCached(*graph, Emit::plugin, options, source.path) << '\n';
    });
  }

  CLI::App app{"Compiles a tensor graph, with its gradients and optimizer, to a standalone program or library.",
               "gradc"};
  Source source;
  CompileCommand compileCommand{source};
  Inspection inspection;
  std::optional<std::string> onlyEntry;
  Strings printed;
  bool markdown = false;
};

int report(ExitStatus status, const llvm::Twine &message) {
  llvm::errs() << message << '\n';
  return status;
}

int reportOurBug(const llvm::Twine &cause) {
  return report(badInput, "gradc: internal error: " + cause + "; this is a bug in gradc, and not in your input");
}

/// Removes half-written files, and unwinds nothing.
[[noreturn]] void leave(int status) {
  llvm::sys::RunInterruptHandlers();
  _exit(status);
}

[[noreturn]] void leaveOutOfMemory() { leave(report(badInput, "gradc: error: out of memory")); }

int runCommand(int argc, char **argv) {
  try {
    CommandLine().run(argc, argv);
    llvm::outs().flush();
    std::error_code error = llvm::outs().error();
    llvm::outs().clear_error();
    // A reader such as `head` may leave early.
    if (error && error != std::errc::broken_pipe)
      return report(badInput, "gradc: error: cannot write the result: " + error.message());
    return done;
  } catch (const UsageError &error) {
    return report(wrongCall, llvm::Twine("gradc: error: ") + error.what());
  } catch (const UserError &error) {
    return report(badInput, error.what());
  } catch (const std::exception &error) {
    return reportOurBug(error.what());
  }
}

} // namespace
} // namespace gradc

int main(int argc, char **argv) {
  using namespace gradc;
  llvm::sys::PrintStackTraceOnErrorSignal(argv[0]);
  llvm::sys::AddSignalHandler([](void *) { _exit(reportOurBug("the compiler crashed")); }, nullptr);
  // Neither LLVM nor MLIR can be unwound.
  std::set_new_handler([] { leaveOutOfMemory(); });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) { leaveOutOfMemory(); });
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) { leave(reportOurBug(reason)); });
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  // Passes recurse along chains of ops, which can be as long as the graph.
  constexpr std::optional<unsigned> stackBytes = 256U << 20;
  int status = done;
  llvm::thread(stackBytes, [&] { status = runCommand(argc, argv); }).join();
  return status;
}
