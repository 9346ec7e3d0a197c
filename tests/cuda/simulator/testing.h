// A current context, and kernels made from a few lines of PTX.
#pragma once

#include "tests/cuda/simulator/driver.h"

#include <gmock/gmock.h>

namespace simulator {

using Words = std::vector<uint32_t>;

class Simulator : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), success);
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), success);
    ASSERT_EQ(cuCtxPushCurrent_v2(context), success);
    ASSERT_EQ(cuMemAlloc_v2(&buffer, bufferBytes), success);
  }
  void TearDown() override {
    cuCtxPopCurrent_v2(&context);
    cuDevicePrimaryCtxRelease_v2(0);
  }

  /// `body` starts on line 5, with the thread in %t, the buffer in %buffer, and the addresses of the thread's own word
  /// of the buffer and of shared memory in %word and %slot.
  static std::string ptxOf(const std::string &body) {
    return ".version 8.0 .target sm_80 .address_size 64 .extern .shared .align 16 .b8 dynamic[];\n"
           ".visible .entry test(.param .u64 .ptr .align 1 argument) .maxntid 256 { .local .align 4 .b8 depot[8];\n"
           ".reg .pred %p<4>; .reg .b16 %rs<4>; .reg .b32 %r<16>, %t; .reg .b64 %rd<4>, %buffer, %word, %slot;\n"
           "mov.u32 %t, %tid.x; ld.param.b64 %buffer, [argument]; mad.wide.u32 %word, %t, 4, %buffer; "
           "mad.wide.u32 %slot, %t, 4, dynamic;\n" +
           body + "\nret; }";
  }

  /// Null if it is refused.
  static Function *load(const std::string &body) {
    LoadedModule *module = nullptr;
    Function *function = nullptr;
    if (cuModuleLoadDataEx(&module, ptxOf(body).c_str(), 0, nullptr, nullptr) == success)
      cuModuleGetFunction(&function, module, "test");
    return function;
  }

  Result launch(Function *function, unsigned blocks, unsigned threads, unsigned sharedBytes = 1024,
                Stream *stream = nullptr) {
    void *arguments[] = {&buffer};
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, sharedBytes, stream, arguments, nullptr);
  }

  void upload(const Words &words) {
    EXPECT_EQ(cuMemcpyHtoDAsync_v2(buffer, words.data(), 4 * words.size(), nullptr), 0);
  }

  Words download(size_t count) {
    Words words(count);
    EXPECT_EQ(cuMemcpyDtoHAsync_v2(words.data(), buffer, 4 * count, nullptr), success);
    EXPECT_EQ(cuStreamSynchronize(nullptr), success);
    return words;
  }

  static constexpr size_t bufferBytes = 4096;
  Context *context = nullptr;
  uint64_t buffer = 0;
};

} // namespace simulator
