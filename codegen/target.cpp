#include "codegen/target.h"

#include "ir/error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace llvm;

namespace gradc {
namespace {

void registerBackEnds() {
  [[maybe_unused]] static const bool once = [] {
    for (auto initialize :
         {LLVMInitializeX86TargetInfo, LLVMInitializeX86Target, LLVMInitializeX86TargetMC, LLVMInitializeX86AsmPrinter,
          LLVMInitializeX86AsmParser, LLVMInitializeAArch64TargetInfo, LLVMInitializeAArch64Target,
          LLVMInitializeAArch64TargetMC, LLVMInitializeAArch64AsmPrinter, LLVMInitializeAArch64AsmParser})
      initialize();
    return true;
  }();
}

Triple findTriple(const std::string &name) {
  Triple triple(Triple::normalize(name.empty() ? sys::getProcessTriple() : name));
  bool known = triple.getArch() == Triple::x86_64 || triple.getArch() == Triple::aarch64;
  if (!known || !triple.isOSLinux() || !triple.isOSBinFormatELF() || triple.isX32() ||
      triple.getEnvironment() == Triple::GNUILP32)
    throw UserError(formatv("cannot compile for '{0}'; the triples are x86_64-linux-gnu and aarch64-linux-gnu", name));
  return triple;
}

void checkCpu(const Triple &triple, StringRef cpu) {
  SmallVector<StringRef> known;
  if (triple.isX86())
    X86::fillValidCPUArchList(known, /*Only64Bit=*/true);
  else
    AArch64::fillValidCPUArchList(known);
  if (!is_contained(known, cpu))
    throw UserError(formatv(
        "'{0}' is not an {1} processor; did you mean '{2}'?", cpu, triple.getArchName(),
        *min_element(known, [&](StringRef a, StringRef b) { return cpu.edit_distance(a) < cpu.edit_distance(b); })));
}

const char *baselineCpu(const Triple &triple) { return triple.isX86() ? "x86-64" : "generic"; }

/// A virtual machine may hide features that its processor's name implies.
std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &[name, present] : sys::getHostCPUFeatures())
    features.push_back((present ? "+" : "-") + name.str());
  sort(features);
  return join(features, ",");
}

} // namespace

Target Target::baseline(const std::string &triple) { return find(triple, baselineCpu(findTriple(triple))); }

Target Target::find(const std::string &tripleName, const std::string &cpu) {
  registerBackEnds();
  Triple triple = findTriple(tripleName);
  Target target{triple.str(), cpu};
  if ((cpu.empty() || cpu == "native") && triple.getArch() == Triple(sys::getProcessTriple()).getArch()) {
    target.cpu = sys::getHostCPUName();
    target.features = hostFeatures();
  } else if (cpu.empty()) {
    target.cpu = baselineCpu(triple);
  } else {
    checkCpu(triple, cpu);
    if (triple.isX86()) {
      SmallVector<StringRef> features;
      X86::getFeaturesForCPU(cpu, features, /*NeedPlus=*/true);
      target.features = join(features, ",");
    }
  }
  if (triple.isAArch64()) {
    target.vectorRegisters = 32;
    target.hasFma = true;
    return target;
  }

  std::string error;
  std::unique_ptr<MCSubtargetInfo> processor(
      TargetRegistry::lookupTarget(triple, error)->createMCSubtargetInfo(triple, target.cpu, target.features));
  target.hasFma = processor->checkFeatures("+fma");
  target.hasRounding = processor->checkFeatures("+sse4.1");
  target.hasHalf = processor->checkFeatures("+f16c");
  target.hasAvx512 = processor->checkFeatures("+avx512f,+avx512vl,+avx512bw,+avx512dq");
  target.hasBf16 = target.hasAvx512 && processor->checkFeatures("+avx512bf16");
  target.vectorBytes = target.hasAvx512 ? 64 : processor->checkFeatures("+avx2") ? 32 : 16;
  target.vectorRegisters = target.hasAvx512 ? 32 : 16;
  return target;
}

} // namespace gradc
