#include "runtime/core/processor.h"

#include "runtime/core/model.h"
#include "runtime/core/system.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

using namespace gradc::abi;

namespace gradc::core {
namespace {

class Processor {
public:
  Processor();

  const Feature *firstMissing(const Program &candidate) const {
    for (const Feature &feature : candidate.needs)
      if ((words[feature.word] & feature.bits) != feature.bits)
        return &feature;
    return nullptr;
  }

private:
  uint64_t words[featureWords] = {};
};

[[gnu::noinline]] Processor::Processor() {
#ifdef __x86_64__
  // A virtual machine takes microseconds over each cpuid, so every leaf is read once.
  unsigned leaves = 0, a = 0, b = 0, c = 0, d = 0;
  __cpuid(0, leaves, b, c, d);
  __cpuid(0x80000001, a, b, words[extendedEcx], d);
  __cpuid(1, a, b, words[leaf1Ecx], d);
  if (words[leaf1Ecx] & bit_OSXSAVE)
    asm("xgetbv" : "=a"(words[xcr0]), "=d"(d) : "c"(0));
  if (leaves < 7)
    return;
  __cpuid_count(7, 0, a, words[leaf7Ebx], words[leaf7Ecx], words[leaf7Edx]);
  if (a >= 1)
    __cpuid_count(7, 1, words[leaf7Sub1Eax], b, c, words[leaf7Sub1Edx]);
  if (leaves >= 0x24 && (words[leaf7Sub1Edx] & bit_AVX10)) {
    __cpuid_count(0x24, 0, a, b, c, d);
    words[avx10Versions] = (uint64_t{2} << (b & 0x3f)) - 1;
  }
#elif defined(__aarch64__)
  words[hwcap] = system::getauxval(system::capabilities);
  words[hwcap2] = system::getauxval(system::moreCapabilities);
#endif
}

} // namespace

int checkProcessor(Model *model) {
  // With several programs, `gradc_describe` has given the first if there is none that runs here.
  if (program.needs.size == 0 || &programOf(model) != &program)
    return ok;
  Processor processor;
  const Feature *missing = nullptr;
  for (const Program *candidate = &program; candidate; candidate = candidate->fallback)
    if (missing = processor.firstMissing(*candidate); !missing)
      return ok;
  return fail(model, unsupportedProcessor,
              "this processor lacks instructions of %, which the model was compiled for: it has no %; compile it again "
              "here, or with --cpu",
              program.targets, missing->name);
}

} // namespace gradc::core

const Program *gradc_describe() {
  using namespace gradc::core;
  if (!program.fallback)
    return &program;
  Processor processor;
  for (const Program *candidate = &program; candidate; candidate = candidate->fallback)
    if (!processor.firstMissing(*candidate))
      return candidate;
  return &program;
}
