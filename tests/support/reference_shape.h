// The shape rules of docs/pooling.md, window by window, sharing no code with the core.
#ifndef POOLD_TESTS_SUPPORT_REFERENCE_SHAPE_H_
#define POOLD_TESTS_SUPPORT_REFERENCE_SHAPE_H_

#include <optional>
#include <vector>

#include "poold/shape.h"

namespace poold::test {

// What one output reads along one axis: `count` coordinates, `step` apart.
struct AxisWindow {
  int64_t first = 0;
  int64_t count = 1;
  int64_t step = 1;
  int64_t count_with_pads = 1;
};

struct Geometry {
  InferredShape shape;
  // Per spatial axis, per output. Empty for max_unpool.
  std::vector<std::vector<AxisWindow>> windows;
  // The shape of y, of grad (max_grad) or of x (max_unpool).
  Dims pooled_shape;

  // The number of elements in all windows of all planes together.
  double Taps(Layout layout) const;
};

// Returns nothing if the request must be refused. Lists every window of every axis, so an accepted
// request must have pooled sizes that fit in memory.
std::optional<Geometry> ReferenceGeometry(const PoolSpec& spec, const TensorDesc& x);

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_REFERENCE_SHAPE_H_
