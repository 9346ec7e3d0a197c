// The processor that code is generated for.
#pragma once

#include <cstdint>
#include <string>

namespace gradc {

struct Target {
  /// As LLVM spells them.
  std::string triple, cpu, features;
  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;
  int pointerBytes = 8;
  /// There is no operating system, so models have no threads, files or memory of their own.
  bool freestanding = false;
  bool hasFma = false;
  /// Instructions that round to whole numbers, and that convert float16. LLVM would otherwise call a library.
  bool hasRounding = true, hasHalf = true;
  /// Masked loads and stores, mask registers, `scalef` and `getexp`.
  bool hasAvx512 = false;
  bool hasBf16 = false;
  /// Large float32 contractions round their factors to bfloat16, for the dot product that `hasBf16` stands for.
  bool multipliesInBf16 = false;

  /// Empty names mean this machine's. Throws UserError for a name that LLVM does not know.
  static Target find(const std::string &triple, const std::string &cpu);
  /// What every processor of the triple can run.
  static Target baseline(const std::string &triple);
};

} // namespace gradc
