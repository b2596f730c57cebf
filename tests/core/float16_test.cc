// Every 16-bit float, and every boundary between two of them.
#include "poold/float16.h"

#include <cmath>
#include <limits>

#include "gtest/gtest.h"
#include "tests/support/elements.h"

namespace poold::test {
namespace {

template <typename T>
class Float16Test : public testing::Test {
 protected:
  static double Definition(uint16_t bits) {
    return static_cast<double>(Load(DataTypeOf<T>(), reinterpret_cast<std::byte*>(&bits), 0));
  }

  template <typename Wide>
  static void ExpectRoundsToNearestEven() {
    const int infinity = T(Wide{INFINITY}).bits;
    ASSERT_EQ(Definition(infinity), INFINITY);
    for (int bits = 0; bits < infinity; ++bits) {
      const double value = Definition(bits);
      const double gap =
          bits + 1 < infinity ? Definition(bits + 1) - value : value - Definition(bits - 1);
      const auto tie = static_cast<Wide>(value + gap / 2);
      const std::pair<Wide, int> points[] = {{static_cast<Wide>(value), bits},
                                             {std::nextafter(tie, Wide{0}), bits},
                                             {tie, bits + bits % 2},
                                             {std::nextafter(tie, Wide{INFINITY}), bits + 1}};
      for (const auto& [point, want] : points) {
        ASSERT_EQ(T(point).bits, want) << point;
        ASSERT_EQ(T(-point).bits, want + 0x8000) << point;
        uint16_t reference = 0;
        Store(DataTypeOf<T>(), reinterpret_cast<std::byte*>(&reference), 0, point);
        ASSERT_EQ(reference, want) << point;
      }
    }
    EXPECT_EQ(T(std::numeric_limits<Wide>::max()).bits, infinity);
    EXPECT_EQ(T(-std::numeric_limits<Wide>::denorm_min()).bits, 0x8000);
  }
};

using Types = testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(Float16Test, Types);

TEST(Float16FormatTest, KnownBits) {
  EXPECT_EQ(Float16(-2.5F).bits, 0xC100);
  EXPECT_EQ(Float16(65504.0F).bits, 0x7BFF);
  EXPECT_EQ(Float16(0x1p-24F).bits, 1);
  EXPECT_EQ(BFloat16(-2.5F).bits, 0xC020);
  EXPECT_EQ(BFloat16(0x1p-133F).bits, 1);
}

TYPED_TEST(Float16Test, EveryValueWidensExactly) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    const auto value = std::bit_cast<TypeParam>(static_cast<uint16_t>(bits));
    const double want = TestFixture::Definition(bits);
    for (const double got : {double{static_cast<float>(value)}, static_cast<double>(value)}) {
      ASSERT_TRUE(std::isnan(want) ? std::isnan(got) : got == want) << bits;
      ASSERT_EQ(std::signbit(got), bits >= 0x8000) << bits;
    }
  }
}

TYPED_TEST(Float16Test, FloatsRoundToNearestEven) {
  TestFixture::template ExpectRoundsToNearestEven<float>();
}

// By way of a plain float, a double just beside a tie would land on it.
TYPED_TEST(Float16Test, DoublesRoundOnce) {
  TestFixture::template ExpectRoundsToNearestEven<double>();
}

TYPED_TEST(Float16Test, NanStaysNanWhateverItsPayload) {
  for (const uint32_t bits : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFF800001U, 0xFFFFFFFFU}) {
    const auto nan = std::bit_cast<float>(bits);
    EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(nan)))) << bits;
    EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(double{nan})))) << bits;
  }
}

}  // namespace
}  // namespace poold::test
