// Every operation of docs/pooling.md, one window at a time in long double or 128-bit integers,
// sharing no code with the core.
#ifndef POOLD_TESTS_SUPPORT_REFERENCE_H_
#define POOLD_TESTS_SUPPORT_REFERENCE_H_

#include <optional>

#include "poold/spec.h"

namespace poold::test {

struct Expected {
  // The exact answer, rounded once.
  Result result;
  // The rules allow each element of y to lie anywhere between these, -0.0 counting as less than
  // +0.0. They differ from y only for floating-point sums and for tied zeros.
  Tensor least;
  Tensor most;
};

// Returns nothing if the request must be refused.
std::optional<Expected> Reference(const Request& request);

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_REFERENCE_H_
