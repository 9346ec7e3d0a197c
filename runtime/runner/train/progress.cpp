#include "runtime/runner/train/progress.h"

#include "runtime/runner/text.h"

#include <algorithm>
#include <sys/ioctl.h>
#include <unistd.h>

namespace gradc::runner {
namespace {

constexpr double redrawSeconds = 0.1, logSeconds = 10;
/// However many epochs a run has, about this many get a line of their own.
constexpr int64_t epochLines = 20;
constexpr int barWidth = 24;
constexpr const char *clearLine = "\r\033[K";

/// A line that wraps cannot be drawn over.
std::string clipped(const std::string &line) {
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  return window.ws_col ? line.substr(0, window.ws_col - 1) : line;
}

} // namespace

std::string scoresText(const Scores &scores) {
  return format("loss %#.5g", scores.loss) +
         (std::isnan(scores.accuracy) ? "" : format(", accuracy %.2f%%", scores.accuracy * 100));
}

Progress::Progress(const Position &position, int64_t stepsPerEpoch)
    : position(position), stepsPerEpoch(stepsPerEpoch), terminal(isatty(STDERR_FILENO)), epochsAtStart(epochsDone()),
      epochsPerLine(std::max<int64_t>(position.plannedEpochs / epochLines, 1)) {}

Progress::~Progress() {
  if (terminal)
    report(clearLine);
}

double Progress::epochsDone() const { return position.epoch + static_cast<double>(position.step) / stepsPerEpoch; }

void Progress::tick() {
  double waited = stopwatch.seconds() - lastShown;
  if (terminal ? lastShown == 0 || waited >= redrawSeconds : waited >= logSeconds)
    show(position.epoch + 1, position.lossSum / position.step, /*lasting=*/!terminal);
}

void Progress::afterEpoch(double loss, const Scores &validation, bool last) {
  int64_t epoch = position.epoch;
  bool overdue = !std::isnan(validation.loss) && stopwatch.seconds() - lastValidationShown >= logSeconds;
  if (epoch == 1 || last || overdue || epoch % epochsPerLine == 0)
    show(epoch, loss, /*lasting=*/true, validation);
}

void Progress::show(int64_t epoch, double loss, bool lasting, const Scores &validation) {
  lastShown = stopwatch.seconds();
  double done = epochsDone(), fraction = done / position.plannedEpochs;
  std::string planned = std::to_string(position.plannedEpochs);
  std::string line =
      format("epoch %*s/%s", static_cast<int>(planned.size()), std::to_string(epoch).c_str(), planned.c_str());
  if (!lasting)
    line += format("  [%-*s] %3d%%", barWidth, std::string(fraction * barWidth, '#').c_str(),
                   static_cast<int>(fraction * 100));
  else if (position.step > 0)
    line += "  step " + std::to_string(position.step) + "/" + std::to_string(stepsPerEpoch);
  line += format("  loss %#.5g", loss);
  if (!std::isnan(validation.loss)) {
    line += "  validation " + scoresText(validation);
    lastValidationShown = lastShown;
  }
  if (fraction < 1 && done > epochsAtStart)
    line += "  " + durationText(lastShown * (position.plannedEpochs - done) / (done - epochsAtStart)) + " left";
  report((terminal ? clearLine : "") + (lasting ? line + "\n" : clipped(line)));
}

} // namespace gradc::runner
