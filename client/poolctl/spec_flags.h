// From the flags that describe a pooling to a validated spec.
#ifndef POOLD_CLIENT_POOLCTL_SPEC_FLAGS_H_
#define POOLD_CLIENT_POOLCTL_SPEC_FLAGS_H_

#include <optional>

#include "client/poolctl/axes.h"
#include "core/problem.h"

namespace poold::ctl {

struct SpecFlags {
  std::optional<Axes> axes;
  // The operation and its options, with `output_shape` in the axes of the input.
  PoolSpec spec{.op = Operation::kMax};
  Window window;
  Dims pads;
  bool global = false;
  Dims adaptive;
};

// Applies `flags` to an input that has the axes of --layout. `what` names it in an error.
absl::StatusOr<Problem> MakeProblem(const SpecFlags& flags, TensorDesc x, absl::string_view what);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_SPEC_FLAGS_H_
