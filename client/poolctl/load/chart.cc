#include "client/poolctl/load/chart.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace poold::ctl {
namespace {

constexpr int kWidth = 520;
constexpr int kHeight = 270;
constexpr double kLeft = 68;
constexpr double kRight = kWidth - 22;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 44;

// An axis that runs from its first tick to its last.
struct Scale {
  std::vector<double> ticks;
  bool log = false;

  double Position(double value, double from, double to) const {
    const auto warp = [&](double v) { return log ? std::log(v) : v; };
    const double low = warp(ticks.front());
    return from + (to - from) * (warp(value) - low) / (warp(ticks.back()) - low);
  }
};

// Returns 1, 2 and 5 times the powers of ten, from the last not above `low` until `high` is passed.
std::vector<double> RoundNumbers(double low, double high) {
  std::vector<double> numbers;
  for (int exponent = static_cast<int>(std::floor(std::log10(low)));; ++exponent) {
    for (const int digit : {1, 2, 5}) {
      const double number = digit * std::pow(10, exponent);
      if (number <= low) numbers.clear();
      numbers.push_back(number);
      if (number > high) return numbers;
    }
  }
}

Scale LinearScale(double high) {
  // A run that overshoots 10 s by a hair does not need an axis to 12.
  high = high > 0 ? high * 0.999 : 1;
  const double step = RoundNumbers(high / 7, high / 7).back();
  Scale scale{{0}};
  for (int i = 1; scale.ticks.back() < high; ++i) scale.ticks.push_back(i * step);
  return scale;
}

std::string TickLabel(double value) {
  if (value >= 1e6) return absl::StrFormat("%gM", value / 1e6);
  return value >= 1e4 ? absl::StrFormat("%gk", value / 1e3) : absl::StrFormat("%g", value);
}

void DrawAxes(const Chart& chart, const Scale& x, const Scale& y, std::string& svg) {
  for (size_t i = 0; i < y.ticks.size(); ++i) {
    const double at = y.Position(y.ticks[i], kBottom, kTop);
    absl::StrAppendFormat(&svg, R"(<path class="grid" d="M%g %.1fH%g"/>)", kLeft, at, kRight);
    if (y.ticks.size() > 12 && i % 3 != 0) continue;
    absl::StrAppendFormat(&svg, R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)", kLeft - 6,
                          at + 4, TickLabel(y.ticks[i]));
  }
  for (size_t i = 0; i < x.ticks.size(); ++i) {
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="%g" text-anchor="middle">%s</text>)",
                          x.Position(x.ticks[i], kLeft, kRight), kBottom + 17,
                          chart.x_ticks.empty() ? TickLabel(x.ticks[i]) : chart.x_ticks[i]);
  }
  absl::StrAppendFormat(
      &svg,
      R"svg(<text x="%g" y="%d" text-anchor="middle">%s</text>)svg"
      R"svg(<text transform="translate(13 %g) rotate(-90)" text-anchor="middle">%s</text>)svg",
      (kLeft + kRight) / 2, kHeight - 6, chart.x_label, (kTop + kBottom) / 2, chart.y_label);
}

void DrawSeries(const Series& series, size_t number, const Scale& x, const Scale& y,
                std::string& svg) {
  std::string line;
  std::string dots;
  bool joined = false;
  for (const auto& [x_value, y_value] : series.points) {
    if (!std::isnan(y_value)) {
      const std::string at = absl::StrFormat("%.1f %.1f", x.Position(x_value, kLeft, kRight),
                                             y.Position(y_value, kBottom, kTop));
      absl::StrAppendFormat(&line, "%c%s", joined ? 'L' : 'M', at);
      if (!joined || series.points.size() <= 30) absl::StrAppendFormat(&dots, "M%sh0", at);
    }
    joined = !std::isnan(y_value);
  }
  absl::StrAppendFormat(&svg, R"(<g class="s%d"><path d="%s"/><path class="dots" d="%s"/></g>)",
                        number, line, dots);
}

}  // namespace

std::string DrawChart(const Chart& chart) {
  double x_high = 0;
  double y_low = INFINITY;
  double y_high = 0;
  for (const Series& series : chart.series) {
    for (const auto& [x, y] : series.points) {
      x_high = std::max(x_high, x);
      y_low = std::fmin(y_low, y);
      y_high = std::fmax(y_high, y);
    }
  }
  if (std::isinf(y_low)) return "";
  Scale x = LinearScale(x_high);
  if (!chart.x_ticks.empty()) {
    x.ticks.clear();
    for (size_t i = 0; i < chart.x_ticks.size(); ++i) x.ticks.push_back(static_cast<double>(i));
  }
  const Scale y =
      chart.log_y ? Scale{RoundNumbers(std::max(y_low, 1e-6), y_high), true} : LinearScale(y_high);

  std::string html = absl::StrFormat("<figure><figcaption><b>%s</b>", chart.title);
  for (size_t i = 0; chart.series.size() > 1 && i < chart.series.size(); ++i) {
    absl::StrAppendFormat(&html, R"( <span class="s%d">%s</span>)", i, chart.series[i].name);
  }
  absl::StrAppendFormat(&html,
                        R"(</figcaption><svg viewBox="0 0 %d %d" role="img" aria-label="%s">)",
                        kWidth, kHeight, chart.title);
  DrawAxes(chart, x, y, html);
  // Earlier series lie on top.
  for (size_t i = chart.series.size(); i-- > 0;) DrawSeries(chart.series[i], i, x, y, html);
  return html + "</svg></figure>\n";
}

}  // namespace poold::ctl
