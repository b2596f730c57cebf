// Runs cases on every SIMD target, in memory that exposes any stray read or write.
#ifndef POOLD_TESTS_CORE_HARNESS_H_
#define POOLD_TESTS_CORE_HARNESS_H_

#include <functional>
#include <string>
#include <vector>

#include "tests/support/case.h"
#include "tests/support/elements.h"

namespace poold::test {

inline const std::vector<Layout> kLayouts = {Layout::kChannelsFirst, Layout::kChannelsLast};
inline const std::vector<DataType> kFloatTypes = {DataType::kFloat16, DataType::kBFloat16,
                                                  DataType::kFloat32, DataType::kFloat64};
inline const std::vector<DataType> kIntegerTypes = {DataType::kInt8,  DataType::kUint8,
                                                    DataType::kInt16, DataType::kUint16,
                                                    DataType::kInt32, DataType::kInt64};
inline const std::vector<DataType> kAllTypes = [] {
  std::vector<DataType> all = kFloatTypes;
  all.insert(all.end(), kIntegerTypes.begin(), kIntegerTypes.end());
  return all;
}();

// Calls `run` once per SIMD target that this CPU has; plans made inside use that target.
void ForEachTarget(const std::function<void()>& run);

// Returns "" for a right result, or else what is wrong with it.
using Judge = std::function<std::string(const absl::StatusOr<Result>&)>;

// Runs `c` on every target, with its buffers misaligned or against inaccessible pages. The first
// fault fails the test and prints the case, as does a crash.
void ExpectOnEveryTarget(const Case& c, const Judge& judge);
// The reference must accept `c`.
void ExpectMatchesReference(const Case& c);
// y must be exactly `values`, rounded and repeated to its shape.
void ExpectValues(const Case& c, const Reals& values);

// Returns the same request in the other layout, or the same result.
Case InOtherLayout(const Case& c);
Result InOtherLayout(const Result& result, Layout layout);

}  // namespace poold::test

#endif  // POOLD_TESTS_CORE_HARNESS_H_
