// The last step of max_grad: adds each gradient to its window's winner.
#ifndef POOLD_CORE_GRADIENT_H_
#define POOLD_CORE_GRADIENT_H_

#include "core/bands.h"
#include "core/kernels/kernels.h"
#include "core/operands.h"

namespace poold {

// Immutable. Each element gets its terms in the order of the windows, whatever the bands.
class Gradient {
 public:
  explicit Gradient(const Problem& problem);

  int64_t tasks() const { return bands_.tasks(); }
  // `winners` holds an int64 offset in x for each element of grad.
  void RunTask(int64_t task, const Operands& operands, const std::byte* winners,
               std::byte* scratch) const;
  int64_t scratch_bytes() const;

 private:
  Bands bands_;
  int64_t element_bytes_;
  kernels::Arithmetic sums_;  // an average's, for its conversions
};

}  // namespace poold

#endif  // POOLD_CORE_GRADIENT_H_
