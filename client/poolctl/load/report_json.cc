// The report for programs. docs/load-testing.md lists the keys; NaN becomes null.
#include <nlohmann/json.hpp>

#include "client/poolctl/load/report.h"

namespace poold::ctl {
namespace {

using Json = nlohmann::ordered_json;

Json Percentiles(const Histogram& times) {
  return {{"mean", times.MeanMs()},           {"p50", times.PercentileMs(50)},
          {"p90", times.PercentileMs(90)},    {"p99", times.PercentileMs(99)},
          {"p999", times.PercentileMs(99.9)}, {"max", times.PercentileMs(100)}};
}

// Returns `object` with the figures of `tally` added.
Json WithFigures(Json object, const Measurement& run, const Tally& tally) {
  object["calls"] = tally.calls();
  object["calls_per_second"] = run.PerSecond(tally.timely_calls);
  object["tensors_per_second"] = run.PerSecond(tally.tensors);
  object["gigabytes_per_second"] = run.PerSecond(tally.bytes) / 1e9;
  object["latency_ms"] = Percentiles(tally.latency);
  object["errors"] = tally.errors;
  return object;
}

Json Settings(const Report& report) {
  const Schedule& schedule = report.run.schedule;
  Json settings = {{"server", report.server}};
  if (schedule.rate) {
    settings["rate"] = *schedule.rate;
    settings["poisson"] = schedule.poisson;
  } else {
    settings["concurrency"] = schedule.concurrency;
  }
  settings["batch"] = report.batch;
  settings["connections"] = report.connections;
  settings["shared_memory"] = report.shared_memory;
  settings["seconds"] = report.run.seconds;
  return settings;
}

Json Sweep(const Report& report) {
  Json steps = Json::array();
  for (const auto& [run, passed] : report.sweep) {
    steps.push_back(
        WithFigures({{"rate", *run.schedule.rate}, {"passed", passed}}, run, run.total));
  }
  return {{"best_rate", report.best_rate.value_or(NAN)}, {"steps", steps}};
}

}  // namespace

std::string FormatJson(const Report& report) {
  const Measurement& run = report.run;
  Json json = WithFigures(Settings(report), run, run.total);
  json["errors_by_code"] = Json::object();
  for (const auto& [code, kind] : run.errors_by_code) json["errors_by_code"][code] = kind.count;
  json["answers_checked"] = run.answers_checked;
  json["cpu_cores"] = run.cpu_cores;
  if (run.schedule.rate) json["send_lag_ms"] = Percentiles(run.send_lag);
  json["interrupted"] = report.interrupted;
  json["failures"] = report.failures;
  for (size_t i = 0; i < report.workloads.size(); ++i) {
    json["workloads"].push_back(
        WithFigures({{"name", report.workloads[i].name}}, run, run.by_workload[i]));
  }
  if (!report.sweep.empty()) json["sweep"] = Sweep(report);
  json["timeline"] = Json::array();
  for (const Interval& interval : run.timeline) {
    json["timeline"].push_back({{"seconds", interval.end_seconds},
                                {"tensors_per_second", interval.tensors_per_second},
                                {"p50_ms", interval.p50_ms},
                                {"p99_ms", interval.p99_ms},
                                {"max_ms", interval.max_ms},
                                {"errors", interval.errors}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace poold::ctl
