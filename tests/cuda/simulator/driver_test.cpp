#include "tests/cuda/simulator/testing.h"

#include <fstream>

namespace simulator {
namespace {

using testing::ElementsAre;

constexpr const char *increment = "ld.global.b32 %r0, [%word]; add.s32 %r0, %r0, 1; st.global.b32 [%word], %r0;";

struct Planted {
  Planted(const char *name, const std::string &value) : name(name) { setenv(name, value.c_str(), 1); }
  ~Planted() { unsetenv(name); }
  const char *name;
};

TEST_F(Simulator, RefusesMisuse) {
  uint64_t address = 0;
  uint32_t word = 0;
  EXPECT_EQ(cuMemAlloc_v2(&address, 0), invalidValue);
  EXPECT_EQ(cuMemFree_v2(buffer + 4), invalidValue);
  EXPECT_EQ(cuMemcpyHtoDAsync_v2(buffer + bufferBytes - 2, &word, 4, nullptr), invalidValue);
  EXPECT_EQ(cuStreamBeginCapture_v2(nullptr, 1), captureUnsupported);
  Stream *stream = nullptr;
  cuStreamCreate(&stream, 1);
  cuStreamDestroy_v2(stream);
  EXPECT_EQ(cuStreamSynchronize(stream), invalidHandle);
  cuCtxPopCurrent_v2(&context);
  EXPECT_EQ(cuMemAlloc_v2(&address, 4), invalidContext);
}

TEST_F(Simulator, RefusesLaunchesPastTheLimits) {
  Function *function = load("");
  EXPECT_EQ(launch(function, 0, 256), invalidValue);
  EXPECT_EQ(launch(function, 1U << 31, 256), invalidValue);
  EXPECT_EQ(launch(function, 1, 257), invalidValue);
  EXPECT_EQ(launch(function, 1, 256, 48 << 10), success);
  EXPECT_EQ(launch(function, 1, 256, 99 << 10), invalidValue);
  Planted gpu("SIMULATOR_ARCHITECTURE", "86");
  EXPECT_EQ(cuFuncSetAttribute(function, 8, 100 << 10), invalidValue);
  EXPECT_EQ(cuFuncSetAttribute(function, 8, 99 << 10), success);
  EXPECT_EQ(launch(function, 1, 256, 99 << 10), success);

  std::string ptx = ".version 8.0 .target sm_80 .entry many(";
  for (int i = 0; i < 513; ++i)
    ptx += ".param .u64 p" + std::to_string(i) + ",";
  LoadedModule *module = nullptr;
  ASSERT_EQ(cuModuleLoadDataEx(&module, (ptx + ") { ret; }").c_str(), 0, nullptr, nullptr), success);
  ASSERT_EQ(cuModuleGetFunction(&function, module, "many"), success);
  EXPECT_EQ(launch(function, 1, 256), invalidValue);
}

TEST_F(Simulator, RunsAStreamOnlyWhenItIsWaitedFor) {
  Stream *stream = nullptr;
  cuStreamCreate(&stream, 1);
  void *pinned = nullptr;
  cuMemAllocHost_v2(&pinned, 4);
  uint32_t &locked = *static_cast<uint32_t *>(pinned), pageable = 1;
  locked = 1;
  cuMemcpyHtoDAsync_v2(buffer, &locked, 4, stream);
  cuMemcpyHtoDAsync_v2(buffer + 4, &pageable, 4, stream);
  locked = pageable = 2;
  EXPECT_THAT(download(2), ElementsAre(~0U, ~0U));
  cuStreamSynchronize(stream);
  EXPECT_THAT(download(2), ElementsAre(2, 1));
}

TEST_F(Simulator, GraphsKeepTheirArgumentsUntilUpdated) {
  Stream *stream = nullptr;
  cuStreamCreate(&stream, 1);
  Function *function = load(increment);
  auto capture = [&](int launches, uint64_t offset) {
    Graph *graph = nullptr;
    cuStreamBeginCapture_v2(stream, 1);
    buffer += offset;
    for (int i = 0; i < launches; ++i)
      launch(function, 1, 1, 0, stream);
    buffer -= offset;
    EXPECT_EQ(cuStreamSynchronize(stream), captureUnsupported);
    cuStreamEndCapture(stream, &graph);
    return graph;
  };
  upload({10, 20});
  Executable *executable = nullptr;
  ASSERT_EQ(cuGraphInstantiateWithFlags(&executable, capture(2, 0), 0), success);
  cuGraphLaunch(executable, nullptr);
  void *node = nullptr;
  int fault = 0;
  EXPECT_EQ(cuGraphExecUpdate(executable, capture(1, 4), &node, &fault), graphUpdateFailure);
  EXPECT_EQ(cuGraphExecUpdate(executable, capture(2, 4), &node, &fault), success);
  cuGraphLaunch(executable, nullptr);
  cuGraphLaunch(executable, nullptr);
  EXPECT_THAT(download(2), ElementsAre(12, 24));
}

TEST_F(Simulator, TakesFaultsFromTheEnvironment) {
  uint64_t address = 0;
  LoadedModule *module = nullptr;
  Planted failure("SIMULATOR_FAIL", "cuCtxSynchronize=719,cuInit=100"), memory("SIMULATOR_MEMORY", "5000");
  EXPECT_EQ(cuInit(0), 100);
  EXPECT_EQ(cuCtxSynchronize(), 719);
  EXPECT_EQ(cuMemAlloc_v2(&address, 1000), outOfMemory);
  EXPECT_EQ(cuMemAlloc_v2(&address, 900), success);
  Planted gpu("SIMULATOR_ARCHITECTURE", "75");
  EXPECT_EQ(cuModuleLoadDataEx(&module, ptxOf("").c_str(), 0, nullptr, nullptr), invalidPtx);
  Planted driver("SIMULATOR_VERSION", "11080");
  EXPECT_EQ(cuModuleLoadDataEx(&module, ptxOf("").c_str(), 0, nullptr, nullptr), unsupportedPtxVersion);
}

TEST_F(Simulator, LogsCallsAndKernels) {
  Function *function = load("");
  std::string path = testing::TempDir() + "simulator-" + std::to_string(getpid());
  Planted log("SIMULATOR_LOG", path);
  launch(function, 1, 1);
  cuCtxSynchronize();
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  std::remove(path.c_str());
  EXPECT_EQ(text, "cuLaunchKernel stream=0\ncuCtxSynchronize\nkernel test\n");
}

} // namespace
} // namespace simulator
