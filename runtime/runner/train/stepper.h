// A training step on the next batch: one fused call, or for several ranks two, with a sum over the ranks between them.
#pragma once

#include "runtime/formats/scalar.h"
#include "runtime/runner/train/ranks.h"

#include <atomic>

namespace gradc::runner {

/// Set by SIGINT, SIGTERM and SIGHUP.
inline std::atomic<bool> stopRequested;

class Stepper {
public:
  /// The entry point whose inputs the data is to give.
  static const abi::Entry &entryFor(const Ranks &ranks);

  Stepper(Model &model, const std::vector<Input> &inputs, const Ranks &ranks);

  Batches &batches() { return data; }

  /// Makes the batch of `step` the next. A GPU takes it in while it works on the last.
  void feed(int64_t step) {
    data.feed(step);
    call.upload();
  }
  void start() { apply ? stepTogether() : call.start(); }
  /// Returns the loss.
  double finish() {
    if (!apply)
      call.finish();
    return formats::loadDouble(loss, 0);
  }
  /// Every rank has the same answer after the same step.
  bool stopping() const { return apply ? stopAgreed : stopRequested.load(); }

  /// The loss that the weights give now on the batch of `step`, on this rank alone. It changes the state.
  double probe(int64_t step);

private:
  void stepTogether();

  const Ranks &ranks;
  Call call;
  Batches data;
  Array loss;
  /// Only for several ranks: the second call, and what they sum. That is the first call's outputs, and then a flag.
  std::optional<Call> apply;
  formats::Buffer message;
  int64_t messageBytes = 0;
  bool stopAgreed = false;
};

} // namespace gradc::runner
