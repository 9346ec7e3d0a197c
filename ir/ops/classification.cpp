#include "ir/builder/graph.h"
#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

namespace gradc {

namespace {
/// Scores for each class along `dim`, widened, and the classes' weights.
struct Scores {
  Scores(Tensor input, Tensor classWeights) : values(widen(input)), dim(input.rank() > 1) {
    requireFloat(input);
    requireRank(input, 1, abi::maxRank);
    requireRange(classes(), 1, "the number of classes");
    if (classWeights) {
      requireShape(classWeights, classes(), "weight");
      weight = detach(convert(classWeights, values.dtype()));
    }
  }

  int64_t classes() const { return values.size(dim); }
  Tensor chosen() const { return argmax(values, dim); }
  /// A masked sum fuses with the log_softmax before it, and its gradient needs no scatter. An input is only looked up.
  Tensor of(Tensor picks) const {
    if (mlir::isa<mlir::BlockArgument>(values.value()))
      return squeeze(prim::gather(values, unsqueeze(picks, dim), pickingAlong(values.rank(), dim)), dim);
    return sum(where(isPosition(picks, values.shape(), dim), values, 0), dim);
  }
  Tensor weighted(Tensor each) const { return weight ? each * prim::broadcast(weight, values.shape(), dim) : each; }

  Tensor values, weight;
  int64_t dim;
};

/// A checked class for each row of some scores.
struct Targets {
  Targets(const Scores &scores, Tensor target, int64_t ignored) {
    if (isFloat(target.dtype()) || target.dtype() == DType::boolean)
      fail("target is {0}, but classes for {1} must be integers", target, scores.values);
    if (scores.values.rank() == 1 && target.shape() == Shape{1})
      target = squeeze(target);
    if (Dims rows = typeWithout(scores.values, scores.dim).getShape(); shapeOf(target.value()) != rows)
      fail("input is {0}, so target must have the shape {1}, but it is {2}", scores.values, listed(rows), target);
    target = long_(target);
    classes = prim::check(target, (target == ignored) | ((target >= 0) & (target < scores.classes())),
                          llvm::formatv("a target is out of range: it must be from 0 to {0}", scores.classes() - 1));
    counts = classes != ignored;
    correct = scores.chosen() == classes;
    if (scores.weight)
      weights = prim::gather(scores.weight, classes, -1);
  }

  Tensor weighted(Tensor losses) const { return weights ? losses * weights : losses; }

  /// A mean is over the weights of the rows that count.
  Tensor reduce(Tensor losses, Reduction reduction) const {
    losses = where(counts, losses, 0);
    Graph::current().accuracy(losses, correct, counts);
    if (reduction != Reduction::mean)
      return reduceLoss(losses, reduction);
    return sum(losses) / sum(where(counts, weights ? weights : ones_like(losses), 0));
  }

  Tensor classes, counts, correct, weights;
};
} // namespace

Tensor cross_entropy(Tensor input, Tensor target, Tensor weight, std::optional<bool> size_average, int64_t ignore_index,
                     std::optional<bool> reduce, Reduction reduction, double label_smoothing) {
  reduction = legacyReduction(size_average, reduce, reduction);
  if (label_smoothing < 0 || label_smoothing > 1)
    fail("label_smoothing is {0}, but it must be from 0 to 1", label_smoothing);
  Scores scores(input, weight);
  Tensor logits = scores.values;
  double share = label_smoothing / scores.classes();
  auto surprises = [&] { return scores.weighted(-log_softmax(logits, scores.dim)); };

  if (isFloat(target.dtype()) && target.shape() == input.shape()) {
    if (ignore_index >= 0)
      fail("ignore_index needs a target of classes, but it holds probabilities");
    Tensor chances = label_smoothing > 0 ? widen(target) * (1 - label_smoothing) + share : target;
    Tensor losses = sum(surprises() * chances, scores.dim);
    Graph::current().accuracy(losses, scores.chosen() == argmax(target, scores.dim));
    return convert(reduceLoss(losses, reduction), resultType({input, target}));
  }
  Targets targets(scores, target, ignore_index);
  Tensor losses = targets.weighted(build<CrossEntropyOp>(typeWithout(logits, scores.dim), logits.value(),
                                                         targets.classes.value(), Dims(scores.dim)));
  if (label_smoothing > 0)
    losses = losses * (1 - label_smoothing) + sum(surprises(), scores.dim) * share;
  return convert(targets.reduce(losses, reduction), input.dtype());
}

Tensor nll_loss(Tensor input, Tensor target, Tensor weight, std::optional<bool> size_average, int64_t ignore_index,
                std::optional<bool> reduce, Reduction reduction) {
  Scores scores(input, weight);
  Targets targets(scores, target, ignore_index);
  Tensor losses = targets.weighted(-scores.of(targets.classes));
  return convert(targets.reduce(losses, legacyReduction(size_average, reduce, reduction)), input.dtype());
}

} // namespace gradc
