#include "runtime/runner/check/gradcheck.h"

#include "runtime/formats/convert.h"
#include "runtime/formats/literal.h"
#include "runtime/formats/scalar.h"
#include "runtime/runner/batches.h"
#include "runtime/runner/check/comparison.h"
#include "runtime/runner/checkpoint.h"
#include "runtime/runner/random.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <set>

namespace gradc::runner {
namespace {

using formats::Element;
using Values = std::vector<double>;

/// Up to `mostForAll` elements of a tensor are each tried alone, and of more, `samples`.
constexpr int64_t mostForAll = 64, samples = 8;

struct Precision {
  double epsilon, rtol;
  /// The steps to try, as powers of two.
  int longestStep, shortestStep;
};
constexpr Precision float32{FLT_EPSILON, 1e-2, -4, -14}, float64{DBL_EPSILON, 1e-5, -14, -32};

struct Slope {
  double value, error;
};

Values valuesOf(const Array &array) {
  Values values(array.elements());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = formats::loadDouble(array, i);
  return values;
}

double largestIn(const Values &values) {
  return std::accumulate(values.begin(), values.end(), 0.0, [](double most, double value) {
    return std::isfinite(value) ? std::max(most, std::abs(value)) : most;
  });
}

/// The loss, as a function of any one input or weight. Every call starts from the same state and random numbers.
class Loss {
public:
  explicit Loss(const Options &options) : entry(findEntry("gradients")), model(options), call(model, entry) {
    restore(model, options);
    if (options.data.empty())
      makeUpInputs(call, entry, options.seed.value_or(0));
    else
      Batches(call, readInputs(options.data, entry)).feed(0);
    for (const abi::State &state : program().states)
      if (state.role != abi::Role::optimizer)
        start.emplace_back(&state.tensor, model.get(state.tensor));
    call();
    for (const auto &[name, array] : call.outputs())
      results.push_back({name, formats::convert(array, static_cast<abi::DType>(array.element))});
    std::ranges::copy_if(start, std::back_inserter(changing), [&](const auto &state) {
      return std::memcmp(model.get(*state.first).data.get(), state.second.data.get(), state.second.bytes()) != 0;
    });
  }

  /// The input or state called `name`, and its value.
  std::optional<std::pair<const abi::Tensor *, Array>> find(const std::string &name) {
    for (const auto &state : start)
      if (state.first->name == name)
        return state;
    for (const abi::Tensor &input : entry.inputs)
      if (input.name == name)
        return std::pair(&input, formats::viewOf(formats::elementOf(input.dtype), shapeOf(input), call.input(input)));
    return std::nullopt;
  }

  void set(const abi::Tensor &tensor, const Values &values) {
    Array array = formats::viewOf(Element::float64, shapeOf(tensor), values.data());
    if (std::ranges::any_of(entry.inputs, [&](const abi::Tensor &input) { return &input == &tensor; }))
      call.setInput(tensor, array);
    else
      model.set(tensor, formats::convert(array, tensor.dtype));
  }

  /// NaN if a run-time check refuses these values, as it may a step past the edge of a domain.
  double at(const abi::Tensor &tensor, const Values &values) {
    for (const auto &[state, value] : changing)
      model.set(*state, value);
    set(tensor, values);
    try {
      call();
    } catch (const Error &) {
      return NAN;
    }
    return formats::loadDouble(call.outputs()[0].array, 0);
  }

  const abi::Entry &entry;
  /// The loss and the gradients, at the point that the steps start from.
  std::vector<NamedArray> results;

private:
  Model model;
  Call call;
  std::vector<std::pair<const abi::Tensor *, Array>> start, changing;
};

/// Checks the gradient of one tensor.
class Variable {
public:
  Variable(Loss &loss, const abi::Tensor &tensor, const Array &value, const Array &given, const Options &options)
      : loss(loss), tensor(tensor), point(valuesOf(value)), gradient(valuesOf(given)), given(given), options(options),
        base(formats::loadDouble(loss.results[0].array, 0)), largest(largestIn(gradient)),
        precision(value.element == Element::float64 && loss.results[0].array.element == Element::float64 ? float64
                                                                                                         : float32) {}

