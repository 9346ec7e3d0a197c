// The losses of a classifier.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The cross entropy of logits with classes, or with probabilities.
Tensor cross_entropy(Tensor input, Tensor target, Tensor weight = {}, std::optional<bool> size_average = {},
                     int64_t ignore_index = -100, std::optional<bool> reduce = {},
                     Reduction reduction = Reduction::mean, double label_smoothing = 0);
/// Minus the log-probability that `input` gives to each class in `target`.
Tensor nll_loss(Tensor input, Tensor target, Tensor weight = {}, std::optional<bool> size_average = {},
                int64_t ignore_index = -100, std::optional<bool> reduce = {}, Reduction reduction = Reduction::mean);

} // namespace gradc
