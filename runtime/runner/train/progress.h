// Training's progress on standard error: a bar on a terminal, and plain lines in a log.
#pragma once

#include "runtime/runner/position.h"
#include "runtime/runner/stopwatch.h"

#include <string>

namespace gradc::runner {

/// `loss 0.12345, accuracy 96.67%`
std::string scoresText(const Scores &scores);

class Progress {
public:
  /// Follows `position`, which the training loop moves on.
  Progress(const Position &position, int64_t stepsPerEpoch);
  Progress(const Progress &) = delete;
  ~Progress();

  /// Call this now and then, after a step.
  void tick();
  /// Call this once the position has moved to the next epoch.
  void afterEpoch(double loss, const Scores &validation, bool last);

private:
  double epochsDone() const;
  void show(int64_t epoch, double loss, bool lasting, const Scores &validation = {});

  const Position &position;
  int64_t stepsPerEpoch;
  bool terminal;
  double epochsAtStart;
  Stopwatch stopwatch;
  int64_t epochsPerLine;
  double lastShown = 0, lastValidationShown = 0;
};

} // namespace gradc::runner
