#include "ir/ops/losses.h"

#include "ir/ops/support/modules.h"
#include "ir/ops/support/ops.h"

#include <numbers>

namespace gradc {
namespace {

constexpr double twoPi = 2 * std::numbers::pi;

/// Reduces what `body` makes of the operands, which it gets broadcast together and in the float type to compute in.
template <typename Body, std::same_as<Tensor>... Operands>
Tensor loss(Reduction reduction, Body body, Operands... operands) {
  DType dtype = floating(resultType({operands...}));
  return convert(reduceLoss(withType(widened(dtype), body, operands...), reduction), dtype);
}

Tensor weighted(Tensor losses, Tensor weight) {
  if (weight && broadcastShape({losses, weight}) != losses.shape())
    fail("the weight is {0}, which does not spread over the losses {1}", weight, losses);
  return weight ? losses * weight : losses;
}

/// A loss whose mean divides by the sum of the weights.
Tensor weightedLoss(llvm::function_ref<Tensor(Tensor, Tensor)> body, Tensor input, Tensor target, Tensor weight,
                    Reduction reduction) {
  if (weight)
    requireShape(weight, input.shape(), "weight");
  auto losses = [&](Tensor x, Tensor y) { return weighted(body(x, y), weight); };
  if (!weight || reduction != Reduction::mean)
    return loss(reduction, losses, input, target);
  DType dtype = floating(resultType({input, target}));
  return convert(sum(withType(widened(dtype), losses, input, target)) / sum(widen(weight)), dtype);
}

/// Gives validation the accuracy of a choice between two classes.
Tensor judged(Tensor losses, Tensor chosen, Tensor target) {
  Graph::current().accuracy(losses, chosen == (target > 0.5));
  return losses;
}

Tensor huber(Tensor difference, double delta) {
  return where(abs(difference) < delta, square(difference) / 2, delta * (abs(difference) - delta / 2));
}

} // namespace

Tensor mse_loss(Tensor input, Tensor target, std::optional<bool> size_average, std::optional<bool> reduce,
                Reduction reduction, Tensor weight) {
  return weightedLoss([](Tensor x, Tensor y) { return square(x - y); }, input, target, weight,
                      legacyReduction(size_average, reduce, reduction));
}

Tensor l1_loss(Tensor input, Tensor target, std::optional<bool> size_average, std::optional<bool> reduce,
               Reduction reduction, Tensor weight) {
  return weightedLoss([](Tensor x, Tensor y) { return abs(x - y); }, input, target, weight,
                      legacyReduction(size_average, reduce, reduction));
}

Tensor smooth_l1_loss(Tensor input, Tensor target, std::optional<bool> size_average, std::optional<bool> reduce,
                      Reduction reduction, double beta) {
  if (!(beta >= 0))
    fail("beta must not be negative, but is {0}", spelt(beta));
  auto body = [&](Tensor x, Tensor y) { return beta == 0 ? abs(x - y) : huber(x - y, beta) / beta; };
  return loss(legacyReduction(size_average, reduce, reduction), body, input, target);
}

Tensor huber_loss(Tensor input, Tensor target, Reduction reduction, double delta, Tensor weight) {
  if (!(delta > 0))
    fail("delta must be positive, but is {0}", spelt(delta));
  return loss(reduction, [&](Tensor x, Tensor y) { return weighted(huber(x - y, delta), weight); }, input, target);
}

Tensor binary_cross_entropy(Tensor input, Tensor target, Tensor weight, std::optional<bool> size_average,
                            std::optional<bool> reduce, Reduction reduction) {
  requireShape(target, input.shape(), "target");
  auto body = [&](Tensor x, Tensor y) {
    x = prim::check(x, (x >= 0) & (x <= 1), "an element of input is out of the range 0 to 1");
    y = prim::check(y, (y >= 0) & (y <= 1), "an element of target is out of the range 0 to 1");
    // As in PyTorch, each logarithm stops at -100, and the gradient's denominator x (1 - x) stops at `least`.
    constexpr double least = 1e-12;
    Tensor regular = x * (1 - x) >= least, inner = where(regular, x, 0.5);
    Tensor ofOne = surrogate(clamp_min(log(x), -100), where(regular, log(inner), x * detach((1 - x) / least)));
    Tensor ofZero = surrogate(clamp_min(log1p(-x), -100), where(regular, log1p(-inner), x * detach(-x / least)));
    return weighted(judged((y - 1) * ofZero - y * ofOne, x > 0.5, y), weight);
  };
  return loss(legacyReduction(size_average, reduce, reduction), body, input, target);
}

Tensor binary_cross_entropy_with_logits(Tensor input, Tensor target, Tensor weight, std::optional<bool> size_average,
                                        std::optional<bool> reduce, Reduction reduction, Tensor pos_weight) {
  requireShape(target, input.shape(), "target");
  auto body = [&](Tensor x, Tensor y) {
    Tensor losses = (1 - y) * x - weighted(logsigmoid(x), pos_weight ? (pos_weight - 1) * y + 1 : Tensor());
    return weighted(judged(losses, x > 0, y), weight);
  };
  return loss(legacyReduction(size_average, reduce, reduction), body, input, target);
}

Tensor kl_div(Tensor input, Tensor target, std::optional<bool> size_average, std::optional<bool> reduce,
              DivergenceReduction reduction, bool log_target) {
  bool perSample = reduction == DivergenceReduction::batchmean;
  Reduction plain =
      legacyReduction(size_average, reduce, perSample ? Reduction::sum : static_cast<Reduction>(reduction));
  auto body = [&](Tensor x, Tensor y) { return log_target ? exp(y) * (y - x) : xlogy(y, y) - y * x; };
  Tensor result = loss(plain, body, input, target);
  return perSample && !size_average && !reduce && input.rank() > 0 ? result / input.size(0) : result;
}

Tensor poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, std::optional<bool> size_average,
                        double eps, std::optional<bool> reduce, Reduction reduction) {
  auto body = [&](Tensor x, Tensor y) {
    Tensor losses = log_input ? exp(x) - y * x : x - y * log(x + eps);
    Tensor large = where(y > 1, y, 1), stirling = large * log(large) - large + log(twoPi * large) / 2;
    return full ? losses + where(y > 1, stirling, 0) : losses;
  };
  return loss(legacyReduction(size_average, reduce, reduction), body, input, target);
}

