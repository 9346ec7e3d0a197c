#include "runtime/formats/file.h"
#include "runtime/formats/literal.h"
#include "runtime/runner/batches.h"
#include "runtime/runner/checkpoint.h"
#include "runtime/runner/commands/commands.h"
#include "runtime/runner/profile/profile.h"
#include "runtime/runner/sizes.h"
#include "runtime/runner/stopwatch.h"

#include <algorithm>

namespace gradc::runner {
namespace {

constexpr double warmUpSeconds = 0.1, measureSeconds = 1;
/// A sample this long hides the cost of reading the clock.
constexpr double sampleSeconds = 1e-3;
constexpr size_t fewestSamples = 3;

double timeCalls(Call &call, int64_t count) {
  Stopwatch stopwatch;
  for (int64_t i = 0; i < count; ++i)
    call.start();
  call.wait();
  return stopwatch.seconds();
}

/// Returns how many calls make a sample.
int64_t warmUp(Call &call) {
  int64_t count = 1;
  for (Stopwatch stopwatch; stopwatch.seconds() < warmUpSeconds;)
    if (timeCalls(call, count) < sampleSeconds)
      count *= 2;
  return count;
}

} // namespace

void bench(const Options &options) {
  bool profiles = options.profile || options.trace;
  if (profiles && gradc_start)
    throw UsageError("a profile is of a CPU's kernels; on a GPU use Nsight, where kernels bear their nodes' names");
  guardFiles(options);
  std::vector<Input> inputs = readInputs(options.data, findEntry(options.entry), Missing::skip);
  const abi::Entry &entry = fitCompiled(findEntry(options.entry), inputs);
  if (inputs.empty() && !options.data.empty())
    throw Error(join(options.data) + " gives no input of " + entry.name);
  Model model(options);
  Position position = restore(model, options);
  Call call(model, entry);
  makeUpInputs(call, entry, position.seed);
  Batches(call, inputs).feed(0);
  call.upload();

  int64_t callsPerSample =
      inputs.size() == entry.inputs.size
          ? warmUp(call)
          : formats::within("on made-up inputs, which DATA would replace", [&] { return warmUp(call); });
  std::vector<double> samples;
  for (Stopwatch stopwatch; samples.size() < fewestSamples || stopwatch.seconds() < measureSeconds;)
    samples.push_back(timeCalls(call, callsPerSample) / callsPerSample);
  std::ranges::sort(samples);
  double median = samples[samples.size() / 2], best = samples[0];
  int64_t calls = callsPerSample * samples.size();

  std::optional<Profile> profile;
  if (profiles)
    profile.emplace(model, call, options.threads);
  if (options.trace)
    formats::writeText(*options.trace, profile->trace());
  if (options.json) {
    Members members{{"entry", formats::quoteJson(entry.name)},
                    {"seconds", jsonNumber(median)},
                    {"best_seconds", jsonNumber(best)},
                    {"calls", std::to_string(calls)}};
    if (profile)
      std::ranges::move(profile->json(), std::back_inserter(members));
    return printLine(jsonObject(members));
  }
  printLine(format("%s: %s per call (the median of %s; the best is %s)", entry.name, durationText(median).c_str(),
                   counted(calls, "call").c_str(), durationText(best).c_str()));
  if (profile)
    printLine("\n" + profile->table());
}

} // namespace gradc::runner
