#include "compiler/compile.h"

#include "codegen/cpu/emit.h"
#include "codegen/llvm/machine.h"
#include "compiler/bindings/c_interface.h"
#include "compiler/bindings/casadi_interface.h"
#include "compiler/driver/kernel_table.h"
#include "compiler/driver/linker.h"
#include "compiler/driver/weights_file.h"
#include "compiler/import/mlir/dump.h"
#include "passes/pipeline.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ScopedPrinter.h"

#include <deque>

using namespace mlir;

namespace gradc {
namespace {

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

std::vector<TargetModel> targetsOf(const CompileOptions &options) {
  std::vector<TargetModel> targets{options.target};
  llvm::append_range(targets, options.fallbacks);
  return targets;
}

/// Each processor has the remaining stages for itself, since layouts and tiles depend on the vectors.
std::unique_ptr<machine::Code> lowerToCode(ModuleOp graph, CompileOptions options, bool library,
                                           StringRef weightsFile = {}, bool isForObject = false) {
  std::vector<OwningOpRef<ModuleOp>> copies;
  std::vector<machine::Build> builds;
  for (const TargetModel &target : targetsOf(options))
    builds.push_back({builds.empty() ? graph : *copies.emplace_back(graph.clone()), nullptr, target});
  std::deque<cuda::Device> loops;
  for (machine::Build &build : builds) {
    options.target = build.target;
    build.loops = &loops.emplace_back(lowerToLoops(build.planned, options, options.probed && !library)).host;
    checkLoops(*build.loops->module);
  }
  std::optional<machine::GpuCode> gpuCode;
  if (options.gpu)
    gpuCode = lowerToPtx(loops[0], *options.gpu);
  auto code = std::make_unique<machine::Code>(builds, gpuCode ? &*gpuCode : nullptr, weightsFile, isForObject);
  if (library)
    exportCInterface(graph, code->module());
  else
    code->keepOnlyRunnerFunctions();
  code->optimize();
  return code;
}

std::string print(ModuleOp module) { return llvm::to_string(*module.getOperation()) + "\n"; }

} // namespace

PassOptions passOptionsOf(const CompileOptions &options) {
  return {.target = options.gpu ? TargetModel::forGpu(*options.gpu) : options.target,
          .optimize = options.optimize,
          .rebuild = options.rebuild,
          .inference = options.inference,
          .checksNan = options.checksNan,
          .distributed = options.distributed,
          .rankLoss = options.rankLoss};
}

cuda::Device lowerToLoops(ModuleOp graph, const CompileOptions &options, bool probed) {
  runStages(graph, passOptionsOf(options));
  return options.gpu ? cuda::emitDevice(graph, *options.gpu)
                     : cuda::Device{cpu::emitLoops(graph, options.target, probed)};
}

void compile(ModuleOp graph, Emit emit, const std::string &path, CompileOptions options) {
  options.probed &= emit == Emit::exe;
  if (options.inference)
    requireFirstStage(graph, "--inference");
  // That stage adds the ranks' entry points, and can run again.
  if (options.distributed && stageOf(graph) == "autodiff")
    setStage(graph, "");
  if (options.distributed)
    requireFirstStage(graph, "--distributed");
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

  // The stages up to autodiff are the same for every processor.
  PassOptions early = passOptionsOf(options);
  early.validates = emit == Emit::exe;
  early.casadi = emit == Emit::casadi;
  auto functions = early.casadi ? casadi::functionsOf(graph) : std::vector<casadi::Function>();
  if (!isThrough(graph, "autodiff"))
    runStages(graph, early, "autodiff");
  if (emit == Emit::ptx) {
    output.write(lowerToPtx(graph, options).ptx);
  } else if (emit == Emit::llvm || emit == Emit::assembly) {
    std::unique_ptr<machine::Code> code = lowerToCode(graph, options, library, facts.weightsFile);
    output.write(emit == Emit::llvm ? code->llvmText() : code->assembly());
  } else {
    std::unique_ptr<machine::Code> code = lowerToCode(graph, options, library, facts.weightsFile, /*isForObject=*/true);
    facts.footprint = code->footprint;
    std::string source = early.casadi ? casadi::interfaceText(graph, code->module(), functions) : "";
    Linker linker;
    code->writeObject(linker.object());
    code.reset();
    output.copy(emit == Emit::object    ? linker.object()
                : emit == Emit::archive ? linker.archive(symbolPrefix(graph) + ".o")
                : emit == Emit::exe     ? linker.executable(options.distributed)
                : wasm                  ? linker.webAssembly()
                                        : linker.sharedLibrary(source));
  }
  if (weights)
    writeWeights(graph, *weights);
  facts.targets = llvm::join(llvm::map_range(targetsOf(options), std::mem_fn(&TargetModel::cpu)), ", ");
  if (interfaces)
    interfaces->write(Interface(graph), facts);
}

std::vector<std::pair<std::string, std::string>> stages() {
  std::vector<std::pair<std::string, std::string>> all;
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
  runStages(graph, passOptionsOf(options), last);
  return writeDump(graph);
}

} // namespace gradc
