// The runtime core, under a program written by hand.
#include "runtime/core/float_mode.h"
#include "runtime/core/pool.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cfloat>
#include <chrono>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace gradc::abi;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {

constexpr int64_t scratchBytes = 100;

/// Adds one to each task's counter, by way of scratch memory that no other thread may touch meanwhile.
void countTasks(void *const *buffers, char *scratch, int64_t begin, int64_t end) {
  ASSERT_EQ(reinterpret_cast<uintptr_t>(scratch) % 64, 0);
  auto *own = reinterpret_cast<volatile int64_t *>(scratch);
  auto *counters = static_cast<int64_t *>(buffers[0]);
  for (int64_t task = begin; task < end; ++task) {
    *own = counters[task];
    counters[task] = *own + 1;
  }
}

/// Takes a number of tasks, and their counters. A negative number fails a check.
void runTasks(Frame *frame, void *const *tensors) {
  int64_t tasks = *static_cast<int64_t *>(tensors[0]);
  if (tasks < 0)
    frame->failure = 0;
  else
    gradc_parallel(frame, countTasks, tensors + 1, tasks);
}

/// Each of two tasks ends only when the other has begun.
void meet(Frame *frame, void *const *) {
  std::atomic<int> arrived = 0;
  void *buffers[] = {&arrived};
  Kernel kernel = [](void *const *shared, char *, int64_t, int64_t) {
    auto &count = *static_cast<std::atomic<int> *>(shared[0]);
    for (++count; count < 2;)
      std::this_thread::yield();
  };
  gradc_parallel(frame, kernel, buffers, 2);
}

/// Copies the bytes of `w` out, as they are kept.
void dump(Frame *frame, void *const *tensors) { std::copy_n(frame->state + 16, 16, static_cast<char *>(tensors[0])); }

constexpr int64_t matrixShape[] = {2, 3}, transposedPadded[] = {1, 3}, groups[] = {2}, dense[] = {1};
constexpr char matrixStart[] = {1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0}, half[] = {0, 0, 0, 0, 0, 0, '\xe0', '\x3f'};
constexpr State states[] = {
    {{"w", DType::int16, {matrixShape, 2}}, Role::parameter, 16, {matrixShape, 2}, transposedPadded, {matrixStart, 12}},
    {{learningRateState, DType::float64, {groups, 1}}, Role::optimizer, 64, {groups, 1}, dense, {half, 8}},
    {{seedState, DType::int64, {}}, Role::random, 128, {}, nullptr, {}},
};
constexpr Tensor tensors[] = {{"tasks", DType::int64, {}}, {"counters", DType::int64, {groups, 1}}};
enum EntryIndex { runTasksEntry, meetEntry, dumpEntry };
constexpr Argument arguments[] = {{8, -1}, {16, -1}};
constexpr int64_t sizes[] = {10};
constexpr Entry entries[] = {{"run", {tensors, 1}, {tensors + 1, 1}, runTasks, arguments, runTasksEntry, sizes, -1, ""},
                             {"meet", {}, {}, meet, nullptr, meetEntry, sizes, -1, ""},
                             {"dump", {}, {}, dump, nullptr, dumpEntry, sizes, -1, ""}};
constexpr Dim dims[] = {{"batch", 10, {sizes, 1}}};
constexpr const char *checks[] = {"negative"};

} // namespace

extern "C" const Program gradc_program = {.dims = {dims, 1},
                                          .states = {states, 3},
                                          .entries = {entries, 3},
                                          .specializations = {entries, 3},
                                          .checks = {checks, 1},
                                          .stateBytes = 136,
                                          .arenaBytes = 1,
                                          .scratchBytes = scratchBytes,
                                          .parallel = 1};

namespace {

class Core : public testing::Test {
protected:
  void SetUp() override { ASSERT_EQ(gradc_create(&model), ok); }
  void TearDown() override { gradc_destroy(model); }

