// Where a run stands: all that it needs, besides the model's state, to go on bit for bit.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

namespace gradc::runner {

constexpr int checkpointVersion = 2;

/// What validation gives. NaN stands for a score that there is none of.
struct Scores {
  double loss = NAN;
  double accuracy = NAN;
};

/// A finished epoch. It is saved as a row of doubles.
struct Record {
  double epoch;
  double loss;
  Scores validation;
  /// The best epoch up to this one, or 0.
  double bestEpoch;
};
using History = std::vector<Record>;

struct Position {
  uint64_t seed = 0;
  bool shuffle = true;
  /// The epochs that the run was to have in all.
  int64_t plannedEpochs = 0;
  /// The epochs that are finished; then the finished steps of the next, and the sum of their losses. Those may be all
  /// its steps, if the run stopped before the epoch was validated.
  int64_t epoch = 0;
  int64_t step = 0;
  double lossSum = 0;
  /// What `step` counts in.
  int64_t rows = 0;
  int64_t batchSize = 0;
  int64_t blockRows = 0;

  /// The epoch that validated best, or 0, and how many have been validated since.
  int64_t bestEpoch = 0;
  Scores best;
  int64_t staleEpochs = 0;
  /// A checksum of the validation data and the score that decides. Scores compare only while it stays the same.
  uint64_t yardstick = 0;

  /// Null unless a log or a plot has been asked for. It only grows, so copies share it, and theirs ends at `epoch`.
  std::shared_ptr<History> history;

  /// Calls `visit(key, number)` for each number that this version of the checkpoint format has.
  template <typename Visit>
  void forEachNumber(Visit visit, int version = checkpointVersion) {
    visit("seed", seed);
    visit("planned_epochs", plannedEpochs);
    visit("epoch", epoch);
    visit("step", step);
    visit("loss_sum", lossSum);
    visit("rows", rows);
    visit("batch_size", batchSize);
    if (version < 2)
      return;
    visit("block_rows", blockRows);
    visit("best_epoch", bestEpoch);
    visit("best_loss", best.loss);
    visit("best_accuracy", best.accuracy);
    visit("stale_epochs", staleEpochs);
    visit("validation_crc32", yardstick);
  }
};

} // namespace gradc::runner
