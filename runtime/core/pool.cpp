// Fork and join for kernels that take microseconds.
//
// A job's tasks are cut into a contiguous share for each thread, the same from kernel to kernel, so that a thread's
// samples stay in its cache. A thread claims three quarters of its share, and then the rest. Samples that change cores
// are slow both now and in the next kernel, so a thread helps another only after some waiting. The caller takes at once
// the shares after its own that have not been begun, so it does not wait for threads that are asleep.
//
// No cache line is written by all threads. Shares count their finished tasks by groups, and only the first group, and
// whoever completes another, write to the counter that the caller watches.
#include "runtime/core/pool.h"

#include "runtime/core/float_mode.h"
#include "runtime/core/memory.h"
#include "runtime/core/system.h"

namespace gradc::core {
namespace {

constexpr int64_t chunksPerShare = 2;
constexpr int sharesPerGroup = 8, shareBits = 16;
/// How many other shares a thread looks at. If all looked at every one, the traffic would grow with the square of the
/// threads.
constexpr int neighbours = 4;
/// Waking a sleeper takes as long as several kernels, so workers stay awake through the gaps in and between calls.
constexpr int64_t patienceNanoseconds = 1'000'000;
constexpr int spinsPerLook = 512, looksBeforeHelping = 2;

template <typename T>
class Atomic {
public:
  T load(int order = __ATOMIC_ACQUIRE) const { return __atomic_load_n(&value, order); }
  void store(T next, int order = __ATOMIC_RELEASE) { __atomic_store_n(&value, next, order); }
  /// Returns the sum.
  T add(T more) { return __atomic_add_fetch(&value, more, __ATOMIC_ACQ_REL); }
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
  /// None is empty.
  int shares;
  abi::Kernel kernel;
  void *const *buffers;
  int64_t tasks;

  int64_t firstTaskOf(int share) const { return tasks * share / shares; }
};

/// The counters of one share, and the thread of the same number if there is one.
struct Slot {
  /// Chunks of this share claimed so far, over all jobs. As it never goes back, a late thread's claim on an old job
  /// fails, and a new job has nothing to reset.
  alignas(lineBytes) Atomic<int64_t> claimed;
  /// In the first slot of a group.
  alignas(lineBytes) Atomic<int64_t> finishedInGroup;
  alignas(lineBytes) abi::Pool *pool;
  int index;
  char *scratch;
  system::Thread thread;
};

} // namespace
} // namespace gradc::core

using namespace gradc::core;

