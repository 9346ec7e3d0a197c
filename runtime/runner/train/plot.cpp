#include "runtime/runner/train/plot.h"

#include "runtime/runner/files.h"
#include "runtime/runner/text.h"

#include <algorithm>

namespace gradc::runner {
namespace {

/// `plotStart` states the width too.
constexpr int width = 760, panelHeight = 300, left = 64, right = width - 24, marginAbove = 40, marginBelow = 44;
constexpr size_t mostPoints = 700, mostDots = 60;
constexpr const char *trainingColour = "#1f6fb2", *validationColour = "#d9730d";

struct Point {
  double epoch, value;
};

struct Curve {
  const char *name, *colour;
  std::vector<Point> points;
};

/// Where there are more epochs than pixels, a point is the mean of several.
template <typename Value>
Curve curveOf(const char *name, const char *colour, const History &history, Value value) {
  Curve curve{name, colour};
  size_t group = history.size() / mostPoints + 1;
  for (size_t first = 0; first < history.size(); first += group) {
    Point sum{};
    int count = 0;
    for (size_t i = first; i < std::min(first + group, history.size()); ++i) {
      if (!std::isfinite(value(history[i])))
        continue;
      sum = {sum.epoch + history[i].epoch, sum.value + value(history[i]) / group};
      ++count;
    }
    if (count > 0)
      curve.points.push_back({sum.epoch / count, sum.value / count * group});
  }
  return curve;
}

/// Maps values to pixels, and has round numbers to label.
class Axis {
public:
  Axis(double lowest, double highest, double from, double to, bool logarithmic, double finestStep = 0)
      : logarithmic(logarithmic), from(from), to(to), low(warp(lowest)), high(warp(highest)) {
    if (double least = std::max(std::abs(high) * 1e-4, 1e-300); high - low < least) {
      low -= std::max(least, finestStep);
      high += std::max(least, finestStep);
    }
    double rough = std::max(high / 6 - low / 6, logarithmic ? 1 : finestStep);
    double unit = std::pow(10, std::floor(std::log10(rough)));
    step = unit * (rough <= unit ? 1 : rough <= 2 * unit ? 2 : rough <= 5 * unit ? 5 : 10);
  }

  /// Moves the ends out to the next labels.
  void widen() {
    low = std::floor(low / step) * step;
    high = std::ceil(high / step) * step;
  }

  double pixel(double value) const { return from + (warp(value) - low) / (high - low) * (to - from); }

  std::vector<double> labels() const {
    std::vector<double> values;
    constexpr int most = 12;
    for (int i = 0; i < most; ++i)
      if (double at = (std::ceil(low / step - 1e-6) + i) * step; at <= high + step * 1e-6)
        values.push_back(logarithmic ? std::pow(10, at) : at);
    return values;
  }

private:
  double warp(double value) const { return logarithmic ? std::log10(value) : value; }

  bool logarithmic;
  double from, to, low, high, step;
};

std::string label(double x, double y, const char *anchor, const std::string &text, const char *colour = "#333") {
  return format(R"(<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>)", x, y, anchor, colour, text.c_str());
}

std::string line(double x1, double y1, double x2, double y2, const char *style) {
  return format(R"(<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" %s/>)", x1, y1, x2, y2, style);
}

void drawPanel(Strings &svg, int offset, const char *title, const std::vector<Curve> &curves, const History &history) {
  double top = offset + marginAbove, bottom = offset + panelHeight - marginBelow;
  double lowest = INFINITY, highest = -INFINITY;
  for (const Curve &curve : curves) {
    for (Point point : curve.points) {
      lowest = std::min(lowest, point.value);
      highest = std::max(highest, point.value);
    }
  }
  Axis x(history.front().epoch, history.back().epoch, left, right, /*logarithmic=*/false, /*finestStep=*/1);
  Axis y(lowest, highest, bottom, top, /*logarithmic=*/lowest > 0 && highest / lowest > 30);
  y.widen();

  constexpr const char *grid = R"(stroke="#e4e4e4")";
  for (double value : y.labels())
    svg.push_back(line(left, y.pixel(value), right, y.pixel(value), grid) +
                  label(left - 8, y.pixel(value) + 4, "end", format("%g", value)));
  for (double epoch : x.labels())
    svg.push_back(line(x.pixel(epoch), top, x.pixel(epoch), bottom, grid) +
                  label(x.pixel(epoch), bottom + 17, "middle", format("%.0f", epoch)));
  svg.push_back(label(left, top - 14, "start", title) + label((left + right) / 2.0, bottom + 35, "middle", "epoch"));
  if (double best = history.back().bestEpoch; best >= history.front().epoch)
    svg.push_back(line(x.pixel(best), top, x.pixel(best), bottom, R"(stroke="#777" stroke-dasharray="4 4")") +
                  label((left + right) / 2.0, top - 14, "middle", format("best: epoch %.0f", best), "#777"));

  double legend = right;
  for (const Curve &curve : curves) {
    if (curve.points.empty())
      continue;
    std::string points, dots;
    for (auto [epoch, value] : curve.points) {
      points += format("%.1f,%.1f ", x.pixel(epoch), y.pixel(value));
      if (curve.points.size() <= mostDots)
        dots += format(R"(<circle cx="%.1f" cy="%.1f" r="2.5"/>)", x.pixel(epoch), y.pixel(value));
    }
    svg.push_back(format(R"(<g fill="%s"><polyline points="%s" fill="none" stroke="%s" stroke-width="1.8"/>%s</g>)",
                         curve.colour, points.c_str(), curve.colour, dots.c_str()));
    svg.push_back(label(legend, top - 14, "end", curve.name, curve.colour));
    legend -= 80;
  }
}

} // namespace

std::string plot(const History &history) {
  Curve training = curveOf("training", trainingColour, history, [](const Record &one) { return one.loss; });
  Curve validation =
      curveOf("validation", validationColour, history, [](const Record &one) { return one.validation.loss; });
  Curve accuracy =
      curveOf("validation", validationColour, history, [](const Record &one) { return one.validation.accuracy * 100; });
  int height = panelHeight * (accuracy.points.empty() ? 1 : 2);
  Strings svg{format(R"(%sheight="%d" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13">)", plotStart, height,
                     width, height),
              R"(<rect width="100%" height="100%" fill="white"/>)"};
  if (!history.empty())
    drawPanel(svg, 0, "loss", {validation, training}, history);
  if (!accuracy.points.empty())
    drawPanel(svg, panelHeight, "accuracy, %", {accuracy}, history);
  return join(svg, "\n") + "\n</svg>\n";
}

} // namespace gradc::runner
