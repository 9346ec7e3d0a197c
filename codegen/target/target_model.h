// The processor or GPU that code is generated for. costs.h derives every threshold and cost formula from this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gradc {

namespace cuda {

/// The threads of every block, all along x, and those of a warp.
constexpr int64_t blockThreads = 256, warpThreads = 32;
/// The widest access of a thread.
constexpr int64_t accessBytes = 16;

/// What float32 contractions multiply in. Their sums are always float32.
enum class Precision { float32, tf32, bf16 };

struct Gpu {
  /// 80 for sm_80.
  int architecture = 80;
  Precision precision = Precision::float32;
  /// Those of a large GPU.
  int64_t multiprocessors = 128;
  /// What every supported GPU can give a block.
  int64_t sharedBytes = 99 << 10;
};

} // namespace cuda

struct TargetModel {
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

  /// The caches of one core, and its share of the last level. They are those of a typical recent core and not this
  /// machine's, so that a model for one `--cpu` gives the same bits wherever it is compiled.
  int64_t lineBytes = 64, l1Bytes = 32 << 10, l2Bytes = 1 << 20, l3Bytes = 16 << 20;
  /// How many cores a large kernel should be able to keep busy. It is not the number of threads that will run, which
  /// no decision may depend on.
  int64_t cores = 64;

  /// With this, the kernels are for a GPU, and a "vector" is what one thread holds.
  std::optional<cuda::Gpu> gpu;

  static TargetModel forGpu(const cuda::Gpu &gpu) {
    return {.vectorBytes = cuda::accessBytes, .hasFma = true, .gpu = gpu};
  }
  /// Empty names mean this machine's. Throws UserError for a name that LLVM does not know.
  static TargetModel find(const std::string &triple, const std::string &cpu);
  /// What every processor of the triple can run.
  static TargetModel baseline(const std::string &triple);
};

} // namespace gradc
