#include "client/poolctl/load/command.h"

#include <malloc.h>
#include <unistd.h>

#include <cstdio>

#include "absl/synchronization/mutex.h"
#include "client/poolctl/load/generator.h"
#include "client/poolctl/load/report.h"
#include "client/poolctl/load/sweep.h"
#include "client/poolctl/output_file.h"
#include "client/poolctl/signals.h"
#include "core/errors.h"

namespace poold::ctl {
namespace {

// By default glibc hands gRPC's read buffers back after each call, and faulting them in again
// would cost more than the call.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_TOP_PAD, 64 << 20);
}

absl::StatusOr<std::vector<Workload>> ChooseWorkloads(const SpecFlags& spec,
                                                      const LoadFlags& flags) {
  if (!flags.workloads.empty()) return ReadWorkloads(flags.workloads);
  if (flags.x.shape.empty())
    return Invalid("there is nothing to send; give --shape or --workloads");
  POOLD_ASSIGN_OR_RETURN(const Problem problem, MakeProblem(spec, flags.x, "--shape"));
  return std::vector<Workload>{{absl::StrJoin(flags.x.shape, "x"), problem.spec, problem.x}};
}

absl::Status CheckInputsFitMemory(const std::vector<Workload>& workloads) {
  const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  int64_t left = memory / 2;
  for (const Workload& workload : workloads) {
    left -= workload.x.bytes();
    if (left < 0) {
      return Invalid("the inputs need over half of this machine's %s; use smaller shapes",
                     FormatBytes(memory));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Traffic> Connect(const ConnectionFlags& connection, const LoadFlags& flags,
                                const std::vector<Workload>& workloads) {
  POOLD_RETURN_IF_ERROR(CheckInputsFitMemory(workloads));
  Traffic traffic;
  POOLD_ASSIGN_OR_RETURN(traffic.client, connection.Connect(flags.client));
  for (const Workload& workload : workloads) {
    POOLD_ASSIGN_OR_RETURN(traffic.targets.emplace_back(),
                           Target::Create(*traffic.client, workload, flags.target));
  }
  // One call shows whether a server is there; a refusal is for the run to count.
  const Target& smallest = **std::min_element(
      traffic.targets.begin(), traffic.targets.end(),
      [](const auto& a, const auto& b) { return a->tensor_bytes() < b->tensor_bytes(); });
  const absl::Duration transfer = absl::Seconds(static_cast<double>(smallest.tensor_bytes()) / 2e7);
  const absl::Duration timeout =
      std::max(connection.timeout.value_or(absl::ZeroDuration()), kFirstCallTimeout + transfer);
  const absl::Status status = traffic.client->Pool(smallest.requests()[0], {timeout}).status();
  if (IsUnanswered(status)) return connection.Explain(status);
  return traffic;
}

// Keeps the tensors of the open calls within about a gibibyte.
int64_t DefaultMaxInFlight(const Traffic& traffic) {
  int64_t most = Schedule().max_in_flight;
  for (const auto& target : traffic.targets) {
    const int64_t tensors = (int64_t{1} << 30) / std::max<int64_t>(target->tensor_bytes(), 1);
    most = std::min(most, tensors / std::ssize(target->requests()));
  }
  return std::max<int64_t>(most, 4);
}

std::vector<std::string> Failures(const Measurement& run, const Thresholds& thresholds) {
  std::vector<std::string> failures;
  if (run.total.latency.count() == 0) failures.emplace_back("no call succeeded");
  if (run.ErrorCount(kWrongAnswer) > 0) failures.emplace_back("there were wrong answers");
  for (const auto& [percent, limit] :
       {std::pair{50, thresholds.max_p50}, {99, thresholds.max_p99}}) {
    const double latency = run.total.latency.PercentileMs(percent);
    if (limit && latency > absl::ToDoubleMilliseconds(*limit)) {
      failures.push_back(absl::StrFormat("p%d is %s ms, over --max-p%d %s", percent,
                                         FormatNumber(latency), percent,
                                         absl::FormatDuration(*limit)));
    }
  }
  if (thresholds.max_error_rate && run.total.ErrorRate() > *thresholds.max_error_rate) {
    failures.push_back(absl::StrFormat("%.3g%% of calls failed, over --max-error-rate %g%%",
                                       100 * run.total.ErrorRate(),
                                       100 * *thresholds.max_error_rate));
  }
  const double throughput = run.PerSecond(run.total.tensors);
  if (thresholds.min_throughput && throughput < *thresholds.min_throughput) {
    failures.push_back(absl::StrFormat("%s tensors/s is under --min-throughput %.10g",
                                       FormatNumber(throughput), *thresholds.min_throughput));
  }
  return failures;
}

// A short step could stay within a generous limit while its backlog grows.
bool KeptUp(const Tally& total) {
  return (total.timely_calls + 1) * 10 >= total.latency.count() * 9;
}

void Sweep(Traffic& traffic, const LoadFlags& flags, Schedule schedule, Report& report) {
  Thresholds per_step = flags.thresholds;
  per_step.max_error_rate = per_step.max_error_rate.value_or(0);
  per_step.min_throughput.reset();
  report.p99_limit_ms = absl::ToDoubleMilliseconds(*per_step.max_p99);
  const auto must_stop = [](const Measurement& run) {
    return DeferredSignal() != 0 || run.ErrorCount(kWrongAnswer) > 0;
  };

  if (!schedule.rate) {
    report.run = GenerateLoad(traffic, schedule);
    if (must_stop(report.run) || report.run.total.timely_calls == 0) return;
    schedule.rate = report.run.PerSecond(report.run.total.timely_calls) / 4;
  }
  for (RateSearch search(*schedule.rate);
       !search.done() && std::ssize(report.sweep) < flags.sweep_steps;) {
    schedule.rate = search.rate();
    const Measurement run = GenerateLoad(traffic, schedule);
    const bool passed =
        DeferredSignal() == 0 && Failures(run, per_step).empty() && KeptUp(run.total);
    if (passed || !report.best_rate || run.ErrorCount(kWrongAnswer) > 0) report.run = run;
    if (must_stop(run)) break;
    if (passed) report.best_rate = search.rate();
    absl::FPrintF(stderr, "%s calls/s: p99 %s ms, %d errors, %s\n", FormatNumber(search.rate()),
                  FormatNumber(run.total.latency.PercentileMs(99)), run.total.errors,
                  passed ? "passed" : "failed");
    report.sweep.push_back({run, passed});
    search.Record(passed);
    // Lower rates would leave a step without calls.
    if (search.rate() * absl::ToDoubleSeconds(schedule.duration) < 1 && !passed) break;
  }
  std::sort(report.sweep.begin(), report.sweep.end(), [](const auto& a, const auto& b) {
    return *a.run.schedule.rate < *b.run.schedule.rate;
  });
}

}  // namespace

absl::StatusOr<bool> RunLoad(const ConnectionFlags& connection, const SpecFlags& spec,
                             const LoadFlags& flags) {
  KeepFreedMemory();
  // Debian's Abseil would track the order of every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  Report report;
  report.server = connection.server;
  report.batch = flags.target.batch;
  report.connections = flags.client.connections;
  report.shared_memory = flags.target.shared_memory;
  POOLD_ASSIGN_OR_RETURN(report.workloads, ChooseWorkloads(spec, flags));
  // Opened first, so that a wrong path does not cost a whole run.
  std::vector<std::pair<std::unique_ptr<OutputFile>, decltype(&FormatJson)>> outputs;
  for (const auto& [path, format] :
       {std::pair{flags.json, &FormatJson}, {flags.html, &FormatHtml}}) {
    if (path.empty()) continue;
    POOLD_ASSIGN_OR_RETURN(auto file, OutputFile::Create(path));
    if (!outputs.empty() && file->HasSameTarget(*outputs[0].first)) {
      return Invalid("--json and --html are both %s; name two files", path);
    }
    outputs.emplace_back(std::move(file), format);
  }
  POOLD_ASSIGN_OR_RETURN(Traffic traffic, Connect(connection, flags, report.workloads));

  Schedule schedule = flags.schedule;
  schedule.max_in_flight = flags.max_in_flight.value_or(DefaultMaxInFlight(traffic));
  DeferSignals();
  if (flags.sweep) {
    Sweep(traffic, flags, schedule, report);
  } else {
    report.run = GenerateLoad(traffic, schedule);
  }
  report.interrupted = DeferredSignal() != 0;
  report.failures = Failures(report.run, flags.thresholds);
  if (flags.sweep && !report.best_rate) report.failures.emplace_back("no rate of the sweep passed");

  const bool stdout_is_taken = std::any_of(outputs.begin(), outputs.end(), [](const auto& output) {
    return output.first->is_standard_output();
  });
  absl::FPrintF(stdout_is_taken ? stderr : stdout, "%s", FormatText(report));
  for (const auto& [file, format] : outputs) {
    const std::string text = format(report);
    POOLD_RETURN_IF_ERROR(file->WriteAt(0, std::as_bytes(std::span(text))));
    POOLD_RETURN_IF_ERROR(file->Commit());
  }
  return report.failures.empty();
}

}  // namespace poold::ctl
