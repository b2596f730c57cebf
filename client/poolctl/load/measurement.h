// How one run sends its calls, and what it finds.
#ifndef POOLD_CLIENT_POOLCTL_LOAD_MEASUREMENT_H_
#define POOLD_CLIENT_POOLCTL_LOAD_MEASUREMENT_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/poolctl/load/histogram.h"

namespace poold::ctl {

struct Schedule {
  // Closed loop: each answer brings the next call.
  int64_t concurrency = 8;
  // Open loop: calls per second, whatever the server does.
  std::optional<double> rate;
  bool poisson = false;
  int64_t max_in_flight = 1024;
  uint64_t seed = 1;
  absl::Duration warmup = absl::Seconds(1);
  absl::Duration duration = absl::Seconds(10);
};

// Errors that the load tester finds itself, beside gRPC's codes.
inline constexpr char kNotSent[] = "NOT_SENT";
inline constexpr char kWrongAnswer[] = "WRONG_ANSWER";

struct Tally {
  // These cover every call that ended after the warm-up.
  Histogram latency;  // of those that succeeded
  int64_t errors = 0;
  // These leave out calls that ended after the run, so that rates are exact.
  int64_t timely_calls = 0;
  int64_t tensors = 0;
  int64_t bytes = 0;

  int64_t calls() const { return latency.count() + errors; }
  double ErrorRate() const {
    return static_cast<double>(errors) / static_cast<double>(std::max<int64_t>(calls(), 1));
  }
  void Merge(const Tally& other) {
    latency.Merge(other.latency);
    errors += other.errors;
    timely_calls += other.timely_calls;
    tensors += other.tensors;
    bytes += other.bytes;
  }
};

struct ErrorKind {
  int64_t count = 0;
  std::string first_message;
};

// A slice of a run.
struct Interval {
  double end_seconds;
  double tensors_per_second;
  double p50_ms;
  double p99_ms;
  double max_ms;
  int64_t errors;
};

struct Measurement {
  Schedule schedule;
  double seconds = 0;  // less than the schedule's duration after Ctrl-C
  Tally total;
  std::vector<Tally> by_workload;
  std::map<std::string, ErrorKind> errors_by_code;
  int64_t answers_checked = 0;
  Histogram send_lag;    // open loop: from when a call was due until it was sent
  double cpu_cores = 0;  // used by this process, on average
  std::vector<Interval> timeline;

  double PerSecond(int64_t count) const {
    return seconds > 0 ? static_cast<double>(count) / seconds : 0;
  }
  int64_t ErrorCount(const char* code) const {
    return errors_by_code.contains(code) ? errors_by_code.at(code).count : 0;
  }
};

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_LOAD_MEASUREMENT_H_
