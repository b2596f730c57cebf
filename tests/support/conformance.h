// The conformance cases: requests with the answers of real frameworks. See tests/data/README.md.
#ifndef POOLD_TESTS_SUPPORT_CONFORMANCE_H_
#define POOLD_TESTS_SUPPORT_CONFORMANCE_H_

#include <optional>
#include <vector>

#include "tests/support/case.h"

namespace poold::test {

struct ConformanceCase : Case {
  // Absent if the request must be refused.
  std::optional<Result> result;
  double rtol = 0;
  double atol = 0;
};

// Those in tests/data/conformance, then those in the file that POOLD_ONNX_CASES names, if it is
// set. Throws if a file is missing, empty or malformed.
const std::vector<ConformanceCase>& ConformanceCases();

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_CONFORMANCE_H_