  Verdict check() {
    Random random(options.seed.value_or(0), 1);
    Verdict verdict;
    checkElements(random, verdict);
    if (verdict.status == Verdict::passed && point.size() > mostForAll)
      checkDirection(random, verdict);
    loss.set(tensor, point);
    if (verdict.status == Verdict::passed && !decided && !point.empty())
      return {Verdict::skipped, {"the loss is too rough or too coarse here for finite differences to tell"}};
    return verdict;
  }

private:
  void checkElements(Random &random, Verdict &verdict) {
    std::set<int64_t> chosen;
    for (size_t i = 0; i < point.size() && point.size() <= mostForAll; ++i)
      chosen.insert(i);
    if (point.size() > mostForAll)
      chosen.insert(std::ranges::max_element(gradient, {}, [](double g) { return std::abs(g); }) - gradient.begin());
    while (chosen.size() < std::min<size_t>(samples, point.size()))
      chosen.insert(random.below(point.size()));

    Deviations deviations;
    std::map<int64_t, double> found;
    for (int64_t index : chosen) {
      Values direction(point.size());
      direction[index] = 1;
      auto [slope, allowed] = measure(direction, point[index], gradient[index], largest / 10);
      if (std::isfinite(allowed))
        deviations.add(index, gradient[index], found[index] = slope, allowed);
    }
    if (int64_t worst = deviations.worstIndex(); deviations.any())
      verdict.fail("of those tried, " +
                   deviations.describe(given.shape, formats::spell(given, worst), format("%.7g", found[worst])));
  }

  /// One step in every element at once finds a fault in any of them.
  void checkDirection(Random &random, Verdict &verdict) {
    Values direction(point.size());
    std::ranges::generate(direction, [&] { return random.below(2) ? 1 : -1; });
    double claimed = std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0);
    auto [slope, allowed] = measure(direction, largestIn(point), claimed, largest);
    if (std::isfinite(allowed) && !(std::abs(claimed - slope) <= allowed))
      verdict.fail(format("along a random direction, the slope is %.7g but should be %.7g", claimed, slope));
  }

  /// The slope along `direction`, and how far `claimed` may be from it. `magnitude` is that of the elements that move,
  /// and `usual` is a slope beside which smaller ones are held to an absolute tolerance.
  Slope measure(const Values &direction, double magnitude, double claimed, double usual) {
    double unit = std::exp2(std::ceil(std::log2(std::max(std::abs(magnitude), 1.0))));
    auto allowedFor = [&](double slope) {
      double rtol = options.rtol.value_or(precision.rtol);
      return rtol * std::abs(slope) + options.atol.value_or(rtol * usual);
    };
    Slope best{NAN, INFINITY};
    double lastCentral = NAN, lastBend = NAN;
    for (int power = precision.longestStep; power >= precision.shortestStep; --power) {
      double step = std::ldexp(unit, power), noise = 4 * precision.epsilon * std::abs(base) / step;
      double right = (lossAt(direction, step) - base) / step, left = (base - lossAt(direction, -step)) / step;
      double central = (right + left) / 2, bend = right - left;
      // Where the loss is smooth, half the step gives half the bend. What remains is a kink, where any slope between
      // those of its sides is right.
      double error = noise + 2 * std::abs(central - lastCentral) + std::abs(2 * bend - lastBend);
      if (error < best.error)
        best = {central, error};
      lastCentral = central, lastBend = bend;
      if (best.error <= allowedFor(best.value) && std::abs(claimed - best.value) <= allowedFor(best.value))
        break;
    }
    // A slope of zero can only ever be told from those of the loss's own size.
    decided |= best.error <= std::max({std::abs(best.value), usual, precision.rtol * std::abs(base)}) / 10;
    return {best.value, best.error + allowedFor(best.value)};
  }

  double lossAt(const Values &direction, double step) {
    Values moved(point.size());
    std::ranges::transform(point, direction, moved.begin(), [&](double from, double by) { return from + step * by; });
    return loss.at(tensor, moved);
  }

  Loss &loss;
  const abi::Tensor &tensor;
  Values point, gradient;
  const Array &given;
  const Options &options;
  double base, largest;
  Precision precision;
  /// Whether any measurement was exact enough to mean something.
  bool decided = false;
};

bool isHalf(const Array &array) { return infoOf(array.element).size == 2; }

} // namespace

void checkGradients(const Options &options, Verdicts &verdicts) {
  Loss loss(options);
  const Array &value = loss.results[0].array;
  if (!std::isfinite(formats::loadDouble(value, 0)))
    throw Error("the loss is " + formats::spell(value, 0) +
                (options.data.empty() ? " on made-up inputs; give DATA" : ""));
  for (const auto &[name, gradient] : std::span(loss.results).subspan(1))
    verdicts.judge(name, [&]() -> Verdict {
      auto found = loss.find(name.substr(0, name.rfind(".grad")));
      if (!found)
        return {Verdict::skipped, {"only an input or a weight can be moved"}};
      if (isHalf(gradient) || isHalf(value))
        return {Verdict::skipped, {"16 bits are too few; 'gradc check GRAPH --gradients' computes in float64"}};
      return Variable(loss, *found->first, found->second, gradient, options).check();
    });
}

} // namespace gradc::runner
