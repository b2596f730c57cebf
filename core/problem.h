// A validated request without its data: what shape inference finds and what planning starts from.
#ifndef POOLD_CORE_PROBLEM_H_
#define POOLD_CORE_PROBLEM_H_

#include <array>
#include <span>

#include "absl/status/statusor.h"
#include "core/axis.h"
#include "poold/shape.h"
#include "poold/spec.h"

namespace poold {

inline constexpr int kMaxSpatialAxes = 3;

struct Problem {
  PoolSpec spec;
  TensorDesc x;
  TensorDesc y;
  // The shape on the small side of the windows: that of y, of grad (max_grad) or of x (max_unpool).
  Dims pooled_shape;
  int64_t batch = 0;
  int64_t channels = 0;
  // Depth, height and width, from unpooled (`in`) to pooled (`out`). With fewer spatial axes, the
  // first ones are identities of size 1.
  std::array<Axis, kMaxSpatialAxes> axes;

  // Returns INVALID_ARGUMENT if `spec` cannot apply to `x`.
  static absl::StatusOr<Problem> Create(const PoolSpec& spec, const TensorDesc& x);

  InferredShape Shape() const;
  TensorDesc IndicesDesc() const { return {DataType::kInt64, pooled_shape}; }
  // The size of the indices that max returns; 0 if it returns none.
  int64_t ResultIndicesBytes() const {
    return ReturnsIndices(spec) ? y.elements() * int64_t{sizeof(int64_t)} : 0;
  }

  // Checks that the further inputs are present just where the operation takes them, with the right
  // type and shape. An absent one is null.
  absl::Status CheckOperands(const TensorDesc* indices, const TensorDesc* grad) const;
  // The same, and that each tensor's data fills its shape.
  absl::Status CheckRequest(const Request& request) const;
};

}  // namespace poold

#endif  // POOLD_CORE_PROBLEM_H_
