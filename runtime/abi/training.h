// The entry points that only an executable's `train` calls. They stand last among a program's entry points.
#pragma once

#include <string_view>

namespace gradc::abi {

/// Scores one more batch in eval mode. It takes the graph's inputs, and then those of `validate::Input`.
constexpr const char *validateEntry = "validate";

/// `gradients` and `apply` for one of several ranks. All outputs of the first have one dtype, and start with one that
/// is finite if the loss is. Their sums over the ranks are the inputs of the second, which returns the loss.
constexpr const char *rankGradientsEntry = "rank_gradients", *rankApplyEntry = "rank_apply";

inline bool isTrainingEntry(std::string_view name) {
  return name == validateEntry || name == rankGradientsEntry || name == rankApplyEntry;
}

namespace validate {

enum Input {
  /// A bool for each row, false for those that only fill the batch up.
  counts,
  /// A float64: the rows of a batch, over all the rows.
  scale,
  /// Two float64 vectors: the totals of the batches so far. Those of separate batches join by sum and by maximum.
  sums,
  maxima,
  inputCount
};

/// The totals with this batch, and the scores that follow from them. Only a classifier has the last two. Like any sum
/// over the rows, they are multiplied by `scale`.
enum Output { sumsAfter, maximaAfter, loss, correct, judged };

} // namespace validate
} // namespace gradc::abi
