// `poolctl load`: sets up the traffic, runs it once or as a sweep, and reports.
#ifndef POOLD_CLIENT_POOLCTL_LOAD_COMMAND_H_
#define POOLD_CLIENT_POOLCTL_LOAD_COMMAND_H_

#include <optional>
#include <string>

#include "client/poolctl/connection.h"
#include "client/poolctl/load/measurement.h"
#include "client/poolctl/load/target.h"
#include "client/poolctl/spec_flags.h"

namespace poold::ctl {

struct Thresholds {
  std::optional<absl::Duration> max_p50;
  std::optional<absl::Duration> max_p99;
  std::optional<double> max_error_rate;
  std::optional<double> min_throughput;  // tensors per second
};

struct LoadFlags {
  TensorDesc x{DataType::kFloat32, {}};
  std::string workloads;  // a path, in place of `x` and the spec
  ClientOptions client{.timeout = absl::Seconds(30), .max_attempts = 1};
  TargetOptions target;
  Schedule schedule;
  std::optional<int64_t> max_in_flight;
  bool sweep = false;
  int sweep_steps = 12;
  Thresholds thresholds;
  std::string json;
  std::string html;
};

// Returns whether the test passed, or an error if it could not be run or reported.
absl::StatusOr<bool> RunLoad(const ConnectionFlags& connection, const SpecFlags& spec,
                             const LoadFlags& flags);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_LOAD_COMMAND_H_
