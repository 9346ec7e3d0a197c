// Whatever depends only on the step is worked out on float64 scalars, so each element pays for it with one product.
#include "ir/ops/optimizers.h"

#include "ir/ops/support/modules.h"
#include "ir/ops/support/ops.h"

#include <numbers>

namespace gradc::optim {

static void requireNotNegative(std::initializer_list<std::pair<const char *, double>> options) {
  for (auto [name, value] : options)
    if (value < 0 || !std::isfinite(value))
      fail("{0} must be finite and not negative, but is {1}", name, spelt(value));
}

static Tensor descent(const Step &step, bool maximize, double weightDecay) {
  Tensor gradient = maximize ? -step.gradient : step.gradient;
  return weightDecay == 0 ? gradient : gradient + weightDecay * step.parameter;
}

static Tensor runningMean(const Step &step, llvm::StringRef state, Tensor sample, double memory) {
  return step.advance(state, [&](Tensor mean) { return memory * mean + (1 - memory) * sample; });
}

static Tensor momentumAt(const Step &step, double momentum, const Schedule &schedule) {
  Tensor given = prim::full({}, momentum, DType::float64);
  return schedule ? schedule(given, step.number - 1) : given;
}

Optimizer SGD(double lr, double momentum, double dampening, double weight_decay, bool nesterov, bool maximize,
              Schedule momentum_schedule) {
  requireNotNegative({{"lr", lr}, {"momentum", momentum}, {"weight_decay", weight_decay}});
  if (nesterov && (momentum == 0 || dampening != 0))
    fail("nesterov needs a momentum, and no dampening");
  auto rule = [=](const Step &step) {
    Tensor direction = descent(step, maximize, weight_decay);
    if (momentum != 0) {
      Tensor push = dampening == 0 ? direction
                                   : direction * step.narrow(1 - dampening * convert(step.number > 1, DType::float64));
      Tensor memory = step.narrow(momentumAt(step, momentum, momentum_schedule));
      Tensor velocity = step.advance("momentum_buffer", [&](Tensor old) { return memory * old + push; });
      direction = nesterov ? direction + memory * velocity : velocity;
    }
    return step.parameter - step.narrow(step.learningRate) * direction;
  };
  return {lr, rule};
}

Optimizer Adam(double lr, Floats betas, double eps, double weight_decay, bool amsgrad, bool maximize,
               bool decoupled_weight_decay, Schedule momentum_schedule) {
  requireNotNegative({{"lr", lr}, {"eps", eps}, {"weight_decay", weight_decay}});
  if (betas.size() != 2 || !llvm::all_of(betas, [](double beta) { return beta >= 0 && beta < 1; }))
    fail("betas must be two numbers, each at least 0 and below 1");
  auto rule = [=](const Step &step) {
    Tensor gradient = descent(step, maximize, decoupled_weight_decay ? 0 : weight_decay);
    Tensor memory = momentumAt(step, betas[0], momentum_schedule);
    Tensor mean = step.advance(
        "exp_avg", [&](Tensor old) { return step.narrow(memory) * old + step.narrow(1 - memory) * gradient; });
    Tensor power = runningMean(step, "exp_avg_sq", gradient * gradient, betas[1]);
    if (amsgrad)
      power = step.advance("max_exp_avg_sq", [&](Tensor old) { return maximum(old, power); });
    Tensor unbias = sqrt(1 - pow(betas[1], step.number));
    Tensor size = step.learningRate * unbias / (1 - pow(memory, step.number));
    Tensor start = step.parameter;
    if (decoupled_weight_decay && weight_decay != 0)
      start = start * step.narrow(1 - step.learningRate * weight_decay);
    return start - step.narrow(size) * (mean / (sqrt(power) + step.narrow(eps * unbias)));
  };
  return {lr, rule};
}

Optimizer AdamW(double lr, Floats betas, double eps, double weight_decay, bool amsgrad, bool maximize,
                Schedule momentum_schedule) {
  return Adam(lr, betas, eps, weight_decay, amsgrad, maximize, /*decoupled_weight_decay=*/true,
              std::move(momentum_schedule));
}

Optimizer RMSprop(double lr, double alpha, double eps, double weight_decay, double momentum, bool centered,
                  bool maximize, Schedule momentum_schedule) {
  requireNotNegative(
      {{"lr", lr}, {"alpha", alpha}, {"eps", eps}, {"weight_decay", weight_decay}, {"momentum", momentum}});
  auto rule = [=](const Step &step) {
    Tensor gradient = descent(step, maximize, weight_decay);
    Tensor power = runningMean(step, "square_avg", gradient * gradient, alpha);
    if (centered)
      power = power - square(runningMean(step, "grad_avg", gradient, alpha));
    Tensor direction = gradient / (sqrt(power) + eps);
    if (momentum != 0) {
      Tensor memory = step.narrow(momentumAt(step, momentum, momentum_schedule));
      direction = step.advance("momentum_buffer", [&](Tensor old) { return memory * old + direction; });
    }
    return step.parameter - step.narrow(step.learningRate) * direction;
  };
  return {lr, rule};
}

Optimizer Adagrad(double lr, double lr_decay, double weight_decay, double initial_accumulator_value, double eps,
                  bool maximize) {
  requireNotNegative({{"lr", lr}, {"lr_decay", lr_decay}, {"weight_decay", weight_decay}, {"eps", eps}});
  requireNotNegative({{"initial_accumulator_value", initial_accumulator_value}});
  auto rule = [=](const Step &step) {
    Tensor gradient = descent(step, maximize, weight_decay);
    Tensor power =
        step.advance("sum", [&](Tensor old) { return old + gradient * gradient; }, initial_accumulator_value);
    Tensor size = step.learningRate / (1 + (step.number - 1) * lr_decay);
    return step.parameter - step.narrow(size) * (gradient / (sqrt(power) + eps));
  };
  return {lr, rule};
}

namespace lr_scheduler {

Schedule LinearLR(double start_factor, double end_factor, int64_t total_iters) {
  requireFraction(start_factor, "start_factor");
  requireFraction(end_factor, "end_factor");
  requireRange(total_iters, 1, "total_iters");
  return [=](Tensor rates, Tensor done) {
    return rates * (start_factor + (end_factor - start_factor) * clamp_max(done / total_iters, 1));
  };
}

Schedule ConstantLR(double factor, int64_t total_iters) {
  requireFraction(factor, "factor");
  requireRange(total_iters, 0, "total_iters");
  return [=](Tensor rates, Tensor done) { return where(done < total_iters, rates * factor, rates); };
}

Schedule StepLR(int64_t step_size, double gamma) {
  requireRange(step_size, 1, "step_size");
  requireNotNegative({{"gamma", gamma}});
  return [=](Tensor rates, Tensor done) { return rates * pow(gamma, floor(done / step_size)); };
}

Schedule MultiStepLR(Ints milestones, double gamma) {
  requireNotNegative({{"gamma", gamma}});
  return [=](Tensor rates, Tensor done) {
    for (int64_t milestone : milestones)
      rates = where(done >= milestone, rates * gamma, rates);
    return rates;
  };
}

Schedule ExponentialLR(double gamma) { return StepLR(1, gamma); }

Schedule CosineAnnealingLR(int64_t T_max, double eta_min) {
  requireRange(T_max, 1, "T_max");
  requireNotNegative({{"eta_min", eta_min}});
  return [=](Tensor rates, Tensor done) {
    return eta_min + (rates - eta_min) * ((1 + cos(done * (std::numbers::pi / T_max))) / 2);
  };
}

Schedule TableLR(Literal factors, int64_t step_size, int64_t start, int64_t period, double gamma) {
  requireRank(factors.values, 1, 1, "factors");
  int64_t count = factors.values.numel();
  requireRange(count, 1, "the number of factors");
  requireRange(step_size, 1, "step_size", maxElements / count);
  requireRange(start, 0, "start");
  requireRange(period, 0, "period", count);
  requireNotNegative({{"gamma", gamma}});
  return [=](Tensor rates, Tensor done) {
    Tensor place = floor(clamp_min(done - start, 0) / step_size);
    if (period == 0) {
      rates = prim::check(rates, place < count,
                          "the schedule has no values beyond update " + llvm::Twine(start + count * step_size));
    } else {
      Tensor rounds = clamp_min(floor((place - count) / period) + 1, 0);
      place = place - rounds * period;
      rates = rates * pow(gamma, rounds);
    }
    Tensor index = convert(clamp(place, 0, count - 1), DType::int64);
    return rates * prim::gather(convert(factors.values, DType::float64), index, {-1});
  };
}

} // namespace lr_scheduler
} // namespace gradc::optim
