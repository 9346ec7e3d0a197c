// Training's progress on standard error: a bar on a terminal, and plain lines in a log.
#pragma once

#include "runtime/shell/checkpoint.h"
#include "runtime/shell/stopwatch.h"

namespace gradc::shell {

class Progress {
public:
  /// Follows `position`, which the training loop moves on.
  Progress(const Position &position, int64_t stepsPerEpoch);
  Progress(const Progress &) = delete;
  ~Progress();

  /// Reading the clock costs a tenth of a tiny model's step, so most steps only count down.
  void afterStep() {
    if (--countdown == 0)
      tick();
  }
  /// Call this once the position has moved to the next epoch.
  void afterEpoch(double loss);

private:
  void tick();
  double epochsDone() const;
  void show(int64_t epoch, double loss, bool lasting);

  const Position &position;
  int64_t stepsPerEpoch;
  bool terminal;
  double epochsAtStart;
  Stopwatch stopwatch;
  int64_t stride = 1, countdown = 1;
  double lastTick = 0, lastShown = 0;
};

} // namespace gradc::shell
