// Seeded random workloads, for finding the shapes on which the kernels are slow.
#ifndef POOLD_TESTS_BENCH_SWEEP_H_
#define POOLD_TESTS_BENCH_SWEEP_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "client/poolctl/workloads.h"

namespace poold::bench {

struct SweepOptions {
  int count = 0;
  uint64_t seed = 1;
  // Bounds on a workload's largest tensor, whose size is log-uniform between them.
  int64_t min_bytes = 1'000;
  int64_t max_bytes = 100'000'000;
};

// Draws over every operation, type, layout and rank. A larger count only adds to the list.
absl::StatusOr<std::vector<Workload>> DrawWorkloads(const SweepOptions& options);

}  // namespace poold::bench

#endif  // POOLD_TESTS_BENCH_SWEEP_H_
