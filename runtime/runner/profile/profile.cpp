#include "runtime/runner/profile/profile.h"

#include "runtime/formats/json.h"
#include "runtime/formats/literal.h"
#include "runtime/runner/files.h"

#include <algorithm>
#include <cmath>

namespace gradc::runner {

using formats::quoteJson;

constexpr int64_t boundedCores[] = {4, 16, 64};

Profile::Profile(Model &model, Call &call, int threads)
    : recording(record(call, /*seconds=*/1)), rows(rowsOf(recording)), machine(measureMachine(rows, threads)),
      onOneThread(rows) {
  if (machine.threads > 1) {
    model.setThreads(1);
    onOneThread = rowsOf(record(call, /*seconds=*/0.25));
  }
}

double Profile::shareLeft(const Row &row, int64_t cores) const {
  auto largestShare = [&](int64_t tasks) { return std::ceil(1.0 * tasks / cores) / tasks; };
  const formats::Json facts = formats::Json::parse(row.facts);
  if (!facts.contains("within") || !abi::takesStepsInTurn(row.tasks, cores))
    return largestShare(row.tasks);
  // A loop's kernels are not timed apart, so they divide its time as their limits do.
  double all = 0, left = 0;
  for (const formats::Json &kernel : facts["within"]) {
    double seconds = limitSeconds({.runs = 1, .flops = kernel[0], .slots = row.slots, .bytes = kernel[1]});
    all += seconds;
    left += seconds * largestShare(kernel[2]);
  }
  return all > 0 ? left / all : 1;
}

double Profile::speedupBound(int64_t cores) const {
  double all = 0, left = 0;
  for (const Row &row : onOneThread) {
    all += row.seconds;
    left += row.seconds * shareLeft(row, cores);
  }
  return all > 0 ? all / left : 1;
}

std::vector<Profile::Row> Profile::rowsOf(const Recording &recording) {
  std::vector<Row> rows;
  for (const Recording::Kernel &kernel : recording.kernels) {
    const formats::Json facts = formats::Json::parse(kernel.facts);
    rows.push_back({kernel.facts, facts["label"], facts["work"], facts["number"], facts["tasks"], facts["runs"],
                    facts["flops"], facts["float64"] ? 2.0 : 1.0, facts["bytes"], kernel.seconds});
  }
  return rows;
}

Roofline Profile::measureMachine(const std::vector<Row> &rows, int threads) {
  double mostBytes = 0;
  for (const Row &row : rows)
    mostBytes = std::max(mostBytes, row.bytes);
  return {std::ranges::any_of(rows, [](const Row &row) { return row.tasks > 1; }) ? threads : 1, mostBytes};
}

std::string Profile::table() const {
  double seconds = 0, limit = 0, flops = 0, bytes = 0;
  int workWidth = 0;
  for (const Row &row : rows) {
    seconds += row.seconds;
    limit += limitSeconds(row);
    flops += row.runs * row.flops;
    bytes += row.runs * row.bytes;
    workWidth = std::max<int>(workWidth, row.work.size());
  }
  auto figures = [&](const std::string &name, double time, double least, double operations, double moved) {
    return format("\n%6s %9s %5.1f%% %8.1f %7.1f %9s %7.0f%%", name.c_str(), durationText(time).c_str(),
                  100 * time / seconds, operations / time / 1e9, moved / time / 1e9, durationText(least).c_str(),
                  100 * least / time);
  };
  std::string text = format("kernel      time  share  GFLOP/s    GB/s  at limit of limit  bound   tasks  %-*s  nodes",
                            workWidth, "work");
  for (const Row &row : rows)
    text += figures(std::to_string(row.number), row.seconds, limitSeconds(row), row.runs * row.flops,
                    row.runs * row.bytes) +
            format("  %-6s %6ld  %-*s  %s", boundOf(row), row.tasks, workWidth, row.work.c_str(), row.label.c_str());
  if (!rows.empty())
    text += figures("all", seconds, limit, flops, bytes);

  Strings memory, bounds;
  for (int64_t cores : boundedCores)
    bounds.push_back(format("%.1f on %ld cores", speedupBound(cores), cores));
  for (auto [size, rate] : machine.bandwidths)
    memory.push_back(format("%.0f at %s", rate / 1e9, bytesText(size).c_str()));
  return text +
         format("\n\nEach time is the mean of the middle half of %s.\nThe limits, on %s: %.0f GFLOP/s; GB/s: %s.\n"
                "The tasks bound the speed-up over one thread at %s. That is a bound, not a measurement.",
                counted(recording.calls, "call").c_str(), counted(machine.threads, "thread").c_str(),
                machine.flops / 1e9, join(memory).c_str(), join(bounds).c_str());
}

Members Profile::json() const {
  Strings memory, kernels;
  for (auto [size, rate] : machine.bandwidths)
    memory.push_back(jsonObject({{"bytes", jsonNumber(size)}, {"gb_per_second", jsonNumber(rate / 1e9)}}));
  for (const Row &row : rows) {
    formats::Json kernel = formats::Json::parse(row.facts);
    kernel.erase("within");
    kernel["seconds"] = row.seconds;
    kernel["gflops"] = row.runs * row.flops / row.seconds / 1e9;
    kernel["gb_per_second"] = row.runs * row.bytes / row.seconds / 1e9;
    kernel["limit_seconds"] = limitSeconds(row);
    kernel["bound"] = boundOf(row);
    kernels.push_back(kernel.dump());
  }
  Members bounds;
  for (int64_t cores : boundedCores)
    bounds.emplace_back(std::to_string(cores), jsonNumber(speedupBound(cores)));
  return {{"limits", jsonObject({{"threads", std::to_string(machine.threads)},
                                 {"gflops", jsonNumber(machine.flops / 1e9)},
                                 {"memory", jsonList(memory)}})},
          {"speedup_bounds", jsonObject(bounds)},
          {"kernels", jsonList(kernels)}};
}

std::string Profile::trace() const {
  Strings events{jsonObject({{"name", quoteJson("process_name")},
                             {"ph", quoteJson("M")},
                             {"pid", "1"},
                             {"args", jsonObject({{"name", quoteJson(program().name)}})}})};
  for (const Recording::Run &run : recording.fastestCall) {
    const Row &row = rows[run.kernel];
    events.push_back(jsonObject({{"name", quoteJson(format("%ld: %s", row.number, row.label.c_str()))},
                                 {"ph", quoteJson("X")},
                                 {"pid", "1"},
                                 {"tid", "1"},
                                 {"ts", format("%.3f", run.start * 1e6)},
                                 {"dur", format("%.3f", (run.end - run.start) * 1e6)},
                                 {"args", row.facts}}));
  }
  return traceStart + ("[" + join(events, ",\n") + "]}\n");
}

} // namespace gradc::runner