Tensor gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full, double eps, Reduction reduction) {
  if (var.rank() == input.rank() - 1 && var.rank() > 0)
    var = unsqueeze(var, -1);
  if (broadcastShape({input, var}) != input.shape())
    fail("var is {0}, which does not spread over the input {1}", var, input);
  auto body = [&](Tensor x, Tensor y, Tensor v) {
    v = surrogate(clamp_min(prim::check(v, ~(v < 0), "an element of var is negative"), eps), v);
    return (log(v) + square(x - y) / v + (full ? std::log(twoPi) : 0)) / 2;
  };
  return loss(reduction, body, input, target, var);
}

Tensor soft_margin_loss(Tensor input, Tensor target, std::optional<bool> size_average, std::optional<bool> reduce,
                        Reduction reduction) {
  return loss(
      legacyReduction(size_average, reduce, reduction), [](Tensor x, Tensor y) { return -logsigmoid(x * y); }, input,
      target);
}

Tensor multilabel_soft_margin_loss(Tensor input, Tensor target, Tensor weight, std::optional<bool> size_average,
                                   std::optional<bool> reduce, Reduction reduction) {
  auto body = [&](Tensor x, Tensor y) { return mean(weighted((1 - y) * x - logsigmoid(x), weight), -1); };
  return loss(legacyReduction(size_average, reduce, reduction), body, input, target);
}

Tensor hinge_embedding_loss(Tensor input, Tensor target, double margin, std::optional<bool> size_average,
                            std::optional<bool> reduce, Reduction reduction) {
  auto body = [&](Tensor x, Tensor y) { return where(y != 1, clamp_min(margin - x, 0), 0) + where(y != -1, x, 0); };
  return loss(legacyReduction(size_average, reduce, reduction), body, input, target);
}

