#include "codegen/llvm/backend.h"

#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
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

std::unique_ptr<TargetMachine> createMachine(const TargetModel &target) {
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

/// AVX looks only at the sign of each lane of a mask. If LLVM 22 finds out late that a mask is constant, it takes the
/// other bits for true as well, and loads the whole vector. An empty `asm` keeps it from finding out.
static void hideLoadMasks(Function &function, const TargetMachine &machine) {
  if (!machine.getTargetTriple().isX86() || !machine.getSubtargetImpl(function)->checkFeatures("+avx") ||
      machine.getSubtargetImpl(function)->checkFeatures("+avx512vl"))
    return;
  DenseMap<std::pair<Value *, Type *>, Value *> hidden;
  for (Instruction &instruction : instructions(function)) {
    auto *load = dyn_cast<IntrinsicInst>(&instruction);
    if (!load || load->getIntrinsicID() != Intrinsic::masked_load || load->getType()->getScalarSizeInBits() < 32)
      continue;
    auto *mask = dyn_cast<Instruction>(load->getArgOperand(1));
    if (!mask || cast<FixedVectorType>(mask->getType())->getNumElements() == 1)
      continue;
    IRBuilder<> builder(mask->getParent(), *mask->getInsertionPointAfterDef());
    unsigned lanes = cast<FixedVectorType>(load->getType())->getNumElements();
    Type *type =
        FixedVectorType::get(builder.getIntNTy(std::max(load->getType()->getScalarSizeInBits(), 128 / lanes)), lanes);
    Value *&signs = hidden[{mask, type}];
    if (!signs)
      signs = builder.CreateCall(InlineAsm::get(FunctionType::get(type, type, false), "", "=x,0", false),
                                 builder.CreateSExt(mask, type));
    builder.SetInsertPoint(load);
    load->setArgOperand(1, builder.CreateIsNeg(signs));
  }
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
  for (Function &function : code)
    hideLoadMasks(function, machine);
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

void generate(Module &code, TargetMachine &machine, CodeGenFileType type, raw_pwrite_stream &out) {
  legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, out, nullptr, type))
    throw std::logic_error("LLVM cannot write this kind of file");
  passes.run(code);
}

std::string generate(Module &code, TargetMachine &machine, CodeGenFileType type) {
  SmallString<0> bytes;
  raw_svector_ostream out(bytes);
  generate(code, machine, type, out);
  bool isFirmware = machine.getTargetTriple().isThumb() && type == CodeGenFileType::ObjectFile;
  return isFirmware ? withoutStackNote(bytes) : std::string(bytes);
}

} // namespace gradc::machine
