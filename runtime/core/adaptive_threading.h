// Whether a short entry point is faster on the pool or on the caller alone. That depends on how far apart the cores are
// and on what else they run, so it is measured from time to time. Results are the same either way.
#pragma once

#include "runtime/core/system.h"

namespace gradc::core {

/// It starts as zeros.
class AdaptiveThreading {
public:
  /// `run` makes one call, and is told whether to make it alone.
  template <auto nanoseconds = system::nanoseconds, typename Run>
  void call(Run run) {
    // A trial is a round in the usual way and then one in the other. The first half of each only warms the caches.
    int64_t step = calls++ - firstTrial;
    bool other = step >= round;
    if (step < 0 || step % round < round / 2)
      return run(alone != other);
    int64_t start = nanoseconds();
    run(alone != other);
    spent[other] += nanoseconds() - start + 1;
    if (step == round - 1 && !alone && spent[0] > longCall * round / 2)
      rest(0);
    else if (step == 2 * round - 1)
      decide();
  }

private:
  static constexpr int64_t round = 8, firstTrial = 16, longCall = 1'000'000;

  void decide() {
    bool switches = spent[1] * 10 < spent[0] * 9;
    alone = alone != switches;
    // Trials may cost a hundredth of the time.
    rest(100 * round * spent[!switches] / spent[switches]);
  }

  void rest(int64_t more) {
    calls = -round * round - more;
    spent[0] = spent[1] = 0;
  }

  int64_t calls;
  int64_t spent[2];
  bool alone;
};

} // namespace gradc::core
