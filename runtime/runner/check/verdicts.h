// What `check` has found, for people, as JSON and as JUnit XML.
#pragma once

#include "runtime/runner/options.h"

#include <functional>

namespace gradc::runner {

struct Verdict {
  enum Status { passed, failed, skipped, updated } status = passed;
  /// What is wrong or, for another status, worth saying.
  Strings messages;

  void fail(std::string message) {
    status = failed;
    messages.push_back(std::move(message));
  }
};

class Verdicts {
public:
  /// `suite` is the model's name. Raises an error now if the JUnit file cannot be written.
  Verdicts(std::string suite, const Options &options);

  /// Bad input that `test` raises fails this case alone.
  void judge(const std::string &name, const std::function<Verdict()> &test);
  /// Raises an error if a case has failed, or if none has passed.
  void conclude() const;

private:
  struct Case {
    std::string name;
    Verdict verdict;
    double seconds;
  };

  int64_t count(Verdict::Status status) const;
  std::string json() const;
  std::string junit() const;

  std::string suite;
  const Options &options;
  std::vector<Case> cases;
};

} // namespace gradc::runner
