// Fork and join for kernels that take microseconds.
//
// Each thread has a contiguous share of a job's tasks, the same from kernel to kernel, so that its rows stay in its
// cache. It claims three quarters of that share, and then the rest. Rows that change cores are slow both now and in the
// next kernel, so a thread helps another only after some waiting. The caller takes at once any share that has not been
// begun, so it never waits for a thread that is asleep or has no processor.
#include "runtime/core/pool.h"

#include "runtime/core/float_mode.h"
#include "runtime/core/memory.h"
#include "runtime/core/system.h"

namespace gradc::core {
namespace {

constexpr int64_t chunksPerShare = 2;
/// How many others a worker helps. If all looked at every share, the traffic would grow with the square of the threads.
constexpr int neighbours = 4;
/// Waking a sleeper takes as long as several kernels, so workers stay awake through the gaps in and between calls.
constexpr int64_t patienceNanoseconds = 1'000'000;
constexpr int spinsPerLook = 512, looksBeforeHelping = 2;

template <typename T>
class Atomic {
public:
  T load(int order = __ATOMIC_ACQUIRE) const { return __atomic_load_n(&value, order); }
  void store(T next, int order = __ATOMIC_RELEASE) { __atomic_store_n(&value, next, order); }
  void add(T more) { __atomic_fetch_add(&value, more, __ATOMIC_RELEASE); }
  /// On failure, `expected` becomes the present value.
  bool replace(T &expected, T next) {
    return __atomic_compare_exchange_n(&value, &expected, next, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  }

private:
  T value;
};

void relax() {
#ifdef __aarch64__
  asm volatile("isb");
#else
  __builtin_ia32_pause();
#endif
}

struct Job {
  int64_t number;
  abi::Kernel kernel;
  void *const *buffers;
  int64_t tasks;
};

struct Worker {
  /// Chunks of this share claimed so far, over all jobs. As it never goes back, a late thread's claim on an old job
  /// fails, and a new job has nothing to reset.
  alignas(lineBytes) Atomic<int64_t> claimed;
  alignas(lineBytes) abi::Pool *pool;
  int index;
  char *scratch;
  system::Thread thread;
};

} // namespace
} // namespace gradc::core

using namespace gradc::core;

/// It lives in zeroed memory, followed by its workers and their scratch memory. Worker 0 is the caller.
class gradc::abi::Pool {
public:
  static Pool *start(int threads, int64_t scratchBytes) {
    int64_t listBytes = sizeof(Pool) + threads * sizeof(Worker);
    Region region = Region::map(listBytes + (threads - 1) * roundUp(scratchBytes));
    if (!region.start)
      return nullptr;
    auto *pool = reinterpret_cast<Pool *>(region.start);
    pool->region = region;
    pool->threads = threads;
    pool->process = system::getpid();
    for (int i = 1; i < threads; ++i) {
      Worker &worker = pool->worker(i);
      worker.pool = pool;
      worker.index = i;
      worker.scratch = region.start + listBytes + (i - 1) * roundUp(scratchBytes);
      if (system::pthread_create(&worker.thread, nullptr, serve, &worker) != 0) {
        pool->stop();
        return nullptr;
      }
      pool->started = i;
    }
    return pool;
  }

  void stop() {
    posted.store(stopping, __ATOMIC_SEQ_CST);
    wake();
    // A forked child has a copy of the pool, but none of its threads.
    for (int i = 1; i <= started && system::getpid() == process; ++i)
      system::pthread_join(worker(i).thread, nullptr);
    Region(region).unmap();
  }

  void run(Kernel newKernel, void *const *newBuffers, int64_t newTasks, char *scratch) {
    Job job{++jobs, newKernel, newBuffers, newTasks};
    kernel.store(job.kernel);
    buffers.store(job.buffers);
    tasks.store(job.tasks);
    callersMode.store(floatMode());
    posted.store(job.number);
    // With no fence this can miss a worker that is just falling asleep, and then the next job wakes it.
    if (asleep.load(__ATOMIC_RELAXED))
      wake();

    delegated += job.tasks;
    for (int share = 0; share < threads; ++share)
      if (share == 0 || worker(share).claimed.load() <= (job.number - 1) * chunksPerShare)
        delegated -= drain(job, share, scratch);
    for (int64_t spins = 1; finished.load() != delegated; ++spins) {
      relax();
      for (int share = 1; spins == looksBeforeHelping * spinsPerLook && share < threads; ++share)
        delegated -= drain(job, share, scratch);
      if (spins % (8 * spinsPerLook) == 0)
        system::sched_yield();
    }
  }

