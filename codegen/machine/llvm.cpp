#include "codegen/machine/llvm.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/ObjCopy/ConfigManager.h"
#include "llvm/ObjCopy/ObjCopy.h"
#include "llvm/Object/Binary.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace gradc::machine {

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
  // Firmware then links only the functions that it calls, needs no helpers for atomics, and copies with memcpy.
  if (target.freestanding) {
    options.FunctionSections = options.DataSections = true;
    options.ThreadModel = ThreadModel::Single;
    options.EABIVersion = EABI::GNU;
  }
  Reloc::Model relocation = target.freestanding ? Reloc::Static : Reloc::PIC_;
  return std::unique_ptr<TargetMachine>(TargetRegistry::lookupTarget(triple, error)
                                            ->createTargetMachine(triple, target.cpu, target.features, options,
                                                                  relocation, std::nullopt, CodeGenOptLevel::Default));
}

void tidy(Module &code, TargetMachine &machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager calls;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(code, modules);
}

/// GNU's linker warns if one object has this note and another lacks it, as the libraries for firmware do.
static std::string withoutStackNote(StringRef bytes) {
  objcopy::ConfigManager settings;
  cantFail(settings.Common.ToRemove.addMatcher(
      objcopy::NameOrPattern::create(".note.GNU-stack", objcopy::MatchStyle::Literal, [](Error e) { return e; })));
  std::string result;
  raw_string_ostream out(result);
  cantFail(objcopy::executeObjcopyOnBinary(settings, *cantFail(object::createBinary({bytes, "model"})), out));
  return result;
}

std::string generate(Module &code, TargetMachine &machine, CodeGenFileType type) {
  SmallString<0> bytes;
  raw_svector_ostream out(bytes);
  legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, out, nullptr, type))
    throw std::logic_error("LLVM cannot write this kind of file");
  passes.run(code);
  bool isFirmware = machine.getTargetTriple().isThumb() && type == CodeGenFileType::ObjectFile;
  return isFirmware ? withoutStackNote(bytes) : std::string(bytes);
}

} // namespace gradc::machine
