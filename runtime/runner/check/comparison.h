// Whether a model's results are near enough to those of a golden file.
#pragma once

#include "runtime/runner/check/golden.h"

namespace gradc::runner {

struct Difference {
  /// The result's key in a golden file.
  std::string key;
  /// Counts from 0. State is compared after the last.
  int64_t step;
  /// It starts with the result's name.
  std::string message;
};

/// How far the elements of one tensor are from where they should be.
class Deviations {
public:
  /// NaN agrees only with NaN, and an infinity only with itself.
  void add(int64_t index, long double got, long double wanted, double allowed);
  bool any() const { return differing > 0; }
  int64_t worstIndex() const { return worst.index; }
  /// `3 of 30 elements differ; the worst, at [2, 1], is GOT but should be WANTED (off by 0.2, where 0.001 is allowed)`
  std::string describe(const formats::Shape &shape, const std::string &got, const std::string &wanted) const;

private:
  int64_t count = 0, differing = 0;
  struct {
    int64_t index = 0;
    double error = 0, allowed = 0;
    /// Where nothing is allowed, the larger error is the worse.
    std::pair<double, double> badness;
  } worst;
};

/// Compares the results in `got` with those of the same keys in `wanted`, and gives the first difference of each.
/// `got.settings` has the steps and any tolerances. A float is held to the tolerance of its own dtype, or of
/// `computedIn` where that is coarser. Keys that only one side has are left to the caller.
std::vector<Difference> compareResults(const Golden &got, const Golden &wanted,
                                       formats::Element computedIn = formats::Element::float64);

} // namespace gradc::runner
