#include "runtime/runner/profile/roofline.h"

#include "runtime/core/usable_processors.h"
#include "runtime/formats/array.h"
#include "runtime/runner/model.h"
#include "runtime/runner/stopwatch.h"

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cstring>
#include <functional>
#include <thread>

namespace gradc::runner {
namespace {

constexpr int trials = 7;
constexpr double trialSeconds = 5e-3;
constexpr int64_t fewestBytes = 24 << 10, ampleBytes = 400 << 20;

/// The two loops, for vectors of some width. Each returns how much it did.
struct Loops {
  double (*multiplyAndAdd)();
  double (*accumulate)(std::byte *memory, int64_t bytes);
};

template <int width>
[[gnu::always_inline]] inline double multiplyAndAdd() {
  using Vector [[gnu::vector_size(width)]] = float;
  // Enough independent chains to hide the latency, and few enough to stay in registers.
  constexpr int chains = 12, steps = 10'000;
  volatile float unknown = 0.5F;
  Vector scale = Vector{} + unknown, sums[chains];
  for (int chain = 0; chain < chains; ++chain)
    sums[chain] = scale + static_cast<float>(chain);
  for (int step = 0; step < steps; ++step)
#pragma unroll
    for (Vector &sum : sums)
      sum = sum * scale + scale;
  for (const Vector &sum : sums)
    for (size_t lane = 0; lane < width / sizeof(float); ++lane)
      unknown = sum[lane];
  return 2.0 * width / sizeof(float) * chains * steps;
}

/// Adds one half of the memory to the other: two reads to a write, as is usual in a kernel.
template <int width>
[[gnu::always_inline]] inline double accumulate(std::byte *memory, int64_t bytes) {
  using Vector [[gnu::vector_size(width)]] = float;
  int64_t count = bytes / 2 / width, passes = 1 + (1 << 20) / bytes;
  auto *sums = reinterpret_cast<volatile Vector *>(memory);
  for (int64_t pass = 0; pass < passes; ++pass)
#pragma unroll 4
    for (int64_t i = 0; i < count; ++i)
      sums[i] = sums[i] + sums[count + i];
  return 3.0 * width * count * passes;
}

/// With the instructions that the model was compiled for.
Loops widestLoops() {
#ifdef __x86_64__
  auto uses = [](std::string_view feature) {
    return std::ranges::count(program().needs, feature, &abi::Feature::name);
  };
  if (uses("avx512f"))
    return {[]() __attribute__((target("avx512f"), min_vector_width(512))) { return multiplyAndAdd<64>(); },
            [](std::byte *memory, int64_t bytes)
                __attribute__((target("avx512f"), min_vector_width(512))) { return accumulate<64>(memory, bytes); }};
  if (uses("fma"))
    return {[]() __attribute__((target("fma"))) { return multiplyAndAdd<32>(); },
            [](std::byte *memory, int64_t bytes)
                __attribute__((target("fma"))) { return accumulate<32>(memory, bytes); }};
#endif
  return {multiplyAndAdd<16>, accumulate<16>};
}

/// The most that all threads together do in a second. Each has `bytes` of memory to itself.
double bestRate(int threads, int64_t bytes, const std::function<double(std::byte *)> &work) {
  std::atomic<double> done = 0;
  double best = 0;
  Stopwatch trial;
  std::barrier between(threads, [&]() noexcept {
    best = std::max(best, done.exchange(0) / trial.seconds());
    trial = {};
  });
  auto takePart = [&](formats::Buffer memory) {
    std::memset(memory.get(), 0, bytes);
    between.arrive_and_wait();
    for (int count = 0; count < trials; ++count) {
      double own = 0;
      while (trial.seconds() < trialSeconds)
        own += work(memory.get());
      done += own;
      between.arrive_and_wait();
    }
  };
  std::vector<std::jthread> team(threads);
  try {
    for (std::jthread &thread : team)
      thread = std::jthread(takePart, formats::allocate(bytes));
  } catch (...) {
    // Those that have started would wait for ever.
    for (const std::jthread &thread : team)
      if (!thread.joinable())
        between.arrive_and_drop();
    throw;
  }
  team.clear();
  return best;
}

} // namespace

Roofline::Roofline(int wanted, double mostBytes) : threads(wanted > 0 ? wanted : core::usableProcessors()) {
  Loops loops = widestLoops();
  flops = bestRate(threads, 1, [&](std::byte *) { return loops.multiplyAndAdd(); });
  for (int64_t moved = fewestBytes * threads; bandwidths.empty() || moved <= std::min<double>(mostBytes, ampleBytes);
       moved *= 2) {
    int64_t own = moved / threads / 3 * 2;
    bandwidths[moved] = bestRate(threads, own, [&](std::byte *memory) { return loops.accumulate(memory, own); });
    // Less memory is never slower, unless its trials were disturbed.
    for (auto &[smaller, rate] : bandwidths)
      rate = std::max(rate, bandwidths[moved]);
  }
}

double Roofline::bandwidthFor(double bytes) const {
  auto above = bandwidths.upper_bound(bytes);
  return (above == bandwidths.begin() ? above : std::prev(above))->second;
}

} // namespace gradc::runner
