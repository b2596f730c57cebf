// Which elements a window holds, which one wins and where it goes back to. Each test sweeps a kind
// of fault that users have met in other libraries.
#include <cmath>

#include "gtest/gtest.h"
#include "poold/plan.h"
#include "tests/core/harness.h"
#include "tests/support/compare.h"
#include "tests/support/planes.h"
#include "tests/support/random_case.h"

namespace poold::test {
namespace {

using enum DataType;
using enum IndexConvention;
using enum Operation;

constexpr Layout kFirst = Layout::kChannelsFirst;

const decltype(PoolSpec::window) kWindows[] = {
    Window{.kernel = {2, 2}, .strides = {2, 2}},
    Window{.kernel = {3, 3}, .strides = {2, 2}, .pads_before = {1, 1}, .pads_after = {1, 1}},
    Window{.kernel = {2, 3}, .dilations = {2, 3}, .auto_pad = AutoPad::kSameLower},
    Window{.kernel = {13, 13}, .auto_pad = AutoPad::kSameUpper},
    AdaptiveWindow{{4, 5}},
    GlobalWindow{},
};

// Max pools `make_x(desc)` over every window above, with and without indices.
void SweepMax(const std::vector<DataType>& types,
              const std::function<Tensor(const TensorDesc&)>& make_x) {
  for (const DataType dtype : types) {
    for (const Layout layout : kLayouts) {
      const Tensor x = make_x({dtype, Planes(layout, 2, 9, {6, 35}).Shape()});
      for (const auto& window : kWindows) {
        if (testing::Test::HasFailure()) return;
        ExpectMatchesReference({{kMax, layout, window}, x});
        ExpectMatchesReference({{kMax, layout, window, kOnnxRowMajor}, x});
      }
    }
  }
}

void SweepMax(const std::vector<DataType>& types, Flavor flavor) {
  Random random(1);
  SweepMax(types, [&](const TensorDesc& x) { return RandomTensor(x, flavor, random); });
}

// The row 1..n, in both layouts.
void ExpectRow(const PoolSpec& spec, int64_t n, const Reals& want) {
  Reals row(n);
  for (int64_t i = 0; i < n; ++i) row[i] = i + 1;
  const Case c{spec, MakeTensor(kFloat16, {1, 1, n}, row)};
  ExpectValues(c, want);
  ExpectValues(InOtherLayout(c), want);
}

TEST(SelectionTest, WindowsLieWhereTheRulesPutThem) {
  using enum AutoPad;
  const auto max = [](const Window& window) { return PoolSpec{kMax, kFirst, window}; };
  ExpectRow(max({.kernel = {1}, .strides = {2}, .ceil_mode = true}), 4, {1, 3});
  ExpectRow(max({.kernel = {3}, .strides = {2}, .ceil_mode = true}), 2, {2});
  ExpectRow(max({.kernel = {2}, .strides = {2}, .auto_pad = kValid, .ceil_mode = true}), 5,
            {2, 4, 5});
  ExpectRow(max({.kernel = {2}, .dilations = {2}, .auto_pad = kSameUpper}), 5, {2, 3, 4, 5, 4});
  ExpectRow(max({.kernel = {1}, .strides = {4}, .auto_pad = kSameUpper}), 8, {1, 5});
  ExpectRow(max({.kernel = {2}, .strides = {2}, .auto_pad = kSameLower}), 5, {1, 3, 5});
  ExpectRow({kMax, kFirst, AdaptiveWindow{{5}}}, 2, {1, 1, 2, 2, 2});
  // The last window is 5, 6, one pad and one place beyond it.
  const Window overhang{.kernel = {4}, .strides = {4}, .pads_after = {1}, .ceil_mode = true};
  ExpectRow({kAverage, kFirst, overhang}, 6, {2.5, 5.5});
  ExpectRow({kAverage, kFirst, overhang, {}, true}, 6, {2.5, 11 / 3.0L});
  ExpectRow({kLp, kFirst, Window{.kernel = {4}, .strides = {4}, .ceil_mode = true}}, 5,
            {std::sqrt(30.0L), 5});
}

// Covers ceil mode's dropped windows and divisors, and automatic pads with dilation and with
// strides above the kernel.
TEST(SelectionTest, EverySmallWindowHasTheRightElementsAndDivisor) {
  const Reals powers = {1, 2, 4, 8, 16, 32, 64};  // so that a sum names its terms
  int accepted = 0;
  for (int64_t code = 0; code < int64_t{7} * 4 * 4 * 3 * 2 * 12 && !HasFailure(); ++code) {
    int64_t rest = code;
    const auto digit = [&](int64_t base) { return std::exchange(rest, rest / base) % base; };
    const int64_t n = 1 + digit(7);
    Window window{{1 + digit(4)}, {1 + digit(4)}, {1 + digit(3)}, {0}, {0}};
    window.ceil_mode = digit(2) == 1;
    if (rest < 9) {
      window.pads_before = {digit(3)};
      window.pads_after = {digit(3)};
    } else {
      window.auto_pad = static_cast<AutoPad>(rest - 7);
    }
    const Case c{{kAverage, kFirst, window, {}, true}, MakeTensor(kFloat32, {1, 1, n}, powers)};
    const auto got = Pool(c.request());
    EXPECT_EQ(MismatchWithReference(c.request(), got), "") << Describe(c);
    accepted += got.ok() ? 1 : 0;
  }
  EXPECT_GT(accepted, 4000);
}

TEST(SelectionTest, PaddingNeverBeatsNegativeValues) { SweepMax(kAllTypes, Flavor::kNegative); }

TEST(SelectionTest, FirstOfEqualMaximaWins) { SweepMax(kAllTypes, Flavor::kTies); }

TEST(SelectionTest, ZerosOfBothSignsTie) { SweepMax(kFloatTypes, Flavor::kZeros); }

TEST(SelectionTest, SubnormalsAreKept) { SweepMax(kFloatTypes, Flavor::kSubnormal); }

TEST(SelectionTest, IntegersCompareExactly) { SweepMax(kIntegerTypes, Flavor::kExtremes); }

TEST(SelectionTest, WindowOfTheLeastValueKeepsItAndHasARealIndex) {
  SweepMax(kAllTypes, [](const TensorDesc& x) {
    return MakeTensor(x.dtype, x.shape, {IsFloat(x.dtype) ? -INFINITY : Lowest(x.dtype)});
  });
}

TEST(SelectionTest, LastOfSeveralNansWins) {
  SweepMax(kFloatTypes, [](const TensorDesc& x) {
    return MakeTensor(x.dtype, x.shape, {1, NAN, INFINITY, -NAN, -1, 2, 3, 4, 5, 6, 7});
  });
}

TEST(SelectionTest, OneNanIsKeptInEveryChannelAndPosition) {
  for (const DataType dtype : kFloatTypes) {
    for (const Layout layout : kLayouts) {
      const Planes planes =
          layout == kFirst ? Planes(layout, 1, 1, {2, 70}) : Planes(layout, 1, 35, {2, 2});
      for (int offset = 0; offset < 140 && !HasFailure(); ++offset) {
        const Tensor x = MakeTensor(dtype, planes.Shape(), {1, -1, INFINITY});
        Store(dtype, x.data().data(), offset, offset % 3 == 0 ? -NAN : NAN);
        ExpectMatchesReference({{kMax, layout, kWindows[0]}, x});
      }
    }
  }
}

TEST(SelectionTest, WinnerOfALargePlaneIsFoundInAnyTile) {
  for (const Layout layout : kLayouts) {
    const Planes planes(layout, 1, 3, {301, 500});
    Reals values(3 * planes.size, 1);
    for (const int64_t q : {70'000, 70'001, 150'499}) {
      values[planes.Offset(0, 0, q)] = 2;
      values[planes.Offset(0, 1, q - 9)] = NAN;
    }
    const ConformanceCase want{
        {{kMax, layout, GlobalWindow{}, kPerPlane}, MakeTensor(kFloat32, planes.Shape(), values)},
        Result{MakeTensor(kFloat32, Planes(layout, 1, 3, {1, 1}).Shape(), {2, NAN, 1}),
               MakeTensor(kInt64, Planes(layout, 1, 3, {1, 1}).Shape(), {70'000, 150'490, 0})}};
    ExpectOnEveryTarget(want, [&](const auto& got) { return Mismatch(want, got); });
  }
}

TEST(SelectionTest, EachConventionNamesTheWinnerAndUnpoolPutsItBack) {
  // Two batch entries of two 2x3 planes, which peak at (0,1), (1,0), (0,2) and (1,2).
  const Reals x = {0, 9, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0, 6};
  const std::pair<IndexConvention, Reals> kCases[] = {{kPerPlane, {1, 3, 2, 5}},
                                                      {kOnnxRowMajor, {1, 9, 14, 23}},
                                                      {kOnnxColumnMajor, {2, 7, 16, 23}},
                                                      {kTensorflow, {2, 7, 4, 11}},
                                                      {kTensorflowWithBatch, {2, 7, 16, 23}}};
  for (const auto& [convention, indices] : kCases) {
    const Window window{.kernel = {2, 3}};
    const Case pool{{kMax, kFirst, window, convention}, MakeTensor(kInt16, {2, 2, 2, 3}, x)};
    const Result pooled{MakeTensor(kInt16, {2, 2, 1, 1}, {9, 8, 7, 6}),
                        MakeTensor(kInt64, {2, 2, 1, 1}, indices)};
    const Case unpool{{kMaxUnpool, kFirst, window, convention}, pooled.y, pooled.indices};
    for (const auto& [c, want] : {std::pair{pool, pooled}, {unpool, Result{pool.x}}}) {
      EXPECT_EQ(BitMismatch(want, Pool(c.request())), "") << Describe(c);
      EXPECT_EQ(BitMismatch(InOtherLayout(want, kFirst), Pool(InOtherLayout(c).request())), "")
          << Describe(c);
    }
  }
}

TEST(SelectionTest, UnpoolReadsIndicesAgainstOutputShape) {
  Random random(2);
  for (const IndexConvention convention :
       {kPerPlane, kOnnxRowMajor, kOnnxColumnMajor, kTensorflow, kTensorflowWithBatch}) {
    for (const Layout layout : kLayouts) {
      const PoolSpec spec{.op = kMaxUnpool,
                          .layout = layout,
                          .window = Window{.kernel = {2, 2, 2}, .strides = {2, 2, 2}},
                          .indices = convention,
                          .output_shape = Planes(layout, 2, 3, {5, 7, 9}).Shape()};
      const TensorDesc x{kFloat32, Planes(layout, 2, 3, {2, 3, 4}).Shape()};
      ExpectMatchesReference(RandomInputs(spec, x, Flavor::kUniform, random));
    }
  }
}

TEST(SelectionTest, LastOfDuplicateUnpoolIndicesWins) {
  for (const int64_t n : {3, 200'000}) {
    Reals values(n, 1);
    values.back() = 2;
    ExpectValues(
        {{.op = kMaxUnpool, .layout = kFirst, .indices = kPerPlane, .output_shape{1, 1, 3}},
         MakeTensor(kFloat32, {1, 1, n}, values),
         MakeTensor(kInt64, {1, 1, n}, {1})},
        {0, 2, 0});
  }
}

TEST(SelectionTest, GradientsOfOverlappingWindowsAddUpAtOneWinner) {
  Random random(3);
  for (const DataType dtype : kFloatTypes) {
    ExpectValues({.spec = {kMaxGrad, kFirst, Window{.kernel = {3}}},
                  .x = MakeTensor(dtype, {1, 1, 6}, {0, 1, 5, 5, 0, NAN}),
                  .grad = MakeTensor(dtype, {1, 1, 4}, {1, 2, 4, 8})},
                 {0, 0, 7, 0, 0, 8});
    for (const Layout layout : kLayouts) {
      for (const auto& window : kWindows) {
        const TensorDesc x{dtype, Planes(layout, 2, 3, {14, 19}).Shape()};
        ExpectMatchesReference(RandomInputs({kMaxGrad, layout, window}, x, Flavor::kTies, random));
      }
    }
  }
}

}  // namespace
}  // namespace poold::test
