// The index conventions: how an element of the unpooled tensor is numbered.
#ifndef POOLD_CORE_NUMBERING_H_
#define POOLD_CORE_NUMBERING_H_

#include <array>
#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "core/kernels/kernels.h"
#include "core/problem.h"
#include "core/space.h"

namespace poold {

// Under every convention, an index is the sum of the element's coordinates times these weights.
struct Numbering {
  // Requires a spec that has a convention.
  explicit Numbering(const Problem& problem);

  int64_t batch = 0;
  int64_t channel = 0;
  std::array<int64_t, kMaxSpatialAxes> spatial{};
};

// The fewest digits that turn an offset in the tensor into its index; none if the two are equal.
using Digits = absl::InlinedVector<kernels::Digit, 2 + kMaxSpatialAxes>;
Digits DigitsOf(const Problem& problem);

// How an index grows along each dimension of `space`, unless one of them mixes several digits.
std::optional<Sizes> IndexSteps(const Digits& digits, const Space& space);

}  // namespace poold

#endif  // POOLD_CORE_NUMBERING_H_
