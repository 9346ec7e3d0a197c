#include "codegen/machine/machine.h"

#include "codegen/machine/descriptor.h"
#include "codegen/machine/translate.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace llvm;

extern "C" const char gradc_core_x86_64[], gradc_core_x86_64_end[], gradc_core_aarch64[], gradc_core_aarch64_end[];

namespace gradc::machine {
namespace {

/// Kernels arrive tiled, vectorised and unrolled, so this is the part of -O2 that cleans up after a simple emitter.
constexpr const char *pipeline = "globaldce,always-inline,function("
                                 "sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,"
                                 "loop-mssa(loop-rotate,licm,simple-loop-unswitch),loop(indvars,loop-deletion),"
                                 "sccp,early-cse<memssa>,instcombine<no-verify-fixpoint>,adce,simplifycfg"
                                 "),constmerge,globaldce";

std::unique_ptr<TargetMachine> createMachine(const Target &target) {
  Triple triple(target.triple);
  std::string error;
  TargetOptions options;
  // Fusing at LLVM's whim would give a recomputed value other bits.
  options.AllowFPOpFusion = FPOpFusion::Strict;
  options.UseInitArray = true;
  return std::unique_ptr<TargetMachine>(TargetRegistry::lookupTarget(triple, error)
                                            ->createTargetMachine(triple, target.cpu, target.features, options,
                                                                  Reloc::PIC_, std::nullopt, CodeGenOptLevel::Default));
}

} // namespace

Code::Code(mlir::ModuleOp planned, const cpu::Loops &loops, const Target &target)
    : machine(createMachine(target)), code(translate(*loops.module, context)) {
  if (!code)
    throw std::logic_error("the loops do not lower to LLVM");
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  for (Function &function : *code) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    function.addFnAttr("target-cpu", target.cpu);
    function.addFnAttr("target-features", target.features);
    if (target.hasAvx512)
      function.addFnAttr("prefer-vector-width", "512");
  }
  describe(*code, planned, loops, target);
  linkCore();
  internalizeModule(*code, [](const GlobalValue &value) {
    return isa<Function>(value) && value.getName().starts_with("gradc_") && value.getName() != cpu::parallelFunction;
  });
}

void Code::linkCore() {
  bool x86 = machine->getTargetTriple().isX86();
  std::string_view bitcode(x86 ? gradc_core_x86_64 : gradc_core_aarch64,
                           x86 ? gradc_core_x86_64_end : gradc_core_aarch64_end);
  std::unique_ptr<Module> core = cantFail(parseBitcodeFile(MemoryBufferRef(bitcode, "core"), context));
  core->setTargetTriple(code->getTargetTriple());
  if (Linker::linkModules(*code, std::move(core)))
    throw std::logic_error("the runtime core does not link");
}

void Code::optimize() {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager calls;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(*code, modules);
}

std::string Code::llvmText() const {
  std::string text;
  raw_string_ostream(text) << *code;
  return text;
}

std::string Code::emit(CodeGenFileType type) {
  SmallString<0> bytes;
  raw_svector_ostream out(bytes);
  legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, out, nullptr, type))
    throw std::logic_error("LLVM cannot write this kind of file");
  passes.run(*code);
  return std::string(bytes);
}

} // namespace gradc::machine
