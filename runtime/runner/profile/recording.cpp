#include "runtime/runner/profile/recording.h"

#include "runtime/runner/stopwatch.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace gradc::runner {
namespace {

constexpr int64_t fewestCalls = 3, mostCalls = 20'000;

struct Event {
  const char *facts;
  double time;
};
std::vector<Event> events;
const Stopwatch sinceStart;

/// The mean of the middle half. Unlike a median, it is finer than the clock's ticks.
double typical(std::vector<double> samples) {
  std::ranges::sort(samples);
  size_t quarter = (samples.size() + 1) / 4;
  return std::accumulate(samples.begin() + quarter, samples.end() - quarter, 0.0) / (samples.size() - 2 * quarter);
}

double costOfProbe() {
  constexpr int count = 100;
  std::vector<double> samples;
  for (int trial = 0; trial < count; ++trial) {
    events.clear();
    for (int i = 0; i <= count; ++i)
      gradc_probe(nullptr);
    samples.push_back((events.back().time - events.front().time) / count);
  }
  return typical(samples);
}

/// Leaves an event for the start of each kernel, and one for the end of the last.
void probeCall(Call &call) {
  events.clear();
  gradc_probing = 1;
  call();
  gradc_probe(nullptr);
  gradc_probing = 0;
}

} // namespace

Recording record(Call &call, double seconds) {
  Recording recording;
  // Every call runs the same kernels in the same order.
  probeCall(call);
  std::vector<Recording::Run> runs;
  std::map<const char *, size_t> places;
  for (size_t i = 0; i + 1 < events.size(); ++i) {
    auto [place, isNew] = places.try_emplace(events[i].facts, places.size());
    if (isNew)
      recording.kernels.push_back({events[i].facts});
    runs.push_back({place->second});
  }
  if (runs.empty())
    return recording;

  double cost = costOfProbe();
  std::vector<std::vector<double>> samples(places.size());
  for (Stopwatch stopwatch;
       recording.calls < fewestCalls || (stopwatch.seconds() < seconds && recording.calls < mostCalls);
       ++recording.calls) {
    probeCall(call);
    for (std::vector<double> &times : samples)
      times.push_back(0);
    for (size_t i = 0; i < runs.size(); ++i) {
      runs[i].start = events[i].time - events[0].time;
      runs[i].end = events[i + 1].time - events[0].time;
      samples[runs[i].kernel].back() += runs[i].end - runs[i].start - cost;
    }
    if (recording.calls == 0 || runs.back().end < recording.fastestCall.back().end)
      recording.fastestCall = runs;
  }
  for (size_t i = 0; i < samples.size(); ++i)
    recording.kernels[i].seconds = std::max(typical(samples[i]), 1e-9);
  return recording;
}

} // namespace gradc::runner

int64_t gradc_probing;

[[gnu::noinline]] void gradc_probe(const char *facts) {
  gradc::runner::events.push_back({facts, gradc::runner::sinceStart.seconds()});
}
