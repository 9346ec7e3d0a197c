// What optimizers and schedules are to a Graph. The op library has the ones that users name.
#pragma once

#include "ir/graph/tensor.h"

#include <functional>

namespace gradc {

/// One parameter's update, as an optimizer's rule sees it. Tensors of a half type are widened to float32.
struct Step {
  std::string name;
  Tensor parameter, gradient;
  /// Float64 scalars. `number` counts the updates from 1.
  Tensor learningRate, number;

  /// Declares state of the parameter's shape that starts as `start` and becomes `next` of itself. Returns the latter.
  Tensor advance(llvm::StringRef state, llvm::function_ref<Tensor(Tensor)> next, double start = 0) const;
  /// A float64 scalar in the dtype of `parameter`.
  Tensor narrow(Tensor scalar) const;
};

struct Optimizer {
  double learningRate;
  /// Gives the parameter's next value.
  std::function<Tensor(const Step &)> rule;
};

/// Gives the learning rates to use from those that were set, and the number of updates so far. All are float64.
using Schedule = std::function<Tensor(Tensor rates, Tensor done)>;

struct TrainingPlan {
  struct Group {
    Optimizer optimizer;
    std::vector<std::string> parameters;
  };
  struct Clipping {
    double maxNorm, normType;
  };
  struct Trained {
    std::string name;
    Tensor parameter, gradient;
  };

  std::vector<Group> groups;
  std::vector<Schedule> schedules;
  std::optional<Clipping> clipping;

  /// Assigns the next value to each of `trained` that is in a group, and to the optimizer's own state.
  void update(std::vector<Trained> trained) const;
};

} // namespace gradc
