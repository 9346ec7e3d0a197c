#include "codegen/target/target_model.h"

#include "ir/graph/error.h"
#include "runtime/formats/spelling.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/ARMTargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace llvm;

namespace gradc {
namespace {

#define BACK_END(name)                                                                                                 \
  LLVMInitialize##name##TargetInfo, LLVMInitialize##name##Target, LLVMInitialize##name##TargetMC,                      \
      LLVMInitialize##name##AsmPrinter, LLVMInitialize##name##AsmParser

/// Those for targets without a system wait until one is asked for.
void registerBackEnds(const Triple &triple) {
  auto registerAll = [](std::initializer_list<void (*)()> steps) {
    for (auto initialize : steps)
      initialize();
    return true;
  };
  [[maybe_unused]] static const bool hosted = registerAll({BACK_END(X86), BACK_END(AArch64)});
  if (!triple.isOSLinux()) [[maybe_unused]]
    static const bool others = registerAll({BACK_END(ARM), BACK_END(WebAssembly)});
}

bool isCortexM(const Triple &triple) { return triple.getArch() == Triple::arm || triple.getArch() == Triple::thumb; }
bool passesFloatsInRegisters(const Triple &triple) { return triple.getEnvironment() == Triple::EABIHF; }

bool isSupported(const Triple &triple) {
  if (isCortexM(triple))
    return triple.getOS() == Triple::UnknownOS &&
           (triple.getEnvironment() == Triple::EABI || passesFloatsInRegisters(triple));
  if (triple.getArch() == Triple::wasm32)
    return !triple.isOSLinux() && triple.isOSBinFormatWasm();
  return (triple.getArch() == Triple::x86_64 || triple.getArch() == Triple::aarch64) && triple.isOSLinux() &&
         triple.isOSBinFormatELF() && !triple.isX32() && triple.getEnvironment() != Triple::GNUILP32;
}

Triple findTriple(const std::string &name) {
  Triple triple(Triple::normalize(name.empty() ? sys::getProcessTriple() : name));
  if (!isSupported(triple))
    throw UserError(
        formatv("cannot compile for '{0}'; the triples are x86_64-linux-gnu, aarch64-linux-gnu, wasm32, and "
                "for Cortex-M arm-none-eabi and arm-none-eabihf",
                name));
  return triple;
}

void checkCpu(const Triple &triple, StringRef cpu) {
  SmallVector<StringRef> known;
  if (triple.isX86()) {
    X86::fillValidCPUArchList(known, /*Only64Bit=*/true);
  } else if (triple.isAArch64()) {
    AArch64::fillValidCPUArchList(known);
  } else if (isCortexM(triple)) {
    ARM::fillValidCPUArchList(known);
    erase_if(known, [](StringRef name) { return !name.starts_with("cortex-m"); });
  } else {
    known = {"generic"};
  }
  if (!is_contained(known, cpu))
    throw UserError(
        formatv("'{0}' is not {1} processor{2}", cpu,
                isCortexM(triple) ? "a Cortex-M" : (triple.isWasm() ? "a " : "an ") + triple.getArchName().str(),
                formats::didYouMean(cpu, std::vector<std::string>(known.begin(), known.end()))));
}

const char *baselineCpu(const Triple &triple) {
  if (!isCortexM(triple))
    return triple.isX86() ? "x86-64" : "generic";
  switch (triple.getSubArch()) {
  case Triple::ARMSubArch_v6m: return "cortex-m0";
  case Triple::ARMSubArch_v7m: return "cortex-m3";
  case Triple::ARMSubArch_v7em: return "cortex-m4";
  case Triple::ARMSubArch_v8m_baseline: return "cortex-m23";
  case Triple::ARMSubArch_v8m_mainline: return "cortex-m33";
  case Triple::ARMSubArch_v8_1m_mainline: return "cortex-m55";
  default: throw UserError(formatv("'{0}' needs a --cpu, such as cortex-m4", triple.getArchName()));
  }
}

/// A virtual machine may hide features that its processor's name implies.
std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &[name, present] : sys::getHostCPUFeatures())
    features.push_back((present ? "+" : "-") + name.str());
  sort(features);
  return join(features, ",");
}

