// Sums that stall, drift, overflow or underflow in other libraries, each over all types, layouts
// and kinds of window that could show the fault.
#include <cmath>

#include "gtest/gtest.h"
#include "tests/core/harness.h"
#include "tests/support/planes.h"
#include "tests/support/random_case.h"

namespace poold::test {
namespace {

using enum DataType;
using enum Operation;

struct Scene {
  int64_t channels;
  Dims spatial;
  decltype(PoolSpec::window) window;
};

// Short windows first, then long ones along each axis.
const Scene kScenes[] = {
    {3, {8, 70}, Window{.kernel = {2, 2}, .strides = {2, 2}}},
    {17, {7, 9}, Window{.kernel = {3, 3}, .auto_pad = AutoPad::kSameUpper}},
    {5, {7, 7}, GlobalWindow{}},
    {2, {9, 11}, AdaptiveWindow{{4, 3}}},
    {2, {21, 22}, Window{.kernel = {19, 19}}},
    {1, {5003}, Window{.kernel = {5000}}},
    {1, {4100, 3}, Window{.kernel = {4099, 1}}},
    {3, {20, 17, 16}, AdaptiveWindow{{3, 1, 1}}},
    {2, {200, 190}, GlobalWindow{}},
};

// Calls `check` with `spec` on each scene in each layout, with x not yet filled.
void ForEachScene(PoolSpec spec, const std::vector<DataType>& types,
                  const std::function<void(const PoolSpec&, const TensorDesc&)>& check) {
  for (const DataType dtype : types) {
    for (const Scene& scene : kScenes) {
      for (const Layout layout : kLayouts) {
        spec.layout = layout;
        spec.window = scene.window;
        check(spec, {dtype, Planes(layout, 1, scene.channels, scene.spatial).Shape()});
        if (testing::Test::HasFailure()) return;
      }
    }
  }
}

void ExpectRightOn(Flavor flavor, const PoolSpec& spec, const std::vector<DataType>& types) {
  Random random(1);
  ForEachScene(spec, types, [&](const PoolSpec& full, const TensorDesc& x) {
    ExpectMatchesReference(RandomInputs(full, x, flavor, random));
  });
}

// One row as one window.
Case Row(PoolSpec spec, DataType dtype, const Reals& values) {
  spec.layout = Layout::kChannelsFirst;
  spec.window = GlobalWindow{};
  return {spec, MakeTensor(dtype, {1, 1, std::ssize(values)}, values)};
}

TEST(NumericsTest, SixteenBitSumsNeitherStallNorOverflow) {
  ForEachScene({kAverage}, {kFloat16, kBFloat16}, [](const PoolSpec& spec, const TensorDesc& x) {
    for (const Real value : {1, 59'904}) {
      ExpectValues({spec, MakeTensor(x.dtype, x.shape, {value})}, {value});
    }
  });
  ExpectRightOn(Flavor::kPositive, {kLp}, {kFloat16, kBFloat16});
}

TEST(NumericsTest, LongSumsDoNotDrift) {
  for (const Operation op : {kAverage, kLp}) {
    // Equal terms round the same way each time, which is the worst case.
    ForEachScene({op}, {kFloat32, kFloat64}, [](const PoolSpec& spec, const TensorDesc& x) {
      for (const Real value : {0.1L, 1.7L}) {
        ExpectMatchesReference({spec, MakeTensor(x.dtype, x.shape, {value})});
      }
    });
    for (const Layout layout : kLayouts) {
      const Dims shape = Planes(layout, 1, 2, {900, 1000}).Shape();
      ExpectMatchesReference({{op, layout, GlobalWindow{}}, MakeTensor(kFloat32, shape, {0.1L})});
    }
  }
}

// Added one at a time to a float 1, each of the small terms would be lost.
TEST(NumericsTest, SmallTermsAreNotAbsorbed) {
  for (const Dims& kernel :
       {Dims{24}, {200}, {24, 1}, {60, 2}, {13, 13}, {7, 7, 7}, {16, 16, 16}}) {
    for (const Layout layout : kLayouts) {
      const Planes planes(layout, 1, 16, kernel);
      // They lie on the axes through the 1, so that no order of passes adds them to each other.
      Reals values(16 * planes.size);
      for (int64_t c = 0; c < 16; ++c) {
        values[planes.Offset(0, c, 0)] = 1;
        int64_t step = planes.size;
        for (const int64_t k : kernel) {
          step /= k;
          for (int64_t j = 1; j < k; ++j) values[planes.Offset(0, c, j * step)] = 0x1.fp-25L;
        }
      }
      ExpectMatchesReference(
          {{kAverage, layout, Window{kernel}}, MakeTensor(kFloat32, planes.Shape(), values)});
    }
  }
}

TEST(NumericsTest, OneLargeValueLeavesNoTraceInLaterWindows) {
  for (const Layout layout : kLayouts) {
    const Planes planes(layout, 1, 2, {40, 90});
    Reals values(2 * planes.size, 0.001L);
    values[planes.Offset(0, 0, 95)] = 1e30L;
    values[planes.Offset(0, 1, 95)] = INFINITY;
    for (const Operation op : {kAverage, kLp}) {
      ExpectMatchesReference(
          {{op, layout, Window{.kernel = {13, 31}}}, MakeTensor(kFloat32, planes.Shape(), values)});
    }
  }
}

TEST(NumericsTest, OverflowOnTheWayDoesNotShow) {
  ExpectValues(Row({kAverage}, kFloat32, {0x1.8p127L, 0x1.8p127L}), {0x1.8p127L});
  ExpectValues(Row({kAverage}, kFloat64, {0x1.8p1023L, 0x1.8p1023L}), {0x1.8p1023L});
  ExpectValues(Row({kLp}, kBFloat16, {0x3p100L, -0x4p100L}), {0x5p100L});
  ForEachScene({kAverage}, kFloatTypes, [](const PoolSpec& spec, const TensorDesc& x) {
    ExpectMatchesReference({spec, MakeTensor(x.dtype, x.shape, {Highest(x.dtype)})});
  });
  ExpectRightOn(Flavor::kExtremes, {kAverage}, kFloatTypes);
  ExpectRightOn(Flavor::kExtremes, {.op = kAverage, .divisor_override = 3}, kFloatTypes);
}

TEST(NumericsTest, UnderflowOnTheWayDoesNotShow) {
  ExpectValues(Row({kLp}, kBFloat16, {0x3p-100L, -0x4p-100L}), {0x5p-100L});
  for (const Operation op : {kAverage, kLp}) ExpectRightOn(Flavor::kSubnormal, {op}, kFloatTypes);
}

TEST(NumericsTest, LpIsRightForAnyPAtAnyScale) {
  for (const DataType dtype : kFloatTypes) {
    const int most = std::ilogb(Highest(dtype)) - 3;
    const int least = std::ilogb(Tiniest(dtype));
    for (const double p : {1e-300, 0.01, 0.5, 1.0, 2.0, 2.5, 3.0, 4.0, 64.0, 1e4, 1e300}) {
      for (int step = 0; step <= 16 && !HasFailure(); ++step) {
        const Real scale = std::ldexp(1.0L, least + (most - least) * step / 16);
        ExpectMatchesReference(Row({.op = kLp, .p = p}, dtype, {3 * scale, 0, -4 * scale}));
        ExpectMatchesReference(Row({.op = kLp, .p = p}, dtype, {0, -7 * scale}));
      }
    }
  }
}

TEST(NumericsTest, OneRareWindowAmongManyIsStillRight) {
  Random random(2);
  for (const Layout layout : kLayouts) {
    const Planes planes(layout, 1, 3, {200, 200});
    for (const Operation op : {kAverage, kLp}) {
      const Case c = RandomInputs({op, layout, Window{.kernel = {2, 2}, .strides = {2, 2}}},
                                  {kFloat32, planes.Shape()}, Flavor::kUniform, random);
      for (const int64_t q : {0, 1, 200, 201}) {
        c.x.values<float>()[planes.Offset(0, 1, 30'100 + q)] = 1.5e38F;
        c.x.values<float>()[planes.Offset(0, 2, 198 + q)] = 3e-30F;
      }
      ExpectMatchesReference(c);
    }
  }
}

TEST(NumericsTest, LpTakesMagnitudes) {
  ExpectValues(Row({.op = kLp, .p = 1}, kFloat32, {-3, 4}), {7});
  ExpectValues(Row({.op = kLp, .p = 3}, kFloat16, {-3, -4, -5}), {6});
  ExpectValues(Row({.op = kLp, .p = 0.5}, kBFloat16, {-4, 9}), {25});
  for (const double p : {1.0, 1.5, 3.0}) {
    ExpectRightOn(Flavor::kNegative, {.op = kLp, .p = p}, {kBFloat16, kFloat32});
  }
}

TEST(NumericsTest, NanAndInfinitiesFollowIeee754) {
  for (const DataType dtype : kFloatTypes) {
    const Real top = Highest(dtype);
    ExpectValues(Row({kAverage}, dtype, {1, NAN, 2}), {NAN});
    ExpectValues(Row({kAverage}, dtype, {INFINITY, 1, -INFINITY}), {NAN});
    ExpectValues(Row({kAverage}, dtype, {top, top, -INFINITY}), {-INFINITY});
    ExpectValues(Row({.op = kAverage, .divisor_override = 1}, dtype, {top, top}), {INFINITY});
    for (const double p : {1.0, 2.0, 2.5}) {
      ExpectValues(Row({.op = kLp, .p = p}, dtype, {1, -INFINITY}), {INFINITY});
      ExpectValues(Row({.op = kLp, .p = p}, dtype, {INFINITY, NAN}), {NAN});
      ExpectValues(Row({.op = kLp, .p = p}, dtype, {0, -0.0L}), {0});
    }
  }
}

TEST(NumericsTest, IntegerSumsDoNotWrap) {
  ForEachScene({kAverage}, kIntegerTypes, [](const PoolSpec& spec, const TensorDesc& x) {
    for (const Real value : {Lowest(x.dtype), Highest(x.dtype)}) {
      ExpectValues({spec, MakeTensor(x.dtype, x.shape, {value})}, {value});
    }
  });
  ExpectRightOn(Flavor::kExtremes, {.op = kAverage, .count_include_pad = true}, kIntegerTypes);
  // Past 2^24, 2^31 and 2^32 in one sum.
  for (const DataType dtype : {kUint8, kInt16, kUint16}) {
    const Real top = Highest(dtype);
    for (const Layout layout : kLayouts) {
      const Dims shape = Planes(layout, 1, 2, {300, 300}).Shape();
      ExpectValues({{kAverage, layout, GlobalWindow{}}, MakeTensor(dtype, shape, {top})}, {top});
    }
  }
}

// Windows of `n` elements whose means lie at or just beside the ties above `base` and `base + 1`.
void ExpectTiesGoToEven(DataType dtype, int64_t n, Real base) {
  Reals x;
  Reals y;
  for (const Real low : {base, base + 1}) {
    for (const int64_t raised : {(n - 1) / 2, n / 2, n / 2 + 1}) {
      x.insert(x.end(), raised, low + 1);
      x.insert(x.end(), n - raised, low);
      const bool up = 2 * raised > n || (2 * raised == n && std::fmod(low, 2) != 0);
      y.push_back(low + (up ? 1 : 0));
    }
  }
  const Window window{.kernel = {n}, .strides = {n}};
  ExpectValues({{kAverage, Layout::kChannelsFirst, window}, MakeTensor(dtype, {1, 1, 6 * n}, x)},
               y);
}

TEST(NumericsTest, IntegerAveragesRoundTiesToEven) {
  for (const DataType dtype : kIntegerTypes) {
    for (const int64_t n : {2, 3, 4, 6, 9, 14, 49, 60, 98, 127, 128, 129, 255, 361, 1001, 40'001}) {
      for (const Real base : {Lowest(dtype), Real{2}, Highest(dtype) - 2}) {
        ExpectTiesGoToEven(dtype, n, base);
      }
    }
  }
  // Around the sizes at which a double stops being exact.
  for (int bits = 42; bits <= 55; ++bits) {
    for (const int64_t n : {2, 3, 9, 49}) ExpectTiesGoToEven(kInt64, n, std::ldexp(-1.5L, bits));
  }
}

TEST(NumericsTest, LongSixteenBitGradientSumsDoNotStall) {
  for (const DataType dtype : {kFloat16, kBFloat16}) {
    for (const Layout layout : kLayouts) {
      for (const Dims& kernel : {Dims{3072}, {48, 64}, {12, 16, 16}}) {
        // All 3072 windows hold the one element.
        Dims pads = kernel;
        for (int64_t& pad : pads) --pad;
        const Window window{.kernel = kernel, .pads_before = pads, .pads_after = pads};
        const Planes x(layout, 1, 3, Dims(kernel.size(), 1));
        ExpectValues({.spec = {kMaxGrad, layout, window},
                      .x = MakeTensor(dtype, x.Shape(), {5}),
                      .grad = MakeTensor(dtype, Planes(layout, 1, 3, kernel).Shape(), {1})},
                     {3072});
      }
    }
  }
}

}  // namespace
}  // namespace poold::test
