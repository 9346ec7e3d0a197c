// The `gradc` command.
#include "compiler/cli/compile_command.h"
#include "compiler/driver/cache.h"
#include "compiler/import/json/reference.h"
#include "compiler/inspect/command.h"
#include "ir/graph/entries.h"
#include "passes/graph/select_entries.h"
#include "passes/instrument/values.h"
#include "passes/instrument/widen.h"
#include "runtime/runner/files.h"
#include "version.h"

#include "llvm/Support/Signals.h"
#include "llvm/Support/thread.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <unistd.h>

namespace gradc {
namespace {

enum ExitStatus { done, badInput, wrongCall };

std::vector<char *> argumentVector(Strings &arguments) {
  std::vector<char *> pointers;
  for (std::string &argument : arguments)
    pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Compiles what `command` needs, and becomes the executable.
void startModel(Source &source, const runner::Command &command, const Strings &rest, const Strings &printed) {
  Strings arguments{"gradc", command.name};
  llvm::append_range(arguments, rest);
  std::vector<char *> argv = argumentVector(arguments);
  runner::Options parsed = runner::parseOptions(command, static_cast<int>(arguments.size()) - 1, argv.data() + 1);

  CompileOptions options = source.options();
  if (!printed.empty())
    source.edit = [&, entry = parsed.entry](mlir::ModuleOp graph) { exposeValues(graph, entry, printed); };
  Dependencies dependencies(source.path);
  mlir::OwningOpRef<mlir::ModuleOp> graph = source.load(/*validates=*/!parsed.validation.empty());
  // The executable guards its files too, but does not know those of the graph.
  runner::checkDistinctFiles(parsed, dependencies.guard());
  if (parsed.against)
    return compareBuilds(*graph, {options}, source.changeBuild(*parsed.against), parsed);
  if (parsed.gradients) {
    parsed.entry = presets::gradients.name;
    widenFloats(*graph);
  }
  // Each golden file names its own entry point.
  bool replays = command.name == llvm::StringRef("check") && !parsed.entry && !parsed.record;
  if (llvm::StringRef name = command.name; name == "train")
    keepForTraining(*graph, options.distributed);
  else if (name != "info" && !replays)
    keepOnlyEntry(*graph, parsed.entry);
  options.probed = parsed.profile || parsed.trace;
  std::string executable = compileCached(*graph, Emit::exe, options, source.path);
  execv(executable.c_str(), argv.data());
  throw UserError(executable + ": error: cannot start it: " + std::strerror(errno));
}

class CommandLine {
public:
  CommandLine() {
    app.set_version_flag("--version", compilerVersion, "show the version");
    app.set_help_flag("-h,--help", "show this text");
    app.require_subcommand(0, 1);
    app.footer("'gradc COMMAND --help' lists a command's options.");
    compileCommand.addTo(app);
    for (const runner::Command &command : runner::commands())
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
  void addModelCommand(const runner::Command &model) {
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
                   runner::helpFor(model));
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
      CompileOptions options = source.options();
      if (inspection.profile && options.gpu)
        throw UsageError("--profile is for a CPU's kernels");
      Dependencies dependencies(source.path);
      mlir::OwningOpRef<mlir::ModuleOp> graph = source.load();
      options.guard = dependencies.guard();
      llvm::outs() << inspection.run(*graph, options, source.path);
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
  std::signal(SIGBUS, [](int) {
    leave(report(badInput, "gradc: error: a file shrank or became unreadable while it was in use"));
  });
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