std::unique_ptr<MCSubtargetInfo> processorOf(const TargetModel &target) {
  Triple triple(target.triple);
  std::string error;
  return std::unique_ptr<MCSubtargetInfo>(
      TargetRegistry::lookupTarget(triple, error)->createMCSubtargetInfo(triple, target.cpu, target.features));
}

void describeX86(TargetModel &target) {
  if (target.features.empty()) {
    SmallVector<StringRef> features;
    X86::getFeaturesForCPU(target.cpu, features, /*NeedPlus=*/true);
    target.features = join(features, ",");
  }
  std::unique_ptr<MCSubtargetInfo> processor = processorOf(target);
  target.hasFma = processor->checkFeatures("+fma");
  target.hasRounding = processor->checkFeatures("+sse4.1");
  target.hasHalf = processor->checkFeatures("+f16c");
  target.hasAvx512 = processor->checkFeatures("+avx512f,+avx512vl,+avx512bw,+avx512dq");
  target.hasBf16 = target.hasAvx512 && processor->checkFeatures("+avx512bf16");
  target.vectorBytes = target.hasAvx512 ? 64 : processor->checkFeatures("+avx2") ? 32 : 16;
  target.vectorRegisters = target.hasAvx512 ? 32 : 16;
}

/// LLVM splits the kernels' vectors into scalars. It does without FMA, since for float64 LLVM would call a library
/// function that often rounds twice, and without Helium's vectors, which flush subnormal numbers to zero.
void describeCortexM(TargetModel &target) {
  Triple triple(target.triple);
  triple.setArchName(("thumb" + ARM::getSubArch(ARM::parseCPUArch(target.cpu))).str());
  target.triple = triple.str();
  target.features = passesFloatsInRegisters(triple) ? "-mve" : "+soft-float,-fpregs";
  if (passesFloatsInRegisters(triple) && !processorOf(target)->checkFeatures("+vfp2sp"))
    throw UserError(formatv("{0} has no floating-point unit, so its triple is arm-none-eabi", target.cpu));
}

/// For tests on a machine without AVX-512: its vector length, tiles and layouts, in AVX2's instructions.
constexpr StringLiteral emulatedAvx512 = "x86-64-v4-on-v3";

TargetModel emulateAvx512(TargetModel avx2) {
  TargetModel wide = TargetModel::find(avx2.triple, "x86-64-v4");
  avx2.vectorBytes = wide.vectorBytes;
  avx2.vectorRegisters = wide.vectorRegisters;
  // This changes no instruction, but tells its code from plain AVX2's in the cache.
  avx2.features += ",-avx512f";
  return avx2;
}

} // namespace

TargetModel TargetModel::baseline(const std::string &triple) { return find(triple, baselineCpu(findTriple(triple))); }

TargetModel TargetModel::find(const std::string &tripleName, const std::string &cpu) {
  if (cpu == emulatedAvx512)
    return emulateAvx512(find(tripleName, "x86-64-v3"));
  Triple triple = findTriple(tripleName);
  registerBackEnds(triple);
  TargetModel target{triple.str(), cpu};
  if ((cpu.empty() || cpu == "native") && triple.getArch() == Triple(sys::getProcessTriple()).getArch()) {
    target.cpu = sys::getHostCPUName();
    target.features = hostFeatures();
  } else if (cpu.empty()) {
    target.cpu = baselineCpu(triple);
  } else {
    checkCpu(triple, cpu);
  }

  if (triple.isX86()) {
    describeX86(target);
  } else if (triple.isAArch64()) {
    target.vectorRegisters = 32;
    target.hasFma = true;
  } else {
    target.pointerBytes = 4;
    target.freestanding = true;
    target.cores = 1;
    target.hasRounding = triple.isWasm();
    target.hasHalf = false;
    if (triple.isWasm())
      target.features = "+simd128";
    else
      describeCortexM(target);
  }
  return target;
}

} // namespace gradc
