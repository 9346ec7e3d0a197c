#include "runtime/shell/progress.h"

#include <algorithm>
#include <sys/ioctl.h>
#include <unistd.h>

namespace gradc::shell {
namespace {

constexpr double tickSeconds = 0.01, redrawSeconds = 0.1, logSeconds = 10;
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

Progress::Progress(const Position &position, int64_t stepsPerEpoch)
    : position(position), stepsPerEpoch(stepsPerEpoch), terminal(isatty(STDERR_FILENO)), epochsAtStart(epochsDone()) {}

Progress::~Progress() {
  if (terminal)
    report(clearLine);
}

double Progress::epochsDone() const { return position.epoch + static_cast<double>(position.step) / stepsPerEpoch; }

void Progress::tick() {
  double now = stopwatch.seconds();
  bool first = lastTick == 0;
  stride = now - lastTick < tickSeconds ? stride * 2 : std::max<int64_t>(stride / 2, 1);
  countdown = stride;
  lastTick = now;
  if (terminal ? first || now - lastShown >= redrawSeconds : now - lastShown >= logSeconds)
    show(position.epoch + 1, position.lossSum / position.step, /*lasting=*/!terminal);
}

void Progress::afterEpoch(double loss) {
  int64_t epoch = position.epoch, planned = position.plannedEpochs;
  if (epoch == 1 || epoch == planned || epoch % std::max<int64_t>(planned / epochLines, 1) == 0)
    show(epoch, loss, /*lasting=*/true);
}

void Progress::show(int64_t epoch, double loss, bool lasting) {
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
  if (fraction < 1)
    line += "  " + durationText(lastShown * (position.plannedEpochs - done) / (done - epochsAtStart)) + " left";
  report((terminal ? clearLine : "") + (lasting ? line + "\n" : clipped(line)));
}

} // namespace gradc::shell