  alignas(lineBytes) AdaptiveThreading threading[32];

private:
  static constexpr int64_t stopping = -1;

  Worker &worker(int index) { return reinterpret_cast<Worker *>(this + 1)[index]; }

  /// Does what is left of one share, and returns how many tasks that was.
  int64_t drain(const Job &job, int share, char *scratch) {
    int64_t end = job.tasks * (share + 1) / threads, size = end - job.tasks * share / threads;
    int64_t limit = job.number * chunksPerShare, done = 0;
    Atomic<int64_t> &claimed = worker(share).claimed;
    for (int64_t next = claimed.load(); next < limit;) {
      int64_t remaining = next + 1 == limit ? size / 4 : size, after = next + 1 == limit ? 0 : size / 4;
      int64_t following = after == 0 ? limit : next + 1;
      if (!claimed.replace(next, following))
        continue;
      if (remaining > 0)
        job.kernel(job.buffers, scratch, end - remaining, end - after);
      done += remaining - after;
      next = following;
    }
    return done;
  }

  static void *serve(void *argument) {
    Worker &self = *static_cast<Worker *>(argument);
    Pool &pool = *self.pool;
    uint64_t ownMode = floatMode();
    for (int64_t number = 0; (number = pool.awaitJobAfter(number)) != stopping;) {
      // These may already belong to a later job, but then no claim succeeds.
      Job job{number, pool.kernel.load(), pool.buffers.load(), pool.tasks.load()};
      __builtin_prefetch(static_cast<const void *>(job.buffers));
      // A task's bits must not depend on which thread takes it.
      if (uint64_t mode = pool.callersMode.load(); mode != ownMode)
        setFloatMode(ownMode = mode);
      for (int step = 0; step <= neighbours && step < pool.threads; ++step) {
        if (int64_t done = pool.drain(job, (self.index + step) % pool.threads, self.scratch))
          pool.finished.add(done);
        if (step == 0 && pool.watch(number, looksBeforeHelping * spinsPerLook) != number)
          break;
      }
    }
    return nullptr;
  }

  /// The number of the job after `last`, or `last` if none comes so soon.
  int64_t watch(int64_t last, int spins) {
    for (; spins > 0; --spins) {
      if (int64_t number = posted.load(); number != last)
        return number;
      relax();
    }
    return last;
  }

  int64_t awaitJobAfter(int64_t last) {
    for (int64_t deadline = 0;;) {
      if (int64_t number = watch(last, spinsPerLook); number != last)
        return number;
      if (deadline == 0) {
        deadline = system::nanoseconds() + patienceNanoseconds;
      } else if (system::nanoseconds() > deadline) {
        asleep.store(1, __ATOMIC_SEQ_CST);
        if (posted.load(__ATOMIC_SEQ_CST) == last)
          system::syscall(system::futexCall, &asleep, system::futexWait, 1, nullptr);
      }
    }
  }

  void wake() {
    asleep.store(0, __ATOMIC_SEQ_CST);
    system::syscall(system::futexCall, &asleep, system::futexWake, INT32_MAX);
  }

  // The line that workers watch holds the whole job.
  alignas(lineBytes) Atomic<int64_t> posted;
  Atomic<Kernel> kernel;
  Atomic<void *const *> buffers;
  Atomic<int64_t> tasks;
  Atomic<uint64_t> callersMode;

  /// Tasks that workers have done, over all jobs.
  alignas(lineBytes) Atomic<int64_t> finished;

  // Seldom written.
  alignas(lineBytes) Atomic<int32_t> asleep;
  int threads, started, process;
  Region region;

  // The caller's own: jobs posted, and tasks that workers have claimed.
  alignas(lineBytes) int64_t jobs;
  int64_t delegated;
};

namespace gradc::core {

abi::Pool *startPool(int threads, int64_t scratchBytes) { return abi::Pool::start(threads, scratchBytes); }

AdaptiveThreading &threadingOf(abi::Pool *pool, int64_t entry) { return pool->threading[entry % (sizeof pool->threading / sizeof(AdaptiveThreading))]; }

void stopPool(abi::Pool *pool) { pool->stop(); }

} // namespace gradc::core

[[gnu::noinline]] void gradc_parallel(gradc::abi::Frame *frame, gradc::abi::Kernel kernel, void *const *buffers,
                                      int64_t tasks) {
  if (frame->pool && tasks > 1)
    frame->pool->run(kernel, buffers, tasks, frame->scratch);
  else
    kernel(buffers, frame->scratch, 0, tasks);
}
