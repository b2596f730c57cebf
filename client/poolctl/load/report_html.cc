// The report as one page that needs no script and no other file.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/poolctl/load/chart.h"
#include "client/poolctl/load/report.h"
#include "client/poolctl/terminal.h"

namespace poold::ctl {
namespace {

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>poold load test</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 1080px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.5em; } h2 { font-size: 1.1em; margin: 1.6em 0 .3em; }
section { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2em 1.6em .2em 0; text-align: left; vertical-align: top; }
th { white-space: nowrap; } tr { border-bottom: 1px solid #8883; }
.failed { color: #d5382e; font-weight: bold; }
.charts { display: grid; gap: 1.5em; margin-top: 2em;
          grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); }
figure { margin: 0; } figcaption span { margin-left: .8em; }
figcaption span::before { content: "\25CF\A0"; }
text { font-size: 12px; fill: currentColor; opacity: .75; }
path { fill: none; stroke: currentColor; stroke-width: 1.6; stroke-linejoin: round; }
.grid { stroke: #8884; stroke-width: 1; } .dots { stroke-width: 5; stroke-linecap: round; }
.s0 { color: #1b7fc4; } .s1 { color: #d9730d; } .s2 { color: #888; }
</style>
<h1>poold load test</h1>
)";

std::string Escape(absl::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string DrawTable(const Table& table) {
  const bool is_summary = table.title.empty();
  std::string html = is_summary ? "" : absl::StrCat("<h2>", table.title, "</h2>");
  html += "<section><table>\n";
  for (const auto& row : table.rows) {
    html += is_summary && row[0] == "FAILED" ? "<tr class=\"failed\">" : "<tr>";
    for (const std::string& cell : row) {
      const bool heading = is_summary ? &cell == &row.front() : &row == &table.rows.front();
      absl::StrAppend(&html, heading ? "<th>" : "<td>", Escape(cell));
    }
    html += "\n";
  }
  return html + "</table></section>\n";
}

template <typename Value>
Series OverTime(const char* name, const Measurement& run, Value Interval::*value) {
  Series series{name};
  for (const Interval& interval : run.timeline) {
    series.points.emplace_back(interval.end_seconds, static_cast<double>(interval.*value));
  }
  return series;
}

Chart Distribution(const Histogram& latency) {
  constexpr int kPointsPerNine = 12;
  Series series{"latency"};
  for (int i = 0; i <= 4 * kPointsPerNine; ++i) {
    const double nines = static_cast<double>(i) / kPointsPerNine;
    series.points.emplace_back(nines, latency.PercentileMs(100 - 100 * std::pow(10, -nines)));
  }
  return {"Latency by percentile",           "percentile", "ms", true, {series},
          {"0", "90", "99", "99.9", "99.99"}};
}

Chart LatencyAgainstLoad(const Report& report) {
  Series p50{"p50"};
  Series p99{"p99"};
  Series limit{"limit"};
  for (const SweepStep& step : report.sweep) {
    const double rate = *step.run.schedule.rate;
    p50.points.emplace_back(rate, step.run.total.latency.PercentileMs(50));
    p99.points.emplace_back(rate, step.run.total.latency.PercentileMs(99));
    limit.points = {{0, *report.p99_limit_ms}, {rate, *report.p99_limit_ms}};
  }
  return {"Latency against load", "offered calls/s", "ms", true, {p50, p99, limit}};
}

std::string DrawCharts(const Report& report) {
  const Measurement& run = report.run;
  std::string html = DrawChart(LatencyAgainstLoad(report));
  html += DrawChart({"Throughput",
                     "seconds",
                     "tensors/s",
                     false,
                     {OverTime("tensors/s", run, &Interval::tensors_per_second)}});
  html +=
      DrawChart({"Latency",
                 "seconds",
                 "ms",
                 true,
                 {OverTime("p50", run, &Interval::p50_ms), OverTime("p99", run, &Interval::p99_ms),
                  OverTime("max", run, &Interval::max_ms)}});
  html += DrawChart(Distribution(run.total.latency));
  if (run.total.errors > 0) {
    html += DrawChart({"Errors",
                       "seconds",
                       "calls per interval",
                       false,
                       {OverTime("errors", run, &Interval::errors)}});
  }
  return absl::StrCat("<div class=\"charts\">\n", html, "</div>\n");
}

}  // namespace

std::string FormatHtml(const Report& report) {
  std::string html = kHead;
  for (const Table& table : MakeTables(report)) {
    html += DrawTable(table);
    if (table.title.empty()) html += DrawCharts(report);
  }
  return html + "</html>\n";
}

}  // namespace poold::ctl
