// Seeded random requests of every operation, type and layout: against the reference, and against
// properties that need no reference. POOLD_TEST_ROUNDS multiplies their number.
#include <cmath>

#include "gtest/gtest.h"
#include "poold/names.h"
#include "poold/plan.h"
#include "tbb/global_control.h"
#include "tbb/task_arena.h"
#include "tests/core/harness.h"
#include "tests/support/compare.h"
#include "tests/support/planes.h"
#include "tests/support/random_case.h"

namespace poold::test {
namespace {

using Kind = std::tuple<Operation, DataType, Layout>;

std::vector<Kind> KindsOf(std::initializer_list<Operation> operations) {
  std::vector<Kind> kinds;
  for (const Operation op : operations) {
    const bool floats_only = op == Operation::kLp || op == Operation::kMaxGrad;
    for (const DataType dtype : floats_only ? kFloatTypes : kAllTypes) {
      for (const Layout layout : kLayouts) kinds.emplace_back(op, dtype, layout);
    }
  }
  return kinds;
}

std::string KindName(const testing::TestParamInfo<Kind>& info) {
  const auto [op, dtype, layout] = info.param;
  return std::string(Name(op)) + "_" + std::string(Name(dtype)) + "_" + std::string(Name(layout));
}

class RandomTest : public testing::TestWithParam<Kind> {
 protected:
  // Stops at the first failure. Each test of each kind has seeds of its own.
  static void ForEachCase(int count, CaseOptions options,
                          const std::function<void(const Case&)>& check) {
    std::tie(options.op, options.dtype, options.layout) = GetParam();
    uint32_t first_seed = 0;
    for (const char letter :
         std::string(testing::UnitTest::GetInstance()->current_test_info()->name())) {
      first_seed = first_seed * 1'000'003 + letter;
    }
    for (int i = 0; i < Rounds(count) && !HasFailure(); ++i) {
      const Case c = RandomCase(uint64_t{first_seed} * 1'000'000 + i, options);
      SCOPED_TRACE(Describe(c));
      check(c);
    }
  }
};

TEST_P(RandomTest, TinyMatchesReference) {
  ForEachCase(40, {.size = Size::kTiny}, ExpectMatchesReference);
}

TEST_P(RandomTest, MediumMatchesReference) {
  ForEachCase(20, {.size = Size::kMedium}, ExpectMatchesReference);
}

TEST_P(RandomTest, LargeMatchesReference) {
  ForEachCase(1, {.size = Size::kLarge}, ExpectMatchesReference);
}

// One such window is more than one task's work.
TEST_P(RandomTest, VastWindowsMatchReference) {
  ForEachCase(1, {.size = Size::kLarge, .vast_windows = true}, ExpectMatchesReference);
}

TEST_P(RandomTest, LayoutsAgree) {
  ForEachCase(4, {.size = Size::kMedium}, [](const Case& c) {
    const Case other = InOtherLayout(c);
    const Result result = InOtherLayout(Pool(other.request()).value(), other.spec.layout);
    if (c.spec.op == Operation::kMaxUnpool || !IsFloat(c.x.dtype())) {
      EXPECT_EQ(BitMismatch(result, Pool(c.request())), "");
    } else {
      // The order of a sum, the sign of a tied zero and the bits of a NaN are free.
      EXPECT_EQ(MismatchWithReference(c.request(), result), "");
    }
  });
}

void ExpectSameBitsOnOneThreadAndTwo(const Case& c) {
  const tbb::global_control two_even_on_one_core(tbb::global_control::max_allowed_parallelism, 2);
  const auto run = [&](int threads) {
    return tbb::task_arena(threads).execute([&] { return Pool(c.request()).value(); });
  };
  EXPECT_EQ(BitMismatch(run(1), run(2)), "");
}

TEST_P(RandomTest, ThreadsDoNotChangeTheBits) {
  ForEachCase(1, {.size = Size::kLarge}, ExpectSameBitsOnOneThreadAndTwo);
}

TEST_P(RandomTest, ThreadsDoNotChangeTheBitsOfASinglePlane) {
  ForEachCase(1, {.size = Size::kLarge, .flavor = Flavor::kUniform, .single_plane = true},
              ExpectSameBitsOnOneThreadAndTwo);
}

INSTANTIATE_TEST_SUITE_P(, RandomTest,
                         testing::ValuesIn(KindsOf({Operation::kMax, Operation::kAverage,
                                                    Operation::kLp, Operation::kMaxUnpool,
                                                    Operation::kMaxGrad})),
                         KindName);

using RandomMaxTest = RandomTest;

TEST_P(RandomMaxTest, XAtTheIndicesIsY) {
  ForEachCase(8, {.size = Size::kMedium}, [](Case c) {
    c.spec.indices = c.spec.indices.value_or(IndexConvention::kPerPlane);
    const Result result = Pool(c.request()).value();
    const Planes in(c.spec.layout, c.x.shape());
    const Planes out(c.spec.layout, result.y.shape());
    const Reals x = ValuesOf(c.x);
    const auto indices = result.indices->values<int64_t>();
    Reals gathered(indices.size());
    out.ForEach([&](int64_t i, int64_t channel, int64_t o) {
      const int64_t offset = out.Offset(i, channel, o);
      const int64_t q = in.Position(*c.spec.indices, i, channel, indices[offset]).value();
      gathered[offset] = x[in.Offset(i, channel, q)];
    });
    const Tensor y = MakeTensor(c.x.dtype(), result.y.shape(), gathered);
    EXPECT_EQ(Mismatch(Expected{{y, result.indices}, y, y}, result), "");
  });
}

INSTANTIATE_TEST_SUITE_P(, RandomMaxTest, testing::ValuesIn(KindsOf({Operation::kMax})), KindName);

using RandomGradTest = RandomTest;

TEST_P(RandomGradTest, TotalIsConserved) {
  ForEachCase(12, {.size = Size::kMedium}, [](Case c) {
    c.grad = MakeTensor(c.x.dtype(), c.grad->shape(), {1 / 64.0, 2 / 64.0, 4 / 64.0});
    Real sent = 0;
    Real received = 0;
    for (const Real value : ValuesOf(*c.grad)) sent += value;
    for (const Real value : ValuesOf(Pool(c.request()).value().y)) received += value;
    // These sums are exact in float32; a 16-bit result is rounded once.
    EXPECT_LE(std::abs(received - sent), SizeOf(c.x.dtype()) == 2 ? sent / 256 : 0);
  });
}

INSTANTIATE_TEST_SUITE_P(, RandomGradTest, testing::ValuesIn(KindsOf({Operation::kMaxGrad})),
                         KindName);

}  // namespace
}  // namespace poold::test
