// The loss and accuracy in eval mode, over exactly the rows of the validation data. See passes/training/training.h.
#pragma once

#include "runtime/runner/train/ranks.h"

namespace gradc::runner {

class Validation {
public:
  /// An input that `data` lacks is that of `training`, if it goes whole to every step there.
  Validation(Model &model, const Strings &data, const std::vector<Input> &training, const Ranks &ranks);

  /// Leaves the model's state as it was. There are no scores if a signal cut it short.
  std::optional<Scores> run();

  int64_t rows() const { return batches.rows(); }
  bool hasAccuracy() const { return entry.outputs.size > abi::validate::correct; }
  /// Of the data.
  uint32_t checksum() const;

private:
  const abi::Tensor &input(abi::validate::Input which) const;
  /// Adds the first `rows` of the batch that has been fed to the totals.
  void count(int64_t rows);

  Model &model;
  const Ranks &ranks;
  const abi::Entry &entry;
  std::vector<Input> inputs;
  Call call;
  Batches batches;
  std::vector<NamedArray> outputs;
};

} // namespace gradc::runner
