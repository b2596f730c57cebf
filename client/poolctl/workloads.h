// Workload files and random inputs for them, shared by `poolctl load` and the benchmarks.
// docs/load-testing.md describes the format.
#ifndef POOLD_CLIENT_POOLCTL_WORKLOADS_H_
#define POOLD_CLIENT_POOLCTL_WORKLOADS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "poold/spec.h"

namespace poold {

struct Workload {
  std::string name;
  PoolSpec spec;
  TensorDesc x;
};

// Returns at least one workload; each is valid and has a name of its own. Errors give the line.
absl::StatusOr<std::vector<Workload>> ReadWorkloads(const std::string& path);

struct Inputs {
  Tensor x;
  std::optional<Tensor> indices;  // max_unpool only
  std::optional<Tensor> grad;     // max_grad only
};

// Returns inputs that depend only on the arguments. Floats lie between -1 and 1, integers use
// their whole range, and each index names an element of its own window.
absl::StatusOr<Inputs> MakeInputs(const Workload& workload, uint64_t seed);

}  // namespace poold

#endif  // POOLD_CLIENT_POOLCTL_WORKLOADS_H_