Tensor cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, double margin,
                             std::optional<bool> size_average, std::optional<bool> reduce, Reduction reduction) {
  requireRank(target, 0, 1, "target");
  requireRank(input1, target.rank() + 1, target.rank() + 1, "input1");
  requireRank(input2, target.rank() + 1, target.rank() + 1, "input2");
  auto body = [&](Tensor a, Tensor b) {
    // Unlike cosine_similarity, this adds its epsilon to the squared norms.
    Tensor cosine = sum(a * b, -1) / sqrt((sum(a * a, -1) + 1e-12) * (sum(b * b, -1) + 1e-12));
    return where(target == 1, 1 - cosine, 0) + where(target == -1, clamp_min(cosine - margin, 0), 0);
  };
  return loss(legacyReduction(size_average, reduce, reduction), body, input1, input2);
}

Tensor margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, double margin, std::optional<bool> size_average,
                           std::optional<bool> reduce, Reduction reduction) {
  requireRank(input2, input1.rank(), input1.rank(), "input2");
  requireRank(target, input1.rank(), input1.rank(), "target");
  auto body = [&](Tensor a, Tensor b, Tensor y) { return clamp_min(margin - y * (a - b), 0); };
  return loss(legacyReduction(size_average, reduce, reduction), body, input1, input2, target);
}

Tensor multi_margin_loss(Tensor input, Tensor target, int64_t p, double margin, Tensor weight,
                         std::optional<bool> size_average, std::optional<bool> reduce, Reduction reduction) {
  requireRank(input, 1, 2);
  requireRank(target, 0, 1, "target");
  requireRange(p, 1, "p", 2);
  int64_t classes = input.size(-1), rows = input.rank() == 2 ? input.size(0) : 1;
  if (target.numel() != rows)
    fail("target is {0}, but input {1} needs one class for each row", target, input);
  if (weight)
    requireShape(weight, classes, "weight");
  auto body = [&](Tensor x) {
    x = reshape(x, {rows, classes});
    Tensor chosen = reshape(checkedIndices(target, classes, "target"), {rows, 1});
    Tensor shortfall = where(arange(classes) == chosen, 0, relu(margin - gather(x, 1, chosen) + x));
    Tensor losses = weighted(p == 1 ? shortfall : square(shortfall), weight ? take(weight, chosen) : Tensor());
    return reshape(mean(losses, 1), target.shape());
  };
  return loss(legacyReduction(size_average, reduce, reduction), body, input);
}

Tensor multilabel_margin_loss(Tensor input, Tensor target, std::optional<bool> size_average, std::optional<bool> reduce,
                              Reduction reduction) {
  requireRank(input, 1, 2);
  requireShape(target, input.shape(), "target");
  auto body = [&](Tensor x) {
    Tensor listed = cumsum(target < 0, -1) == 0;
    Tensor chosen = checkedIndices(where(target == -1, 0, target), x.size(-1), "target");
    Tensor isChosen = any(unsqueeze(listed, -1) & (unsqueeze(chosen, -1) == arange(x.size(-1))), -2, /*keepdim=*/true);
    Tensor shortfall = relu(1 - unsqueeze(gather(x, -1, chosen), -1) + unsqueeze(x, -2));
    return sum(where(unsqueeze(listed, -1) & ~isChosen, shortfall, 0), {-2, -1}) / x.size(-1);
  };
  return loss(legacyReduction(size_average, reduce, reduction), body, input);
}

Tensor triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, double margin, double p, double eps,
                           bool swap, std::optional<bool> size_average, std::optional<bool> reduce,
                           Reduction reduction) {
  if (!(margin > 0))
    fail("margin must be positive, but is {0}", spelt(margin));
  requireRank(positive, anchor.rank(), anchor.rank(), "positive");
  requireRank(negative, anchor.rank(), anchor.rank(), "negative");
  auto body = [&](Tensor centre, Tensor near, Tensor far) {
    Tensor apart = pairwise_distance(centre, far, p, eps);
    if (swap)
      apart = minimum(apart, pairwise_distance(near, far, p, eps));
    return clamp_min(margin + pairwise_distance(centre, near, p, eps) - apart, 0);
  };
  return loss(legacyReduction(size_average, reduce, reduction), body, anchor, positive, negative);
}

Tensor triplet_margin_with_distance_loss(Tensor anchor, Tensor positive, Tensor negative, double margin, bool swap,
                                         Reduction reduction) {
  return triplet_margin_loss(anchor, positive, negative, margin, 2, 1e-6, swap, {}, {}, reduction);
}

} // namespace gradc
