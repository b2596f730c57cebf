// The report's tables, and their form on a terminal.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/poolctl/load/report.h"
#include "client/poolctl/terminal.h"
#include "poold/names.h"

namespace poold::ctl {
namespace {

std::string Ms(const Histogram& times, double percent) {
  return FormatNumber(times.PercentileMs(percent));
}

std::string Describe(const Workload& workload) {
  return absl::StrCat(Name(workload.spec.op), ", ", Name(workload.x.dtype), " ",
                      FormatDims(workload.x.shape), ", ", Name(workload.spec.layout));
}

std::string DescribeLoad(const Report& report) {
  const Schedule& schedule = report.run.schedule;
  std::string text = schedule.rate
                         ? absl::StrCat("open loop, ", FormatNumber(*schedule.rate), " calls/s",
                                        schedule.poisson ? " (Poisson)" : "")
                         : absl::StrCat("closed loop, concurrency ", schedule.concurrency);
  if (report.batch > 1) absl::StrAppend(&text, ", ", report.batch, " tensors per call");
  if (report.connections > 1) absl::StrAppend(&text, ", ", report.connections, " connections");
  if (report.shared_memory) absl::StrAppend(&text, ", shared memory");
  return text;
}

Table Summary(const Report& report) {
  const Measurement& run = report.run;
  const Tally& total = run.total;
  Table table;
  const auto add = [&](const char* label, const auto&... parts) {
    table.rows.push_back({label, absl::StrCat(parts...)});
  };
  add("server", report.server);
  add("workload", report.workloads.size() == 1
                      ? Describe(report.workloads[0])
                      : absl::StrCat("a mix of ", report.workloads.size()));
  if (report.best_rate) {
    add("best rate", FormatNumber(*report.best_rate), " calls/s with p99 within ",
        *report.p99_limit_ms, " ms");
  }
  add("load", DescribeLoad(report));
  add("measured", total.calls(), " calls in ", FormatNumber(run.seconds), " s",
      report.interrupted ? " (interrupted)" : "");
  add("throughput", FormatNumber(run.PerSecond(total.tensors)), " tensors/s, ",
      FormatNumber(run.PerSecond(total.bytes) / 1e9), " GB/s in and out");
  add("latency, ms", "p50 ", Ms(total.latency, 50), ", p90 ", Ms(total.latency, 90), ", p99 ",
      Ms(total.latency, 99), ", p99.9 ", Ms(total.latency, 99.9), ", max ", Ms(total.latency, 100));
  add("errors", absl::StrFormat("%d (%.3g%%)", total.errors, 100 * total.ErrorRate()));
  add("checked", run.answers_checked, " answers against the first");
  add("poolctl", absl::StrFormat("%.2f cores", run.cpu_cores),
      run.schedule.rate ? absl::StrCat(", p99 send lag ", Ms(run.send_lag, 99), " ms") : "");
  for (const std::string& failure : report.failures) add("FAILED", failure);
  return table;
}

Table Errors(const Measurement& run) {
  Table table{"Errors", {{"code", "calls", "first message"}}};
  for (const auto& [code, kind] : run.errors_by_code) {
    table.rows.push_back({code, absl::StrCat(kind.count), kind.first_message});
  }
  return table;
}

std::vector<std::string> FiguresRow(const std::string& label, const Measurement& run,
                                    const Tally& tally, const std::string& note) {
  return {label,
          FormatNumber(run.PerSecond(tally.tensors)),
          Ms(tally.latency, 50),
          Ms(tally.latency, 99),
          absl::StrCat(tally.errors),
          note};
}

Table Workloads(const Report& report) {
  Table table{"Workloads", {{"name", "tensors/s", "p50 ms", "p99 ms", "errors", "request"}}};
  for (size_t i = 0; i < report.workloads.size(); ++i) {
    const Workload& workload = report.workloads[i];
    table.rows.push_back(
        FiguresRow(workload.name, report.run, report.run.by_workload[i], Describe(workload)));
  }
  return table;
}

Table Sweep(const Report& report) {
  Table table{"Sweep", {{"calls/s", "tensors/s", "p50 ms", "p99 ms", "errors", "verdict"}}};
  for (const auto& [run, passed] : report.sweep) {
    table.rows.push_back(
        FiguresRow(FormatNumber(*run.schedule.rate), run, run.total, passed ? "passed" : "failed"));
  }
  return table;
}

}  // namespace

std::string FormatNumber(double value) {
  if (std::isnan(value)) return "-";
  const int decimals = value > 0 ? 2 - static_cast<int>(std::floor(std::log10(value))) : 0;
  return absl::StrFormat("%.*f", std::clamp(decimals, 0, 6), value);
}

std::vector<Table> MakeTables(const Report& report) {
  std::vector<Table> tables{Summary(report)};
  if (report.run.total.errors > 0) tables.push_back(Errors(report.run));
  if (report.workloads.size() > 1) tables.push_back(Workloads(report));
  if (!report.sweep.empty()) tables.push_back(Sweep(report));
  return tables;
}

std::string FormatText(const Report& report) {
  std::string text;
  for (Table& table : MakeTables(report)) {
    if (!table.title.empty()) absl::StrAppend(&text, "\n", table.title, "\n");
    std::vector<int> widths(table.rows[0].size());
    for (auto& row : table.rows) {
      for (size_t i = 0; i < row.size(); ++i) {
        row[i] = Printable(row[i]);
        widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
      }
    }
    for (const auto& row : table.rows) {
      for (size_t i = 0; i + 1 < row.size(); ++i) {
        absl::StrAppendFormat(&text, "%-*s  ", widths[i], row[i]);
      }
      absl::StrAppend(&text, row.back(), "\n");
    }
  }
  return text;
}

}  // namespace poold::ctl
