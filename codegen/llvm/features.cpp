#include "codegen/llvm/features.h"

#include "codegen/llvm/backend.h"

#include "llvm/MC/MCSubtargetInfo.h"

using namespace llvm;

namespace gradc::machine {
namespace {

using enum abi::FeatureWord;

constexpr uint64_t bit(int number) { return uint64_t{1} << number; }

// These hold what LLVM may choose by itself for arithmetic and for moving data. A processor that lacks only what takes
// an intrinsic, such as AES or a system instruction, runs the code all the same.
constexpr abi::Feature x86Features[] = {
    {"sse3", leaf1Ecx, bit(0)},
    {"ssse3", leaf1Ecx, bit(9)},
    {"sse4.1", leaf1Ecx, bit(19)},
    {"sse4.2", leaf1Ecx, bit(20)},
    {"popcnt", leaf1Ecx, bit(23)},
    {"sahf", extendedEcx, bit(0)},
    {"avx", leaf1Ecx, bit(28)},
    {"avx", xcr0, bit(1) | bit(2)},
    {"avx2", leaf7Ebx, bit(5)},
    {"fma", leaf1Ecx, bit(12)},
    {"f16c", leaf1Ecx, bit(29)},
    {"movbe", leaf1Ecx, bit(22)},
    {"bmi", leaf7Ebx, bit(3)},
    {"bmi2", leaf7Ebx, bit(8)},
    {"lzcnt", extendedEcx, bit(5)},
    {"avx512f", leaf7Ebx, bit(16)},
    {"avx512f", xcr0, bit(5) | bit(6) | bit(7)},
    {"avx512dq", leaf7Ebx, bit(17)},
    {"avx512ifma", leaf7Ebx, bit(21)},
    {"avx512cd", leaf7Ebx, bit(28)},
    {"avx512bw", leaf7Ebx, bit(30)},
    {"avx512vl", leaf7Ebx, bit(31)},
    {"avx512vbmi", leaf7Ecx, bit(1)},
    {"avx512vbmi2", leaf7Ecx, bit(6)},
    {"gfni", leaf7Ecx, bit(8)},
    {"avx512vnni", leaf7Ecx, bit(11)},
    {"avx512bitalg", leaf7Ecx, bit(12)},
    {"avx512vpopcntdq", leaf7Ecx, bit(14)},
    {"avx512fp16", leaf7Edx, bit(23)},
    {"avxvnni", leaf7Sub1Eax, bit(4)},
    {"avx512bf16", leaf7Sub1Eax, bit(5)},
    {"avxifma", leaf7Sub1Eax, bit(23)},
    {"avxvnniint8", leaf7Sub1Edx, bit(4)},
    {"avxneconvert", leaf7Sub1Edx, bit(5)},
    {"avxvnniint16", leaf7Sub1Edx, bit(10)},
    {"avx10.2", avx10Versions, bit(2)},
    {"egpr", leaf7Sub1Edx, bit(21)},
    {"egpr", xcr0, bit(19)},
    {"sse4a", extendedEcx, bit(6)},
    {"xop", extendedEcx, bit(11)},
    {"fma4", extendedEcx, bit(16)},
    {"tbm", extendedEcx, bit(21)},
};

constexpr abi::Feature aarch64Features[] = {
    {"lse", hwcap, bit(8)},      {"fullfp16", hwcap, bit(9) | bit(10)},
    {"rdm", hwcap, bit(12)},     {"complxnum", hwcap, bit(14)},
    {"rcpc", hwcap, bit(15)},    {"sha3", hwcap, bit(17)},
    {"dotprod", hwcap, bit(20)}, {"sve", hwcap, bit(22)},
    {"fp16fml", hwcap, bit(23)}, {"rcpc-immo", hwcap, bit(26)},
    {"sve2", hwcap2, bit(1)},    {"fptoint", hwcap2, bit(8)},
    {"i8mm", hwcap2, bit(13)},   {"bf16", hwcap2, bit(14)},
    {"cssc", hwcap2, bit(34)},   {"sve2p1", hwcap2, bit(36)},
    {"mops", hwcap2, bit(43)},
};

} // namespace

std::vector<abi::Feature> featuresOf(const TargetModel &target) {
  std::unique_ptr<TargetMachine> machine = createMachine(target);
  const Triple &triple = machine->getTargetTriple();
  ArrayRef<abi::Feature> known;
  if (triple.isX86())
    known = x86Features;
  else if (triple.isAArch64())
    known = aarch64Features;
  std::vector<abi::Feature> features;
  for (const abi::Feature &feature : known)
    if (machine->getMCSubtargetInfo()->checkFeatures(std::string("+") + feature.name))
      features.push_back(feature);
  return features;
}

void sortBestFirst(std::vector<TargetModel> &targets) {
  std::ranges::stable_sort(targets, std::greater(), [](const TargetModel &target) {
    return std::pair(target.vectorBytes, featuresOf(target).size());
  });
}

} // namespace gradc::machine