  int run(int64_t tasks, int64_t *counters, const int64_t *sizes = nullptr) {
    void *arguments[] = {&tasks, counters};
    return gradc_call(model, runTasksEntry, sizes, arguments);
  }

  template <typename T>
  std::vector<T> get(const char *name, size_t count) {
    std::vector<T> values(count);
    EXPECT_EQ(gradc_get_state(model, name, values.data(), count * sizeof(T)), ok);
    return values;
  }

  Model *model = nullptr;
};

TEST_F(Core, EveryTaskRunsOnceAtAnyThreadCount) {
  for (int threads : {1, 2, 3, 7, 0}) {
    ASSERT_EQ(gradc_set_threads(model, threads), ok);
    for (int64_t tasks : {0, 1, 2, 3, 5, 8, 17, 64, 1000}) {
      constexpr int calls = 300;
      std::vector<int64_t> counters(tasks + 2);
      counters[tasks] = counters[tasks + 1] = calls;
      for (int call = 0; call < calls; ++call)
        ASSERT_EQ(run(tasks, counters.data()), ok);
      ASSERT_THAT(counters, Each(calls)) << threads << " threads, " << tasks << " tasks";
    }
  }
}

// A model starts no more threads than it has processors, so only the pool itself can be given these.
TEST(Pool, EveryTaskRunsOnceOnManyThreads) {
  for (auto [shares, threads] : {std::pair(3, 3), {9, 9}, {20, 20}, {20, 3}, {64, 5}}) {
    Pool *pool = gradc::core::startPool(shares, threads, scratchBytes);
    alignas(64) char scratch[scratchBytes];
    std::vector<int64_t> counters(1000), expected(1000);
    void *buffers[] = {counters.data()};
    // The number of shares changes from job to job.
    for (int round = 0; round < 20; ++round) {
      for (int64_t tasks : {2, 1000, 9, 17, 3, 64, 8, 65}) {
        gradc_parallel_on(pool, countTasks, buffers, scratch, tasks);
        std::for_each_n(expected.begin(), tasks, [](int64_t &count) { ++count; });
        ASSERT_EQ(counters, expected) << shares << " shares, " << threads << " threads, " << tasks << " tasks";
      }
    }
    gradc::core::stopPool(pool);
  }
}

TEST(Pool, ALoopOfFewStepsSharesOutItsKernels) {
  Pool *pool = gradc::core::startPool(8, 2, 0);
  Frame frame{.pool = pool};
  for (auto [steps, inner] : {std::pair<int64_t, void *>(4, pool), {5, nullptr}}) {
    std::atomic<int64_t> done = 0;
    void *buffers[] = {&done, &done};
    Kernel kernel = [](void *const *shared, char *, int64_t begin, int64_t end) {
      *static_cast<std::atomic<int64_t> *>(shared[1]) += end - begin;
    };
    gradc_parallel_steps(&frame, kernel, buffers, steps);
    EXPECT_EQ(buffers[0], inner);
    EXPECT_EQ(done, steps);
  }
  gradc::core::stopPool(pool);
}

TEST_F(Core, ASleepingWorkerIsWoken) {
  ASSERT_EQ(gradc_set_threads(model, 2), ok);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_EQ(gradc_call(model, meetEntry, nullptr, nullptr), ok);
  }
}

