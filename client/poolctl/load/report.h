// The outcome of `poolctl load`, and its three forms.
#ifndef POOLD_CLIENT_POOLCTL_LOAD_REPORT_H_
#define POOLD_CLIENT_POOLCTL_LOAD_REPORT_H_

#include <string>
#include <vector>

#include "client/poolctl/load/measurement.h"
#include "client/poolctl/workloads.h"

namespace poold::ctl {

struct SweepStep {
  Measurement run;
  bool passed;
};

struct Report {
  std::string server;
  std::vector<Workload> workloads;
  int64_t batch = 1;
  int connections = 1;
  bool shared_memory = false;

  Measurement run;               // of a sweep: the best step or, if none passed, the last
  std::vector<SweepStep> sweep;  // by ascending rate
  std::optional<double> best_rate;
  std::optional<double> p99_limit_ms;
  bool interrupted = false;
  std::vector<std::string> failures;  // why the exit status is not 0
};

struct Table {
  std::string title;  // the summary has none; the others have a row of headings
  std::vector<std::vector<std::string>> rows;
};

// What the text and the page both show. Cells are not escaped.
std::vector<Table> MakeTables(const Report& report);

// Keeps three digits or more, without an exponent; NaN is "-".
std::string FormatNumber(double value);

std::string FormatText(const Report& report);
std::string FormatJson(const Report& report);
std::string FormatHtml(const Report& report);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_LOAD_REPORT_H_
