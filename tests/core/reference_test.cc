// The judges are judged: the reference, the comparisons and the random cases.
#include <cmath>
#include <set>

#include "gtest/gtest.h"
#include "poold/names.h"
#include "tests/support/compare.h"
#include "tests/support/elements.h"
#include "tests/support/planes.h"
#include "tests/support/random_case.h"

namespace poold::test {
namespace {

TEST(ReferenceTest, PassesEveryConformanceCase) {
  ASSERT_GE(ConformanceCases().size(), 565);
  for (const ConformanceCase& c : ConformanceCases()) {
    absl::StatusOr<Result> got = absl::InvalidArgumentError("refused");
    if (const auto expected = Reference(c.request())) got = expected->result;
    EXPECT_EQ(Mismatch(c, got), "") << Describe(c);
  }
}

TEST(ReferenceTest, AllowsWhatTheRulesAllowAndNoMore) {
  using enum DataType;
  using enum Operation;
  const Real top = Highest(kFloat32);
  const struct {
    Operation op;
    DataType dtype;
    Reals x;
    Reals allowed;
    Reals wrong;
  } kCases[] = {
      {kMax, kFloat32, {1, 2}, {2}, {2 + 0x1p-22L, NAN}},
      {kMax, kFloat32, {NAN, 2}, {NAN, -NAN}, {2}},
      {kMax, kFloat32, {-0.0L, 0}, {-0.0L, 0}, {Tiniest(kFloat32)}},
      {kMax, kFloat32, {-0.0L, -1}, {-0.0L}, {0}},
      {kMax, kInt64, {0x1p62L, 0x1p62L + 1}, {0x1p62L + 1}, {0x1p62L}},
      {kAverage, kFloat32, {1, 1}, {1 + 9e-7L, 1 - 9e-7L}, {1 + 12e-7L, 1 - 12e-7L}},
      {kAverage, kFloat32, {1e6, -1e6}, {0.9, -0.0L}, {1.1}},
      {kAverage, kFloat32, {top, top}, {top}, {INFINITY}},
      {kAverage, kFloat32, {INFINITY, -INFINITY}, {NAN}, {0, INFINITY}},
      {kAverage, kFloat16, {1, 1, 2}, {1365 / 1024.0}, {1364 / 1024.0, 1366 / 1024.0}},
      {kAverage, kInt8, {-2, -3}, {-2}, {-3}},
      {kLp, kFloat64, {3e-200L, -4e-200L}, {5e-200L}, {0, 5.000000001e-200L}},
      {kLp, kFloat16, {60000, 60000}, {INFINITY}, {65504}},
  };
  for (const auto& [op, dtype, x, allowed, wrong] : kCases) {
    const Case c{{op, Layout::kChannelsFirst, GlobalWindow{}},
                 MakeTensor(dtype, {1, 1, std::ssize(x)}, x)};
    const auto judge = [&](Real y) {
      return MismatchWithReference(c.request(), Result{MakeTensor(c.x.dtype(), {1, 1, 1}, {y})});
    };
    for (const Real y : allowed) EXPECT_EQ(judge(y), "") << Describe(c);
    for (const Real y : wrong) EXPECT_NE(judge(y), "") << Describe(c) << " took " << y;
  }
}

TEST(CompareTest, NamesTheFirstDifference) {
  const auto tensor = [](const Reals& values) {
    return MakeTensor(DataType::kInt64, {1, 2, 2}, values);
  };
  const Result want{tensor({1, 2, 3, 4}), tensor({0})};
  EXPECT_EQ(BitMismatch(want, want), "");
  EXPECT_EQ(BitMismatch(want, Result{tensor({1, 2, 5, 5}), want.indices}),
            "y[0, 1, 0] is 5, want 3 (2 of [1, 2, 2] wrong)");
  EXPECT_EQ(BitMismatch(want, Result{want.y, tensor({0, 0, 0, 1})}),
            "indices[0, 1, 1] is 1, want 0 (1 of [1, 2, 2] wrong)");
  EXPECT_EQ(BitMismatch(want, Result{want.y}), "the indices are missing");
  EXPECT_EQ(BitMismatch(want, Result{MakeTensor(DataType::kInt8, {4}, {1}), want.indices}),
            "y is int8[4], want int64[1, 2, 2]");
  EXPECT_NE(BitMismatch(want, absl::InternalError("")), "");
  EXPECT_NE(Mismatch(std::nullopt, want), "");
  EXPECT_NE(Mismatch(std::nullopt, absl::InternalError("")), "");
}

TEST(CompareTest, HoldsAConformanceCaseToItsTolerances) {
  const auto result = [](Real y) { return Result{MakeTensor(DataType::kFloat64, {1}, {y})}; };
  const ConformanceCase c{.result = result(100), .rtol = 0.01, .atol = 1};
  EXPECT_EQ(Mismatch(c, result(101.9)), "");
  for (const Real y : Reals{102.1, 97.9, NAN, INFINITY}) EXPECT_NE(Mismatch(c, result(y)), "") << y;
}

TEST(RandomCaseTest, RepeatsForASeed) {
  const Case c = RandomCase(7, {.size = Size::kMedium});
  const Case again = RandomCase(7, {.size = Size::kMedium});
  EXPECT_EQ(c.spec, again.spec);
  EXPECT_EQ(BitMismatch({c.x}, Result{again.x}), "");
}

TEST(RandomCaseTest, ReachesEveryKindOfRequest) {
  std::string all;
  std::set<std::tuple<Operation, DataType, Layout, size_t>> kinds;
  for (int seed = 0; seed < 8000; ++seed) {
    const Case c = RandomCase(seed);
    kinds.emplace(c.spec.op, c.x.dtype(), c.spec.layout, c.x.shape().size());
    all += Describe(c);
  }
  EXPECT_EQ(kinds.size(), (3 * 10 + 2 * 4) * 2 * 3);
  for (const char* word :
       {"global", "adaptive", "valid", "same_upper", "same_lower", "ceil_mode", "dilations=[2",
        "kernel=[100", "per_plane", "onnx_row_major", "onnx_column_major", "tensorflow_with_batch",
        "count_include_pad", "divisor_override", "p=0.5", "output_shape", "32[0,", "any bits"}) {
    EXPECT_NE(all.find(word), std::string::npos) << word;
  }
}

}  // namespace
}  // namespace poold::test
