#include "compiler/inspect/command.h"

#include "compiler/driver/cache.h"
#include "compiler/driver/files.h"
#include "compiler/inspect/page.h"
#include "compiler/inspect/summary.h"
#include "ir/analysis/signature.h"
#include "passes/graph/select_entries.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;

namespace gradc {
namespace {

/// The one that is asked for, or else the one that does the most.
std::string chooseEntry(ModuleOp graph, const std::optional<std::string> &wanted) {
  llvm::SetVector<StringRef> names;
  for (const EntrySignature &signature : signaturesOf(graph))
    names.insert(signature.name);
  if (wanted && !names.contains(*wanted))
    throw UserError(errorMessage(graph.getLoc(), "there is no entry point '" + *wanted + "' (the model has " +
                                                     llvm::join(names, ", ") + ")"));
  for (const Preset &preset : {presets::trainStep, presets::gradients})
    if (EntryOp entry = preset.firstIn(graph))
      return wanted.value_or(entry.getName().str());
  return wanted.value_or(names.front().str());
}

void dropWeights(ModuleOp graph) {
  for (StateOp state : graph.getOps<StateOp>())
    if (ElementsAttr initial = state.getInitialAttr(); initial && !isa<SplatElementsAttr>(initial))
      state.removeInitialAttr();
}

StringRef extensionOf(StringRef stage) {
  return llvm::StringSwitch<StringRef>(stage)
      .Case("ptx", "ptx")
      .Case("kernels", "txt")
      .Case("llvm", "ll")
      .Case("asm", "s")
      .Default("mlir");
}

formats::FileKind pageKind() {
  return {"is no page that 'gradc inspect' wrote", [](const std::string &, StringRef contents) {
            return contents.starts_with("<!doctype html>") && contents.contains("<title>gradc</title>");
          }};
}

formats::FileKind dumpKind() {
  return {"is no stage that 'gradc inspect' wrote", [](const std::string &path, StringRef contents) {
            return path.ends_with(".mlir")  ? contents.contains("module")
                   : path.ends_with(".txt") ? contents.contains("spilled bytes")
                                            : compiledKind().matches(path, contents);
          }};
}

/// The file of each stage.
std::map<std::string, OutputFile> openDumps(ModuleOp graph, const std::string &folder, const CompileOptions &options,
                                            formats::FileGuard &guard) {
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    throw UserError(folder + ": error: cannot create the folder: " + error.message());
  auto all = stages();
  std::map<std::string, OutputFile> files;
  for (const std::string &stage : stagesFrom(graph, options)) {
    size_t number = std::ranges::find(all, stage, &decltype(all)::value_type::first) - all.begin();
    std::string path = llvm::formatv("{0}/{1:D2}-{2}.{3}", folder, number, stage, extensionOf(stage));
    files.try_emplace(stage, guard, "--dump-dir", path, dumpKind());
  }
  return files;
}

llvm::json::Value measure(ModuleOp graph, const std::string &entry, const CompileOptions &options,
                          const std::string &source) {
  std::string executable = compileCached(*OwningOpRef<ModuleOp>(graph.clone()), Emit::exe, options, source);
  return llvm::cantFail(llvm::json::parse(outputOf({executable, "bench", "--entry", entry, "--profile", "--json"})));
}

} // namespace

std::string Inspection::run(ModuleOp graph, const CompileOptions &options, const std::string &source) const {
  std::string chosen = chooseEntry(graph, entry);
  Outline outline(graph);
  if (entry)
    keepOnlyEntry(graph, entry);
  formats::FileGuard guard = options.guard;
  std::map<std::string, OutputFile> dumps;
  if (dumpFolder)
    dumps = openDumps(graph, *dumpFolder, options, guard);
  if (page) {
    OutputFile file(guard, "--html", *page, pageKind());
    OwningOpRef<ModuleOp> copy = graph.clone();
    keepOnlyEntry(*copy, chosen);
    llvm::json::Value times = profile ? measure(*copy, chosen, options, source) : nullptr;
    dropWeights(*copy);
    file.write(pageOf(*copy, outline, options, std::move(times)));
  }
  if (noWeights)
    dropWeights(graph);
  // Each file is just what `--stage` prints, so it starts from the same graph. They go in order, since a stage may
  // fail.
  for (const auto &[each, summary] : stages())
    if (dumps.contains(each))
      dumps.at(each).write(inspect(*OwningOpRef<ModuleOp>(graph.clone()), each, options));
  if (stage)
    return inspect(graph, *stage, options);
  if ((page || dumpFolder) && !json && !dot)
    return "";
  Report report(graph, outline, options);
  if (json)
    return llvm::formatv("{0}\n", llvm::json::Value(report.toJson()));
  return dot ? report.of(chosen).drawing.dot() : summaryOf(report, chosen);
}

} // namespace gradc
