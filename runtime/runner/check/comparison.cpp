#include "runtime/runner/check/comparison.h"

#include "runtime/formats/literal.h"
#include "runtime/formats/scalar.h"

#include <algorithm>
#include <cmath>

namespace gradc::runner {
namespace {

using formats::Array;
using formats::Element;

struct Tolerance {
  double relative, absolute;
};

Tolerance toleranceOf(Element element) {
  switch (element) {
  case Element::float64: return {1e-9, 1e-10};
  case Element::float32: return {1e-4, 1e-5};
  case Element::float16: return {5e-3, 2e-3};
  case Element::bfloat16: return {4e-2, 2e-2};
  default: return {0, 0};
  }
}

/// Rounding errors grow with a tensor's largest elements, so the absolute tolerance does. The cap keeps a mask of -1e9
/// from excusing everything beside it.
double scaleOf(const Array &array) {
  constexpr double cap = 100;
  double scale = 0;
  for (int64_t i = 0, count = array.elements(); i < count; ++i)
    if (double magnitude = std::abs(formats::loadDouble(array, i)); std::isfinite(magnitude))
      scale = std::max(scale, magnitude);
  return std::min(scale, cap);
}

/// Unlike a double, this holds every int64.
long double loadExactly(const Array &array, int64_t index) {
  return withType(array.element,
                  [&]<typename T>() { return static_cast<long double>(formats::load<T>(array.data.get(), index)); });
}

class Comparison {
public:
  Comparison(const Golden &got, const Golden &wanted, Element computedIn)
      : settings(got.settings), slack(wanted.slack), computedIn(computedIn) {
    // A gradient that is zero in exact arithmetic holds only the rounding errors of the others, as does its parameter.
    double gradientScale = 0, stateScale = 0;
    for (const auto &[name, array] : wanted.tensors)
      if (name.ends_with(".grad"))
        gradientScale = std::max(gradientScale, scaleOf(array));
    for (const auto &[name, array] : wanted.after)
      if (formats::isFloat(array.element))
        stateScale = std::max(stateScale, scaleOf(array));

    int64_t steps = settings.steps.value_or(1);
    for (const auto &[name, array] : got.tensors)
      if (auto other = wanted.tensors.find(name); other != wanted.tensors.end())
        compare(name, array, other->second, name.ends_with(".grad") ? gradientScale : scaleOf(other->second), steps);
    for (const auto &[name, array] : got.after)
      if (auto other = wanted.after.find(name); other != wanted.after.end())
        compare(std::string(afterPrefix) + name, array, other->second, stateScale, 1);
  }

  std::vector<Difference> differences;

private:
  Tolerance toleranceFor(Element element, double scale) const {
    if (!formats::isFloat(element))
      return {0, 0};
    Tolerance usual = std::ranges::max(toleranceOf(element), toleranceOf(computedIn), {}, &Tolerance::relative);
    return {settings.rtol.value_or(usual.relative), settings.atol.value_or(usual.absolute * scale)};
  }

  void compare(const std::string &key, const Array &got, const Array &wanted, double scale, int64_t parts) {
    bool isState = key.starts_with(afterPrefix);
    auto note = [&](int64_t part, const std::string &text) {
      std::string subject = isState ? "the state '" + key.substr(afterPrefix.size()) + "'" : "'" + key + "'";
      differences.push_back({key, isState ? settings.steps.value_or(1) - 1 : part, subject + text});
    };
    if (got.shape != wanted.shape)
      return note(0, " has the shape " + formats::toString(got.shape) + ", but should have " +
                         formats::toString(wanted.shape));
    const Array *extra = slack.contains(key) ? &slack.at(key) : nullptr;
    if (extra && extra->shape != got.shape)
      return note(0, " has slack of another shape, " + formats::toString(extra->shape));

    Tolerance tolerance = toleranceFor(got.element, scale);
    for (int64_t part = 0, size = got.elements() / parts; part < parts; ++part) {
      Deviations deviations;
      for (int64_t i = 0, at = part * size; i < size; ++i, ++at) {
        long double expected = loadExactly(wanted, at);
        double allowed = tolerance.absolute + tolerance.relative * std::abs(static_cast<double>(expected));
        deviations.add(i, loadExactly(got, at), expected, allowed + (extra ? formats::loadDouble(*extra, at) : 0));
      }
      if (int64_t worst = part * size + deviations.worstIndex(); deviations.any())
        return note(part, (parts > 1 ? " at step " + std::to_string(part + 1) + ": " : ": ") +
                              deviations.describe(parts > 1 ? atStep(got, part).shape : got.shape,
                                                  formats::spell(got, worst), formats::spell(wanted, worst)));
    }
  }

  const Options &settings;
  const Arrays &slack;
  Element computedIn;
};

} // namespace

void Deviations::add(int64_t index, long double got, long double wanted, double allowed) {
  ++count;
  if (got == wanted || (std::isnan(got) && std::isnan(wanted)))
    return;
  double error = INFINITY;
  if (std::isfinite(got) && std::isfinite(wanted))
    error = static_cast<double>(std::abs(got - wanted));
  else
    allowed = 0;
  if (error <= allowed)
    return;
  if (std::pair badness(allowed > 0 ? error / allowed : INFINITY, error); differing++ == 0 || badness > worst.badness)
    worst = {index, error, allowed, badness};
}

std::string Deviations::describe(const formats::Shape &shape, const std::string &got, const std::string &wanted) const {
  std::string text = "it";
  if (!shape.empty())
    text = std::to_string(differing) + " of " + counted(count, "element") + (differing == 1 ? " differs" : " differ") +
           "; the worst, at " + formats::toString(formats::positionOf(worst.index, shape)) + ",";
  text += " is " + got + " but should be " + wanted;
  return worst.allowed > 0 ? text + format(" (off by %.2g, where %.2g is allowed)", worst.error, worst.allowed) : text;
}

std::vector<Difference> compareResults(const Golden &got, const Golden &wanted, Element computedIn) {
  return Comparison(got, wanted, computedIn).differences;
}

} // namespace gradc::runner
