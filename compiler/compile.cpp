#include "compiler/compile.h"

#include "codegen/cpu/emit.h"
#include "codegen/cpu/probes.h"
#include "codegen/machine/machine.h"
#include "compiler/diagnostics.h"
#include "compiler/dump.h"
#include "compiler/inference.h"
#include "compiler/kernel_table.h"
#include "compiler/output/c_interface.h"
#include "compiler/output/casadi_interface.h"
#include "compiler/output/weights_file.h"
#include "compiler/training.h"
#include "passes/pipeline.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ScopedPrinter.h"

#include <deque>

using namespace mlir;

namespace gradc {
namespace {

/// Each stage after the first decides for one kind of device.
void keepToTarget(ModuleOp graph, StringRef target) {
  constexpr StringLiteral targetAttribute = "graph.target";
  if (auto chosen = graph->getAttrOfType<StringAttr>(targetAttribute); chosen && chosen != target)
    throw UserError(errorMessage(graph.getLoc(), "this stage was dumped for --target " + chosen.getValue() +
                                                     "; for another, use the graph itself"));
  graph->setAttr(targetAttribute, StringAttr::get(graph.getContext(), target));
}

/// For the CPU, all is in `host`.
cuda::Device lowerToLoops(ModuleOp graph, const CompileOptions &options) {
  runGraphStages(graph, options);
  return options.gpu ? cuda::emitDevice(graph, *options.gpu)
                     : cuda::Device{cpu::emitLoops(graph, options.target, options.probed)};
}

void checkLoops(ModuleOp loops) {
  if (failed(verify(loops)))
    throw std::logic_error("the loops are malformed");
}

machine::GpuCode lowerToPtx(const cuda::Device &device, const cuda::Gpu &gpu) {
  checkLoops(*device.module);
  return {gpu, cuda::emitPtx(*device.module, gpu), device.kernels, device.tables};
}

machine::GpuCode lowerToPtx(ModuleOp graph, const CompileOptions &options) {
  if (!options.gpu)
    throw std::logic_error("only a GPU has PTX");
  return lowerToPtx(lowerToLoops(graph, options), *options.gpu);
}

std::vector<Target> targetsOf(const CompileOptions &options) {
  std::vector<Target> targets{options.target};
  llvm::append_range(targets, options.fallbacks);
  return targets;
}

/// The pipeline. Each processor has all of it for itself, since layouts and tiles depend on the vectors.
std::unique_ptr<machine::Code> lowerToCode(ModuleOp graph, CompileOptions options, bool library,
                                           StringRef weightsFile = {}) {
  std::vector<OwningOpRef<ModuleOp>> copies;
  std::vector<machine::Build> builds;
  for (const Target &target : targetsOf(options))
    builds.push_back({builds.empty() ? graph : *copies.emplace_back(graph.clone()), nullptr, target});
  std::deque<cuda::Device> loops;
  for (machine::Build &build : builds) {
    options.target = build.target;
    build.loops = &loops.emplace_back(lowerToLoops(build.planned, options)).host;
    checkLoops(*build.loops->module);
  }
  std::optional<machine::GpuCode> gpuCode;
  if (options.gpu)
    gpuCode = lowerToPtx(loops[0], *options.gpu);
  auto code = std::make_unique<machine::Code>(builds, gpuCode ? &*gpuCode : nullptr, weightsFile);
  if (library)
    exportCInterface(graph, code->module());
  else
    code->keepOnlyShellFunctions();
  code->optimize();
  return code;
}

std::string print(ModuleOp module) { return llvm::to_string(*module.getOperation()) + "\n"; }

} // namespace

void runGraphStages(ModuleOp graph, const CompileOptions &options, StringRef last) {
  if (last != graphStages().front().name)
    keepToTarget(graph, options.gpu ? "cuda" : "cpu");
  PassOptions passOptions{options.optimize, options.target.vectorBytes, options.target.vectorRegisters};
  passOptions.bf16 = options.target.multipliesInBf16;
  passOptions.threads = !options.target.freestanding;
  if (options.gpu)
    passOptions = {.optimize = options.optimize, .gpu = true};
  Diagnostics(graph.getContext()).check([&] { return runStages(graph, passOptions, last); });
}

void compile(ModuleOp graph, Emit emit, const std::string &path, CompileOptions options) {
  options.probed = emit == Emit::exe && !graph->hasAttr(cpu::unprobedAttribute);
  bool wasm = emit == Emit::shared && llvm::Triple(options.target.triple).isWasm();
  bool library = emit != Emit::exe && emit != Emit::plugin && emit != Emit::casadi;
  bool linked = !library || (emit == Emit::shared && !wasm);
  if (linked)
    checkLinkable(options.target);
  // Files are opened first, so that a bad path is refused before the work.
  OutputFile output(options.guard, "-o", path, compiledKind(), /*executable=*/linked);
  std::optional<InterfaceFiles> interfaces;
  if (hasHeader(emit))
    interfaces.emplace(options.guard, graph, path, options.bindings);
  std::optional<OutputFile> weights;
  HeaderFacts facts{.gpu = options.gpu.has_value(), .freestanding = options.target.freestanding};
  if (options.externalWeights) {
    std::string beside = weightsPath(path);
    weights.emplace(options.guard, "--external-weights", beside, weightsKind());
    facts.weightsFile = llvm::sys::path::filename(beside);
  }

  if (emit != Emit::casadi)
    freeRows(graph, options.rebuild);
  if (options.inference)
    keepForInference(graph);
  if (emit != Emit::exe)
    dropValidation(graph);
  std::vector<casadi::Function> functions;
  if (emit == Emit::casadi)
    functions = casadi::replaceEntries(graph);
  completeTraining(graph, options.distributed, options.rebuild,
                   [&] { runGraphStages(graph, options, graphStages().front().name); });
  auto code = [&] {
    auto result = lowerToCode(graph, options, library, facts.weightsFile);
    facts.footprint = result->footprint;
    return result;
  };
  switch (emit) {
  case Emit::exe: output.write(linkExecutable(code()->object(), options.distributed)); break;
  case Emit::plugin:
  case Emit::shared:
    output.write(wasm ? linkWebAssembly(code()->object()) : linkSharedLibrary(code()->object()));
    break;
  case Emit::casadi: {
    std::unique_ptr<machine::Code> result = code();
    std::string source = casadi::interfaceText(graph, result->module(), functions);
    output.write(linkSharedLibrary(result->object(), source));
    break;
  }
  case Emit::archive: output.write(archive(symbolPrefix(graph) + ".o", code()->object())); break;
  case Emit::object: output.write(code()->object()); break;
  case Emit::llvm: output.write(code()->llvmText()); break;
  case Emit::assembly: output.write(code()->assembly()); break;
  case Emit::ptx: output.write(lowerToPtx(graph, options).ptx); break;
  }
  if (weights)
    writeWeights(graph, *weights);
  facts.targets = llvm::join(llvm::map_range(targetsOf(options), std::mem_fn(&Target::cpu)), ", ");
  if (interfaces)
    interfaces->write(Interface(graph), facts);
}

std::vector<std::pair<std::string, std::string>> stages() {
  std::vector<std::pair<std::string, std::string>> all{{"graph", "The graph as it was read"}};
  for (const Stage &stage : graphStages())
    all.emplace_back(stage.name, stage.summary);
  all.insert(all.end(), {{"loops", "Kernels as loops over vectors; for a GPU, the host's launches"},
                         {"gpu", "A GPU's kernels, in MLIR"},
                         {"ptx", "A GPU's kernels, in PTX"},
                         {"kernels", "Each GPU kernel's grid, shared memory and registers"},
                         {"llvm", "LLVM IR, optimised, with the runtime core"},
                         {"asm", "Assembly"}});
  return all;
}

bool isGpuStage(StringRef stage) { return stage == "gpu" || stage == "ptx" || stage == "kernels"; }

std::string inspect(ModuleOp graph, StringRef last, const CompileOptions &options) {
  dropValidation(graph);
  freeRows(graph, options.rebuild);
  if (last == "asm")
    return lowerToCode(graph, options, /*library=*/true)->assembly();
  if (last == "llvm")
    return lowerToCode(graph, options, /*library=*/true)->llvmText();
  if (last == "loops")
    return print(*lowerToLoops(graph, options).host.module);
  if (last == "gpu")
    return print(*lowerToLoops(graph, options).module);
  if (last == "ptx")
    return lowerToPtx(graph, options).ptx;
  if (last == "kernels")
    return kernelTable(lowerToPtx(graph, options));
  if (last != "graph")
    runGraphStages(graph, options, last);
  return writeDump(graph);
}

} // namespace gradc
