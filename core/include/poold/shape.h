// Validation and shape inference. Reads no tensor data and needs no kernels.
#ifndef POOLD_SHAPE_H_
#define POOLD_SHAPE_H_

#include "absl/status/statusor.h"
#include "poold/spec.h"

namespace poold {

struct InferredShape {
  TensorDesc y;
  // Per spatial axis, after auto_pad; zeros for global and adaptive windows.
  Dims pads_before;
  Dims pads_after;
};

// Returns INVALID_ARGUMENT, naming the field, the value and the fix, if `spec` cannot apply to `x`.
// Takes constant time, whatever the sizes.
absl::StatusOr<InferredShape> InferShape(const PoolSpec& spec, const TensorDesc& x);

// Whether the result has indices beside y.
inline bool ReturnsIndices(const PoolSpec& spec) {
  return spec.op == Operation::kMax && spec.indices.has_value();
}

}  // namespace poold

#endif  // POOLD_SHAPE_H_
