// Optimizers and learning-rate schedules.
#pragma once

#include "ir/builder/optimizer.h"
#include "ir/ops/support/types.h"

namespace gradc::optim {

/// Stochastic gradient descent.
Optimizer SGD(double lr = 1e-3, double momentum = 0, double dampening = 0, double weight_decay = 0,
              bool nesterov = false, bool maximize = false, Schedule momentum_schedule = {});
/// Steps by the running mean of the gradient over the root of its running mean square.
Optimizer Adam(double lr = 1e-3, Floats betas = {0.9, 0.999}, double eps = 1e-8, double weight_decay = 0,
               bool amsgrad = false, bool maximize = false, bool decoupled_weight_decay = false,
               Schedule momentum_schedule = {});
/// Adam, with weight decay apart from the gradient.
Optimizer AdamW(double lr = 1e-3, Floats betas = {0.9, 0.999}, double eps = 1e-8, double weight_decay = 1e-2,
                bool amsgrad = false, bool maximize = false, Schedule momentum_schedule = {});
/// Steps by the gradient over the root of its running mean square.
Optimizer RMSprop(double lr = 1e-2, double alpha = 0.99, double eps = 1e-8, double weight_decay = 0,
                  double momentum = 0, bool centered = false, bool maximize = false, Schedule momentum_schedule = {});
/// Steps by the gradient over the root of the sum of its squares so far.
Optimizer Adagrad(double lr = 1e-2, double lr_decay = 0, double weight_decay = 0, double initial_accumulator_value = 0,
                  double eps = 1e-10, bool maximize = false);

namespace lr_scheduler {

/// A warm-up: the factor on the rate moves evenly from `start_factor` to `end_factor`.
Schedule LinearLR(double start_factor = 1.0 / 3, double end_factor = 1, int64_t total_iters = 5);
/// Multiplies the rate by `factor` for the first `total_iters` updates.
Schedule ConstantLR(double factor = 1.0 / 3, int64_t total_iters = 5);
/// Multiplies the rate by `gamma` after every `step_size` updates.
Schedule StepLR(int64_t step_size, double gamma = 0.1);
/// Multiplies the rate by `gamma` at each of `milestones`.
Schedule MultiStepLR(Ints milestones, double gamma = 0.1);
/// Multiplies the rate by `gamma` after every update.
Schedule ExponentialLR(double gamma);
/// Lowers the rate along half a cosine, to `eta_min` after `T_max` updates.
Schedule CosineAnnealingLR(int64_t T_max, double eta_min = 0);
/// Multiplies the rate by each of `factors` in turn, for `step_size` updates each, once `start` updates are done.
/// The last `period` factors then repeat, times `gamma` each round. With no period, an update past the end fails.
Schedule TableLR(Literal factors, int64_t step_size = 1, int64_t start = 0, int64_t period = 0, double gamma = 1);

} // namespace lr_scheduler
} // namespace gradc::optim
