#include "compiler/compile.h"

#include "codegen/machine/machine.h"
#include "compiler/diagnostics.h"
#include "compiler/dump.h"
#include "compiler/output/c_interface.h"
#include "compiler/output/files.h"
#include "passes/pipeline.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

namespace gradc {
namespace {

void runGraphStages(ModuleOp graph, const CompileOptions &options, StringRef last = {}) {
  PassOptions passOptions{options.optimize, options.target.vectorBytes, options.target.vectorRegisters};
  Diagnostics(graph.getContext()).check([&] { return runStages(graph, passOptions, last); });
}

cpu::Loops lowerToLoops(ModuleOp graph, const CompileOptions &options) {
  runGraphStages(graph, options);
  return cpu::emitLoops(graph, options.target);
}

/// The pipeline.
std::unique_ptr<machine::Code> lowerToCode(ModuleOp graph, const CompileOptions &options, bool library) {
  cpu::Loops loops = lowerToLoops(graph, options);
  if (failed(verify(*loops.module)))
    throw std::logic_error("the loops are malformed");
  auto code = std::make_unique<machine::Code>(graph, loops, options.target);
  if (library)
    exportCInterface(graph, code->module());
  code->optimize();
  return code;
}

} // namespace

void compile(ModuleOp graph, Emit emit, const std::string &path, const CompileOptions &options) {
  bool linked = emit == Emit::exe || emit == Emit::shared;
  if (linked)
    checkLinkable(options.target);
  // Files are opened first, so that a bad path is refused before the work.
  OutputFile output(path, /*executable=*/linked);
  std::optional<OutputFile> header;
  if (emit == Emit::shared || emit == Emit::archive || emit == Emit::object)
    header.emplace(headerPath(graph, path));

  std::unique_ptr<machine::Code> code = lowerToCode(graph, options, /*library=*/emit != Emit::exe);
  switch (emit) {
  case Emit::exe: output.write(linkExecutable(code->object())); break;
  case Emit::shared: output.write(linkSharedLibrary(code->object())); break;
  case Emit::archive: output.write(archive(symbolPrefix(graph) + ".o", code->object())); break;
  case Emit::object: output.write(code->object()); break;
  case Emit::llvm: output.write(code->llvmText()); break;
  case Emit::assembly: output.write(code->assembly()); break;
  }
  if (header)
    header->write(headerText(graph, /*gpu=*/false));
}

std::vector<std::pair<std::string, std::string>> stages() {
  std::vector<std::pair<std::string, std::string>> all{{"graph", "The graph as it was read"}};
  for (const Stage &stage : graphStages())
    all.emplace_back(stage.name, stage.summary);
  all.insert(all.end(), {{"loops", "Kernels as loops over vectors"},
                         {"llvm", "LLVM IR, optimised, with the runtime core"},
                         {"asm", "Assembly"}});
  return all;
}

std::string inspect(ModuleOp graph, StringRef last, const CompileOptions &options) {
  if (last == "asm")
    return lowerToCode(graph, options, /*library=*/true)->assembly();
  if (last == "llvm")
    return lowerToCode(graph, options, /*library=*/true)->llvmText();
  if (last == "loops")
    return llvm::to_string(*lowerToLoops(graph, options).module->getOperation()) + "\n";
  if (last != "graph")
    runGraphStages(graph, options, last);
  return writeDump(graph);
}

} // namespace gradc