/// It lives in zeroed memory, followed by its slots and the workers' scratch memory. Thread 0 is the caller.
class gradc::abi::Pool {
public:
  static Pool *start(int shares, int threads, int64_t scratchBytes) {
    int64_t listBytes = sizeof(Pool) + shares * sizeof(Slot);
    Region region = Region::map(listBytes + (threads - 1) * roundUp(scratchBytes));
    if (!region.start)
      return nullptr;
    auto *pool = reinterpret_cast<Pool *>(region.start);
    pool->region = region;
    pool->shares = shares;
    pool->threads = threads;
    pool->process = system::getpid();
    for (int i = 1; i < threads; ++i) {
      Slot &worker = pool->slot(i);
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
      system::pthread_join(slot(i).thread, nullptr);
    Region(region).unmap();
  }

  int size() const { return shares; }

  void run(Kernel newKernel, void *const *newBuffers, int64_t newTasks, char *scratch) {
    Job job{++jobs, newTasks < shares ? static_cast<int>(newTasks) : shares, newKernel, newBuffers, newTasks};
    kernel.store(job.kernel);
    buffers.store(job.buffers);
    tasks.store(job.tasks);
    callersMode.store(floatMode());
    posted.store(job.number << shareBits | job.shares);
    // With no fence this can miss a worker that is just falling asleep, and then the next job wakes it.
    if (asleep.load(__ATOMIC_RELAXED))
      wake();

    delegated += job.tasks;
    for (int share = 0, own = firstShareOf(job, 1), begun = 0; share < job.shares && begun < neighbours; ++share) {
      bool takes = share < own || slot(share).claimed.load() <= (job.number - 1) * chunksPerShare;
      delegated -= takes ? drain(job, share, scratch) : 0;
      begun = takes ? 0 : begun + 1;
    }
    for (int64_t spins = 1; finished.load() != delegated; ++spins) {
      relax();
      for (int share = 1; spins == looksBeforeHelping * spinsPerLook && share < job.shares; ++share)
        delegated -= drain(job, share, scratch);
      if (spins % (8 * spinsPerLook) == 0)
        system::sched_yield();
    }
  }

  alignas(lineBytes) AdaptiveThreading threading[32];

private:
  static constexpr int64_t stopping = -1;

  Slot &slot(int index) { return reinterpret_cast<Slot *>(this + 1)[index]; }

  int firstShareOf(const Job &job, int thread) const {
    return thread * job.shares / (threads < job.shares ? threads : job.shares);
  }

  /// Does what is left of one share, and returns how many tasks the caller may now count as finished.
  [[gnu::noinline]] int64_t drain(const Job &job, int share, char *scratch) {
    int64_t end = job.firstTaskOf(share + 1), size = end - job.firstTaskOf(share);
    int64_t limit = job.number * chunksPerShare, done = 0;
    Atomic<int64_t> &claimed = slot(share).claimed;
    for (int64_t next = claimed.load(); next < limit;) {
      int64_t remaining = next + 1 == limit ? size / 4 : size, after = next + 1 == limit ? 0 : size / 4;
      int64_t following = after == 0 ? limit : limit - 1;
      if (!claimed.replace(next, following))
        continue;
      job.kernel(job.buffers, scratch, end - remaining, end - after);
      done += remaining - after;
      next = following;
    }
    int first = share - share % sharesPerGroup;
    if (first == 0 || done == 0)
      return done;
    int last = first + sharesPerGroup < job.shares ? first + sharesPerGroup : job.shares;
    int64_t all = job.firstTaskOf(last) - job.firstTaskOf(first);
    if (slot(first).finishedInGroup.add(done) != all)
      return 0;
    slot(first).finishedInGroup.store(0);
    return all;
  }

  static void *serve(void *argument) {
    Slot &self = *static_cast<Slot *>(argument);
    Pool &pool = *self.pool;
    uint64_t ownMode = floatMode();
    for (int64_t post = 0; (post = pool.awaitJobAfter(post)) != stopping;) {
      // The last three may already belong to a later job, but then no claim succeeds.
      Job job{post >> shareBits, static_cast<int>(post % (1 << shareBits)), pool.kernel.load(), pool.buffers.load(),
              pool.tasks.load()};
      if (self.index >= job.shares)
        continue;
      __builtin_prefetch(static_cast<const void *>(job.buffers));
      // A task's bits must not depend on which thread takes it.
      if (uint64_t mode = pool.callersMode.load(); mode != ownMode)
        setFloatMode(ownMode = mode);
      int first = pool.firstShareOf(job, self.index), end = pool.firstShareOf(job, self.index + 1);
      for (int share = first; share < end + neighbours && share < first + job.shares; ++share) {
        if (share == end && pool.watch(post, looksBeforeHelping * spinsPerLook) != post)
          break;
        if (int64_t done = pool.drain(job, share % job.shares, self.scratch))
          pool.finished.add(done);
      }
    }
    return nullptr;
  }

  /// What is posted after `last`, or `last` if none comes so soon.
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

  // The line that workers watch holds the whole job. Its number and its shares are one word, so that they always match.
  alignas(lineBytes) Atomic<int64_t> posted;
  Atomic<Kernel> kernel;
  Atomic<void *const *> buffers;
  Atomic<int64_t> tasks;
  Atomic<uint64_t> callersMode;

  /// Tasks that workers have done, over all jobs.
  alignas(lineBytes) Atomic<int64_t> finished;

  // Seldom written.
  alignas(lineBytes) Atomic<int32_t> asleep;
  int shares, threads, started, process;
  Region region;

  // The caller's own: jobs posted, and tasks that workers have claimed.
  alignas(lineBytes) int64_t jobs;
  int64_t delegated;
};

namespace gradc::core {

abi::Pool *startPool(int shares, int threads, int64_t scratchBytes) {
  return abi::Pool::start(shares, threads, scratchBytes);
}

AdaptiveThreading &threadingOf(abi::Pool *pool, int64_t entry) {
  return pool->threading[entry % (sizeof pool->threading / sizeof(AdaptiveThreading))];
}

void stopPool(abi::Pool *pool) { pool->stop(); }

} // namespace gradc::core

[[gnu::noinline]] void gradc_parallel_on(gradc::abi::Pool *pool, gradc::abi::Kernel kernel, void *const *buffers,
                                         char *scratch, int64_t tasks) {
  if (pool && tasks > 1)
    pool->run(kernel, buffers, tasks, scratch);
  else
    kernel(buffers, scratch, 0, tasks);
}

[[gnu::noinline]] void gradc_parallel(gradc::abi::Frame *frame, gradc::abi::Kernel kernel, void *const *buffers,
                                      int64_t tasks) {
  gradc_parallel_on(frame->pool, kernel, buffers, frame->scratch, tasks);
}

[[gnu::noinline]] void gradc_parallel_steps(gradc::abi::Frame *frame, gradc::abi::Kernel kernel, void **buffers,
                                            int64_t steps) {
  bool inTurn = frame->pool && gradc::abi::takesStepsInTurn(steps, frame->pool->size());
  buffers[0] = inTurn ? frame->pool : nullptr;
  gradc_parallel_on(inTurn ? nullptr : frame->pool, kernel, buffers, frame->scratch, steps);
}
