// The places where the kernels change their method: by row length, by input size and at a NaN.
#include <cfenv>
#include <cmath>
#include <cstring>

#include "core/errors.h"
#include "gtest/gtest.h"
#include "poold/plan.h"
#include "tests/core/harness.h"
#include "tests/support/compare.h"
#include "tests/support/planes.h"
#include "tests/support/random_case.h"
#include "tests/support/reference.h"

namespace poold::test {
namespace {

using enum DataType;
using enum Operation;

constexpr Layout kFirst = Layout::kChannelsFirst;

Window Square(int64_t kernel, int64_t stride, int64_t before, int64_t after) {
  return {.kernel = {kernel, kernel},
          .strides = {stride, stride},
          .pads_before = {before, before},
          .pads_after = {after, after}};
}

const Window kSquares[] = {Square(2, 2, 0, 0), Square(2, 2, 0, 1), Square(2, 1, 1, 1),
                           Square(3, 2, 1, 1), Square(3, 2, 0, 1), Square(3, 1, 1, 1),
                           Square(3, 1, 0, 1), Square(5, 1, 2, 2), Square(5, 1, 1, 2),
                           Square(3, 3, 0, 0), Square(4, 4, 0, 0), Square(2, 1, 0, 1)};

void ExpectRightWithEachArithmetic(Layout layout, const Window& window, const Dims& shape,
                                   Random& random) {
  const PoolSpec max{kMax, layout, window};
  const PoolSpec winners{kMax, layout, window, random.UpTo(IndexConvention::kTensorflowWithBatch)};
  const PoolSpec average{
      .op = kAverage, .layout = layout, .window = window, .count_include_pad = random.OneIn(3)};
  const DataType narrow = random.Pick({kInt8, kUint8, kFloat16, kBFloat16});
  const Flavor hard = random.Pick({Flavor::kTies, Flavor::kSpecials, Flavor::kLowest});
  ExpectMatchesReference(RandomInputs(max, {kFloat32, shape}, Flavor::kNegative, random));
  ExpectMatchesReference(RandomInputs(max, {narrow, shape}, Flavor::kAnyBits, random));
  ExpectMatchesReference(RandomInputs(winners, {kFloat32, shape}, hard, random));
  ExpectMatchesReference(RandomInputs(average, {kFloat32, shape}, Flavor::kUniform, random));
}

TEST(PathsTest, SquareWindowsAreRightAtEveryRowLength) {
  Random random(1);
  for (const Window& window : kSquares) {
    const int64_t least =
        std::max<int64_t>(1, window.kernel[0] - window.pads_before[0] - window.pads_after[0]);
    for (int64_t width = least; width < 2500 && !HasFailure(); width += 1 + width / 6) {
      const Layout layout = width < 100 && random.OneIn(2) ? Layout::kChannelsLast : kFirst;
      const int64_t channels = layout == kFirst ? 3 : random.Pick({2, 3, 4, 8, 16, 24, 37, 70});
      const int64_t height = least + random.Pick({0, 1, 2, 5, width < 70 ? 40 : 6});
      ExpectRightWithEachArithmetic(layout, window,
                                    Planes(layout, 1, channels, {height, width}).Shape(), random);
    }
  }
}

TEST(PathsTest, DilatedLineAndCubeWindowsAreRightAtEveryRowLength) {
  const Window windows[] = {
      {.kernel = {3, 3}, .dilations = {2, 2}, .pads_before = {2, 2}, .pads_after = {2, 2}},
      {.kernel = {3, 3}, .dilations = {3, 4}, .pads_before = {1, 3}, .pads_after = {2, 1}},
      {.kernel = {3, 3}, .strides = {3, 2}, .dilations = {2, 1}, .ceil_mode = true},
      {.kernel = {7, 3}, .strides = {1, 2}, .pads_before = {3, 1}, .pads_after = {3, 1}},
      {.kernel = {3}, .strides = {2}, .pads_before = {1}, .pads_after = {1}},
      {.kernel = {3}, .pads_before = {1}, .pads_after = {0}},
      {.kernel = {2, 2, 2},
       .strides = {2, 2, 2},
       .pads_before = {0, 0, 0},
       .pads_after = {1, 1, 1}},
      {.kernel = {3, 3, 3}, .strides = {2, 2, 2}, .pads_before = {1, 0, 1}, .ceil_mode = true},
      {.kernel = {3, 3, 3}, .pads_before = {1, 1, 1}, .pads_after = {1, 1, 1}}};
  Random random(4);
  for (const Window& window : windows) {
    for (int64_t width = 5; width < 200 && !HasFailure(); width += 1 + width / 6) {
      const Layout layout = width < 50 && random.OneIn(2) ? Layout::kChannelsLast : kFirst;
      Dims extents(window.kernel.size(), random.Between(5, 7));
      extents.back() = width;
      const int64_t channels = layout == kFirst ? 3 : random.Pick({2, 8, 19, 40});
      ExpectRightWithEachArithmetic(layout, window, Planes(layout, 1, channels, extents).Shape(),
                                    random);
    }
  }
}

// The reference is too slow for these, so each is one checked item over and over.
TEST(PathsTest, ABatchBeyondTheCachesGivesWhatItsItemsDo) {
  constexpr int64_t kBytes = 44 << 20;
  constexpr Layout kLast = Layout::kChannelsLast;
  const struct {
    PoolSpec spec;
    TensorDesc item;
  } kCases[] = {
      {{kMax, kFirst, kSquares[3]}, {kFloat32, {1, 3, 21, 160}}},
      {{kMax, kFirst, kSquares[3]}, {kFloat32, {1, 3, 21, 27}}},
      {{kMax, kFirst, kSquares[5]}, {kFloat16, {1, 3, 14, 14}}},
      {{kMax, kLast, kSquares[3]}, {kBFloat16, {1, 9, 9, 96}}},
      {{kAverage, kFirst, kSquares[5]}, {kFloat32, {1, 2, 7, 107}}},
      {{kMax, kFirst, kSquares[0], IndexConvention::kPerPlane}, {kFloat32, {1, 3, 8, 64}}},
      {{kMax, kLast, kSquares[0], IndexConvention::kPerPlane}, {kFloat32, {1, 8, 8, 48}}}};
  Random random(2);
  for (const auto& [spec, item] : kCases) {
    const Case one = RandomInputs(spec, item, Flavor::kUniform, random);
    ExpectMatchesReference(one);
    const Result want = Pool({spec, one.x.view()}).value();
    TensorDesc desc = item;
    desc.shape[0] = kBytes / item.bytes();
    const Tensor batch(desc);
    for (int64_t i = 0; i < desc.shape[0]; ++i)
      std::ranges::copy(one.x.data(), batch.data().begin() + i * item.bytes());
    const Result got = Pool({spec, batch.view()}).value();
    const auto repeats = [](const Tensor& all, const Tensor& each) {
      const size_t period = each.data().size();
      return std::memcmp(all.data().data(), each.data().data(), period) == 0 &&
             std::memcmp(all.data().data(), all.data().data() + period,
                         all.data().size() - period) == 0;
    };
    EXPECT_TRUE(repeats(got.y, want.y)) << FormatDims(item.shape);
    EXPECT_TRUE(!spec.indices || repeats(*got.indices, *want.indices)) << FormatDims(item.shape);
  }
}

TEST(PathsTest, ALoneNanIsKeptByEveryMethod) {
  Random random(3);
  std::vector<decltype(PoolSpec::window)> windows(std::begin(kSquares), std::end(kSquares));
  windows.insert(windows.end(), {Square(13, 1, 6, 6), Square(7, 3, 0, 0), GlobalWindow{}});
  for (const auto& window : windows) {
    for (int round = 0; round < 12 && !HasFailure(); ++round) {
      const Layout layout = kLayouts[round % 2];
      const TensorDesc desc{round % 3 == 0 ? kFloat64 : kFloat32,
                            Planes(layout, 1, random.Pick({2, 70}), {13, 37}).Shape()};
      PoolSpec spec{kMax, layout, window};
      if (round % 4 >= 2) spec.indices = IndexConvention::kPerPlane;
      const Case c = RandomInputs(spec, desc, Flavor::kUniform, random);
      Store(desc.dtype, c.x.data().data(), random.Between(0, desc.elements() - 1), NAN);
      ExpectMatchesReference(c);
    }
  }
}

// Whole vectors read past short rows, into whatever the job before left in the thread's scratch.
TEST(PathsTest, AnEarlierJobsNansChangeNoResult) {
  const Case nans{{.op = kLp, .layout = kFirst, .window = kSquares[5], .p = 1},
                  MakeTensor(kFloat32, {1, 1, 64, 64}, {NAN})};
  Random random(5);
  for (const Window& window : kSquares) {
    for (int64_t width = 4; width < 20 && !HasFailure(); ++width) {
      const Case c = RandomInputs({kAverage, kFirst, window}, {kInt16, {1, 2, 5, width}},
                                  Flavor::kUniform, random);
      ForEachTarget([&] {
        ASSERT_TRUE(Pool(nans.request()).ok());
        EXPECT_EQ(Mismatch(Reference(c.request()), Pool(c.request())), "") << Describe(c);
      });
    }
  }
}

#ifdef __x86_64__
TEST(PathsTest, MaxLeavesTheCallersInvalidFlagAsItWas) {
  for (const Real first : {Real{1}, Real{NAN}}) {
    const Case c{{kMax, kFirst, kSquares[0]}, MakeTensor(kFloat32, {1, 1, 2, 32}, {first, 2})};
    const Plan plan = Plan::Create(c.spec, c.x.desc()).value();
    for (const int raised : {0, FE_INVALID}) {
      const Tensor y(plan.output());
      std::feclearexcept(FE_INVALID);
      std::feraiseexcept(raised);
      ASSERT_TRUE(plan.Run({.x = c.x.data(), .y = y.data()}).ok());
      EXPECT_EQ(std::fetestexcept(FE_INVALID), raised);
      EXPECT_EQ(std::isnan(y.values<float>()[0]), std::isnan(first));
    }
  }
}
#endif

}  // namespace
}  // namespace poold::test
