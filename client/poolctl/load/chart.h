// Line charts as inline SVG.
#ifndef POOLD_CLIENT_POOLCTL_LOAD_CHART_H_
#define POOLD_CLIENT_POOLCTL_LOAD_CHART_H_

#include <string>
#include <utility>
#include <vector>

namespace poold::ctl {

struct Series {
  std::string name;
  std::vector<std::pair<double, double>> points{};  // by ascending x; a NaN y leaves a gap
};

// Its texts are written as they are, so none may come from a user.
struct Chart {
  std::string title;
  std::string x_label;
  std::string y_label;
  bool log_y = false;  // otherwise the axis starts at 0, as x does
  std::vector<Series> series{};
  std::vector<std::string> x_ticks{};  // the labels of x = 0, 1, ...; empty for numbers
};

// Returns a <figure>, or nothing if there are no points. Series i has the CSS class "s<i>".
std::string DrawChart(const Chart& chart);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_LOAD_CHART_H_