TEST(Pool, WorkersFollowTheCallersFloatingPointMode) {
#ifdef __aarch64__
  constexpr uint64_t flushToZero = 1 << 24;
#else
  constexpr uint64_t flushToZero = 1 << 15;
#endif
  // The two tasks wait for each other, so a worker does one of them.
  Kernel kernel = [](void *const *shared, char *, int64_t task, int64_t) {
    auto &count = *static_cast<std::atomic<int> *>(shared[0]);
    for (++count; count < 2;)
      std::this_thread::yield();
    volatile float smallest = FLT_MIN, one = 1;
    static_cast<float *>(shared[1])[task] = smallest / 2;
    static_cast<float *>(shared[2])[task] = one + smallest;
  };
  Pool *pool = gradc::core::startPool(2, 2, 0);
  uint64_t usual = gradc::core::floatMode();
  for (auto [flushes, roundsUp] : {std::pair(false, false), {true, false}, {false, true}, {false, false}}) {
    std::atomic<int> arrived = 0;
    float halves[2], sums[2];
    void *buffers[] = {&arrived, halves, sums};
    Frame frame{.pool = pool};
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    gradc::core::setFloatMode(usual | (flushes ? flushToZero : 0));
    std::fesetround(roundsUp ? FE_UPWARD : FE_TONEAREST);
    gradc_parallel(&frame, kernel, buffers, 2);
    std::fesetenv(FE_DFL_ENV);
    EXPECT_THAT(halves, Each(flushes ? 0 : FLT_MIN / 2));
    EXPECT_THAT(sums, Each(roundsUp ? 1 + FLT_EPSILON : 1));
  }
  gradc::core::stopPool(pool);
}

TEST_F(Core, AForkedChildCallsAndStartsThreadsAndDestroys) {
  ASSERT_EQ(gradc_set_threads(model, 3), ok);
  for (int threads : {3, 1, -1}) {
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      int64_t counters[9] = {};
      bool works = run(9, counters) == ok;
      // A thread of the child's own may get the handle that one of the parent's workers had.
      std::thread([] { pause(); }).detach();
      works &= threads < 0 || gradc_set_threads(model, threads) == ok;
      works &= run(9, counters) == ok && std::ranges::count(counters, 2) == 9;
      gradc_destroy(model);
      _exit(works ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0) << threads << " threads";
  }
}

TEST_F(Core, StateIsSeenInPyTorchsLayout) {
  EXPECT_THAT(get<int16_t>("w", 6), ElementsAre(1, 2, 3, 4, 5, 6));
  const int16_t next[] = {10, 20, 30, 40, 50, 60};
  ASSERT_EQ(gradc_set_state(model, "w", next, sizeof next), ok);
  int16_t kept[8];
  void *output = kept;
  ASSERT_EQ(gradc_call(model, dumpEntry, nullptr, &output), ok);
  EXPECT_THAT(kept, ElementsAre(10, 40, 0, 20, 50, 0, 30, 60));
}

TEST_F(Core, ResetRestoresTheStartAndSetsTheSeed) {
  ASSERT_EQ(gradc_set_learning_rate(model, 0.25), ok);
  EXPECT_THAT(get<double>(learningRateState, 2), ElementsAre(0.25, 0.25));
  ASSERT_EQ(gradc_reset(model, 7), ok);
  EXPECT_THAT(get<double>(learningRateState, 2), ElementsAre(0.5, 0.5));
  EXPECT_THAT(get<int64_t>(seedState, 1), ElementsAre(7));
}

TEST_F(Core, AFailedCheckGivesItsMessageAndDoesNotLinger) {
  int64_t counters[2] = {};
  EXPECT_EQ(run(-1, counters), checkFailed);
  EXPECT_STREQ(gradc_error(model), "negative");
  EXPECT_EQ(run(1, counters), ok);
}

TEST_F(Core, BadArgumentsAreNamed) {
  auto refused = [&](int status, const char *words) {
    EXPECT_EQ(status, badArgument);
    EXPECT_THAT(gradc_error(model), HasSubstr(words));
  };
  int64_t number = 12;
  refused(run(1, &number, &number), "'batch' is 12, but the model was compiled for 10");
  refused(run(1, nullptr), "'counters' is a null pointer");
  refused(gradc_call(model, 3, nullptr, nullptr), "no entry point 3");
  refused(gradc_get_state(model, "v", &number, 8), "no state called 'v'");
  refused(gradc_set_state(model, "w", &number, 8), "takes 12 bytes, not 8");
  refused(gradc_set_learning_rate(model, -1), "not negative");
  refused(gradc_set_threads(model, -1), "not -1");
}

} // namespace
