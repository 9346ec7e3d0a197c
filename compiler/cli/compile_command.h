// `gradc compile`.
#pragma once

#include "compiler/bindings/interface.h"
#include "compiler/cli/source.h"
#include "compiler/driver/files.h"
#include "compiler/import/json/dependencies.h"
#include "compiler/import/json/weights.h"

namespace gradc {

inline const std::vector<std::pair<std::string, Emit>> emitKinds = {
    {"exe", Emit::exe},   {"shared", Emit::shared}, {"static", Emit::archive}, {"object", Emit::object},
    {"llvm", Emit::llvm}, {"asm", Emit::assembly},  {"ptx", Emit::ptx},        {"casadi", Emit::casadi}};
inline const std::vector<std::pair<std::string, Language>> languages = {
    {"cpp", Language::cpp}, {"fortran", Language::fortran}, {"js", Language::javaScript}};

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
    Dependencies dependencies(source.path);
    mlir::OwningOpRef<mlir::ModuleOp> graph = source.load(/*validates=*/kind == Emit::exe);
    if (printPrefix) {
      llvm::outs() << symbolPrefix(*graph) << '\n';
      return;
    }
    Dependencies::add(weights);
    options.guard = dependencies.guard();
    options.guard.reads("this program", "/proc/self/exe");
    // A wrong call is reported before any fault in the weights.
    formats::FileGuard(options.guard).writes("-o", output);
    if (!weights.empty()) {
      requireFirstStage(*graph, "--weights");
      replaceWeights(*graph, weights);
    }
    std::optional<OutputFile> rule;
    if (!depfile.empty())
      rule.emplace(options.guard, "--depfile", depfile, Dependencies::ruleKind());
    compile(*graph, kind, output, options);
    if (rule)
      rule->write(dependencies.rule(output));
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

} // namespace gradc
