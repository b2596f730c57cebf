// A workload with its inputs filled and its outputs allocated: the same for every contender.
#ifndef POOLD_TESTS_BENCH_FIXTURE_H_
#define POOLD_TESTS_BENCH_FIXTURE_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/poolctl/workloads.h"
#include "poold/plan.h"

namespace poold::bench {

struct Fixture {
  // With `nan`, a floating-point x holds nothing but NaN.
  static absl::StatusOr<Fixture> Create(const Workload& workload, bool nan);

  Buffers buffers() const;

  Workload workload;
  Inputs inputs;
  Result outputs;
};

// Returns the line of a workloads file that reads as `workload`.
std::string FormatWorkload(const Workload& workload);

}  // namespace poold::bench

#endif  // POOLD_TESTS_BENCH_FIXTURE_H_
