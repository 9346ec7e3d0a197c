// A checkpoint is two files: FILE, with only the weights, and FILE.resume, with all else that a run needs to go on.
#pragma once

#include "runtime/shell/model.h"

namespace gradc::shell {

/// Where a run stands.
struct Position {
  uint64_t seed = 0;
  bool shuffle = true;
  /// The epochs that the run was to have in all.
  int64_t plannedEpochs = 0;
  /// The epochs that are finished; then the finished steps of the next, and the sum of their losses.
  int64_t epoch = 0;
  int64_t step = 0;
  double lossSum = 0;
  /// What `step` counts in.
  int64_t rows = 0;
  int64_t batchSize = 0;
};

/// Puts the model in the state that --weights, --resume and --lr ask for.
Position restore(Model &model, const Options &options);

/// Raises now the error that `saveCheckpoint` would raise for a path that cannot be written.
void checkSavable(const std::string &path);

/// Wherever the process dies in here, the old checkpoint or the new one is whole.
void saveCheckpoint(const std::string &path, const Model &model, const Position &position);

} // namespace gradc::shell
