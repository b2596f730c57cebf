// Compares results. Each function returns "" for a match, or else describes the first difference:
//
//   EXPECT_EQ(MismatchWithReference(c.request(), client.Pool(c.request())), "") << Describe(c);
#ifndef POOLD_TESTS_SUPPORT_COMPARE_H_
#define POOLD_TESTS_SUPPORT_COMPARE_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "poold/spec.h"
#include "tests/support/conformance.h"
#include "tests/support/reference.h"

namespace poold::test {

// By the rules of docs/pooling.md. Where nothing is expected, `got` must be INVALID_ARGUMENT.
std::string Mismatch(const std::optional<Expected>& want, const absl::StatusOr<Result>& got);
std::string MismatchWithReference(const Request& request, const absl::StatusOr<Result>& got);

// By the case's tolerances, as tests/data/README.md describes.
std::string Mismatch(const ConformanceCase& want, const absl::StatusOr<Result>& got);

// Bit for bit.
std::string BitMismatch(const Result& want, const absl::StatusOr<Result>& got);

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_COMPARE_H_
