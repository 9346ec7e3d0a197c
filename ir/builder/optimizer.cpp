#include "ir/builder/optimizer.h"

#include "ir/builder/graph.h"
#include "ir/ops/support/ops.h"

using namespace mlir;

namespace gradc {
namespace {

void clip(std::vector<TrainingPlan::Trained> &trained, TrainingPlan::Clipping clipping) {
  bool largest = std::isinf(clipping.normType);
  Tensor total = prim::full({}, 0, DType::float64);
  for (const TrainingPlan::Trained &one : trained) {
    if (one.gradient.numel() == 0)
      continue;
    Tensor sizes = clipping.normType == 2 ? one.gradient : abs(one.gradient);
    total = largest ? maximum(total, amax(sizes)) : total + sum(pow(sizes, clipping.normType));
  }
  Tensor norm = largest ? total : pow(total, 1 / clipping.normType);
  Tensor factor = minimum(clipping.maxNorm / (norm + 1e-6), 1.0);
  for (TrainingPlan::Trained &one : trained)
    one.gradient = one.gradient * prim::cast(factor, one.gradient.dtype());
}

} // namespace

Tensor Step::advance(StringRef state, function_ref<Tensor(Tensor)> next, double start) const {
  Graph &graph = Graph::current();
  Tensor old = graph.state("optimizer." + name + "." + state.str(), abi::Role::optimizer,
                           prim::full(parameter.shape(), start, parameter.dtype()), name);
  Tensor now = next(old);
  graph.assign(old, now);
  return now;
}

Tensor Step::narrow(Tensor scalar) const { return prim::cast(scalar, parameter.dtype()); }

void TrainingPlan::update(std::vector<Trained> trained) const {
  Graph &graph = Graph::current();
  auto starts = llvm::map_to_vector(groups, [](const Group &group) { return group.optimizer.learningRate; });
  auto type = prim::tensorType(static_cast<int64_t>(groups.size()), DType::float64);
  Tensor rates = graph.state(abi::learningRateState, abi::Role::optimizer,
                             prim::constant(DenseElementsAttr::get(type, ArrayRef(starts))));
  Tensor count = graph.state("optimizer.step", abi::Role::optimizer, 0);
  Tensor done = prim::cast(count, DType::float64), number = done + 1, nextCount = count + 1;
  for (const Schedule &schedule : schedules)
    rates = schedule(rates, done);

  for (Trained &one : trained)
    one.gradient = widen(one.gradient);
  if (clipping)
    clip(trained, *clipping);

  llvm::StringMap<size_t> groupOf;
  for (auto [index, group] : llvm::enumerate(groups))
    for (const std::string &name : group.parameters)
      groupOf[name] = index;
  size_t rest = llvm::find_if(groups, [](const Group &group) { return group.parameters.empty(); }) - groups.begin();
  for (const Trained &one : trained) {
    size_t index = groupOf.try_emplace(one.name, rest).first->second;
    if (index == groups.size())
      continue;
    Tensor rate = prim::reshape(prim::slice(rates, 0, index, 1), {});
    Tensor next = groups[index].optimizer.rule({one.name, widen(one.parameter), one.gradient, rate, number});
    graph.assign(one.parameter, convert(next, one.parameter.dtype()));
  }
  graph.assign(count, nextCount);
}

} // namespace gradc
