// Shape rules, and the messages that refuse a request.
#include "poold/shape.h"

#include <cmath>

#include "gmock/gmock.h"
#include "tests/support/random_case.h"
#include "tests/support/reference_shape.h"

namespace poold::test {
namespace {

using enum AutoPad;
using enum DataType;
using enum Operation;

constexpr Layout kFirst = Layout::kChannelsFirst;
constexpr IndexConvention kPerPlane = IndexConvention::kPerPlane;
constexpr int64_t kVast = int64_t{1} << 58;

PoolSpec Max(const Window& window) { return {kMax, kFirst, window}; }

// Returns whether the request was accepted.
bool ExpectAgreesWithReference(const PoolSpec& spec, const TensorDesc& x) {
  const auto want = ReferenceGeometry(spec, x);
  const auto got = InferShape(spec, x);
  EXPECT_EQ(got.status().code(), want ? absl::StatusCode::kOk : absl::StatusCode::kInvalidArgument)
      << Describe(spec, x) << ": " << got.status();
  if (!want || !got.ok()) return false;
  EXPECT_EQ(got->y, want->shape.y) << Describe(spec, x);
  EXPECT_EQ(got->pads_before, want->shape.pads_before) << Describe(spec, x);
  EXPECT_EQ(got->pads_after, want->shape.pads_after) << Describe(spec, x);
  return true;
}

TEST(ShapeTest, SizesAndPadsOfOneAxis) {
  const struct {
    const char* name;
    int64_t n;
    Window window;
    Dims size_before_after;
  } kCases[] = {
      {"leftover is dropped", 7, {{2}, {2}}, {3, 0, 0}},
      {"ceil mode keeps it", 7, {.kernel = {2}, .strides = {2}, .ceil_mode = true}, {4, 0, 0}},
      {"but no window past the input", 5, {{2}, {2}, {}, {1}, {1}, kExplicit, true}, {3, 1, 1}},
      {"ceil mode affects valid", 5, {{2}, {2}, {}, {}, {}, kValid, true}, {3, 0, 0}},
      {"odd pad goes after", 5, {{2}, {2}, {}, {}, {}, kSameUpper}, {3, 0, 1}},
      {"odd pad goes before", 5, {{2}, {2}, {}, {}, {}, kSameLower}, {3, 1, 0}},
      {"same pads the extent", 5, {{3}, {}, {3}, {}, {}, kSameUpper}, {5, 3, 3}},
      {"same never pads below 0", 8, {{1}, {4}, {}, {}, {}, kSameUpper}, {2, 0, 0}},
      {"a dilated pad may exceed the kernel", 4, {{2}, {}, {3}, {3}, {3}}, {7, 3, 3}},
      {"exact above 2^53", kVast + 1, {{2}}, {kVast, 0, 0}},
      {"vast kernel",
       3,
       {{kVast}, {}, {}, {kVast - 1}, {kVast - 1}},
       {kVast + 2, kVast - 1, kVast - 1}},
      {"vast dilation that always lands",
       kVast,
       {{2}, {2}, {kVast + 1}, {kVast + 1}},
       {kVast / 2, kVast + 1, 0}},
  };
  for (const auto& [name, n, window, want] : kCases) {
    const auto shape = InferShape(Max(window), {kInt8, {1, 1, n}});
    ASSERT_TRUE(shape.ok()) << name << ": " << shape.status();
    EXPECT_EQ((Dims{shape->y.shape[2], shape->pads_before[0], shape->pads_after[0]}), want) << name;
  }
}

TEST(ShapeTest, OutputKeepsTypeLayoutAndEmptyAxes) {
  const auto y = [](const PoolSpec& spec, const Dims& x) {
    const TensorDesc desc = InferShape(spec, {kFloat16, x}).value().y;
    EXPECT_EQ(desc.dtype, kFloat16);
    return desc.shape;
  };
  const Window window{.kernel = {2, 3}, .strides = {2, 3}};
  EXPECT_EQ(y(Max(window), {0, 6, 8, 9}), (Dims{0, 6, 4, 3}));
  EXPECT_EQ(y({kLp, Layout::kChannelsLast, window}, {2, 6, 9, 0}), (Dims{2, 3, 3, 0}));
  EXPECT_EQ(y({kAverage, kFirst, GlobalWindow{}}, {2, 3, 4, 5, 6}), (Dims{2, 3, 1, 1, 1}));
  EXPECT_EQ(y({kMax, kFirst, AdaptiveWindow{{kVast}}}, {1, 1, 3}), (Dims{1, 1, kVast}));
  EXPECT_EQ(y({kMaxGrad, kFirst, window}, {1, 2, 9, 9}), (Dims{1, 2, 9, 9}));
  EXPECT_EQ(y({kMaxUnpool, kFirst, window, kPerPlane}, {1, 2, 4, 3}), (Dims{1, 2, 8, 9}));
}

TEST(ShapeTest, RefusalsNameTheFieldTheValueAndTheFix) {
  const GlobalWindow global;
  const auto unpool = [](decltype(PoolSpec::window) window, Dims output_shape = {}) {
    return PoolSpec{kMaxUnpool, kFirst, std::move(window),      kPerPlane, false,
                    {},         {},     std::move(output_shape)};
  };
  const struct {
    const char* field_and_value;
    const char* fix;
    PoolSpec spec;
    Dims shape = {1, 2, 4};
    DataType dtype = kFloat32;
  } kCases[] = {
      {"spec.op is unspecified", "max, average", {{}, kFirst, global}},
      {"spec.op is the unknown value 9", "max, average", {Operation{9}, kFirst, global}},
      {"spec.layout is unspecified", "channels_last", {kMax, {}, global}},
      {"spec has no window", "give one of", {kMax, kFirst}},
      {"x.dtype is unspecified", "float32", Max({{2}}), {1, 2, 4}, DataType{}},
      {"x.shape is [4, 4]", "1 to 3 spatial", Max({{2}}), {4, 4}},
      {"x.shape is [1, 1, 1, 1, 1, 1]", "1 to 3 spatial", Max({{2}}), Dims(6, 1)},
      {"x.shape[2] is 0", "at least 1", Max({{2}}), {1, 2, 0}},
      {"x.shape[0] is -1", "negative", Max({{2}}), {-1, 2, 4}},
      {"x.shape is [0, 288230376151711744, 4]", "smaller", Max({{2}}), {0, kVast, 4}},
      {"y.shape is", "smaller", {kMax, kFirst, AdaptiveWindow{{INT64_MAX}}}},
      {"kernel is []", "one entry for each", Max({})},
      {"strides is [1, 1]", "one entry for each", Max({{2}, {1, 1}})},
      {"kernel[1] is 0", "at least 1", Max({{2, 0}}), {1, 2, 4, 4}},
      {"strides[0] is -2", "at least 1", Max({{2}, {-2}})},
      {"dilations[0] is 0", "at least 1", Max({{2}, {}, {0}})},
      {"pads_after[0] is -1", "at least 0", Max({{2}, {}, {}, {0}, {-1}})},
      {"auto_pad is the unknown value 7", "same_upper", Max({{2}, {}, {}, {}, {}, AutoPad{7}})},
      {"pads_before[0] is 1", "drop the pads", Max({{2}, {}, {}, {1}, {}, kValid})},
      {"pads_after[0] is 1", "drop the pads", Max({{2}, {}, {}, {}, {1}, kSameUpper})},
      {"kernel[0] is 5", "add padding", Max({{5}})},
      {"kernel[0] is 5", "add padding", Max({{5}, {3}}), {0, 2, 4}},
      {"kernel[0] is 6", "add padding", Max({{6}, {2}, {}, {}, {}, kExplicit, true})},
      {"pads_before[0] is 2", "smaller pad", Max({{2}, {}, {}, {2}})},
      {"pads_after[0] is 2", "smaller pad", Max({{2}, {}, {}, {}, {2}})},
      {"dilations[0] is 3", "smaller dilation", Max({{2}, {}, {3}, {1}, {1}}), {1, 1, 2}},
      // Just one of these 2^58 windows is empty.
      {"dilations[0] is 288230376151711745",
       "smaller dilation",
       Max({{2}, {}, {kVast + 1}, {kVast + 1}, {1}}),
       {1, 1, kVast}},
      {"dilations[0] is 288230376151711744", "shrink", Max({{kVast}, {}, {kVast}})},
      {"pads_after[0] is 9223372036854775807", "shrink", Max({{2}, {}, {}, {}, {INT64_MAX}})},
      {"adaptive.output_size[0] is 0", "at least 1", {kMax, kFirst, AdaptiveWindow{{0}}}},
      {"adaptive.output_size is [2, 2]", "one entry", {kMax, kFirst, AdaptiveWindow{{2, 2}}}},
      {"x.dtype is int8", "float32", {kLp, kFirst, global}, {1, 2, 4}, kInt8},
      {"x.dtype is int64", "float32", {kMaxGrad, kFirst, global}, {1, 2, 4}, kInt64},
      {"indices is an option of max", "remove", {kAverage, kFirst, global, kPerPlane}},
      {"indices is an option of max", "remove", {kMaxGrad, kFirst, global, kPerPlane}},
      {"count_include_pad is an option of average", "remove", {kLp, kFirst, global, {}, true}},
      {"divisor_override is an option of average", "remove", {kMax, kFirst, global, {}, false, 2}},
      {"p is an option of lp", "remove", {kAverage, kFirst, global, {}, false, {}, 2}},
      {"output_shape is an option", "remove", {kMax, kFirst, global, {}, false, {}, {}, {1, 2, 1}}},
      {"divisor_override is 0", "at least 1", {kAverage, kFirst, global, {}, false, 0}},
      {"divisor_override is -3", "at least 1", {kAverage, kFirst, global, {}, false, -3}},
      {"divisor_override is 2",
       "floats",
       {kAverage, kFirst, global, {}, false, 2},
       {1, 1, 1},
       kInt8},
      {"p is -1", "above 0", {kLp, kFirst, global, {}, false, {}, -1}},
      {"p is inf", "finite", {kLp, kFirst, global, {}, false, {}, INFINITY}},
      {"p is nan", "finite", {kLp, kFirst, global, {}, false, {}, NAN}},
      {"spec.indices is unspecified", "per_plane", {kMaxUnpool, kFirst, Window{{2}}}},
      {"max_unpool cannot tell", "output_shape", unpool(global)},
      {"auto_pad is same_lower", "output_shape", unpool(Window{{2}, {}, {}, {}, {}, kSameLower})},
      {"pads_before[0] is 5", "output_shape", unpool(Window{{2}, {}, {}, {5}})},
      {"strides[0] is 9223372036854775807", "shrink", unpool(Window{{2}, {INT64_MAX}})},
      {"output_shape is [8]", "same rank", unpool({}, {8})},
      {"output_shape is [1, 3, 8]", "channels", unpool({}, {1, 3, 8})},
      {"output_shape[2] is 0", "at least 1", unpool({}, {1, 2, 0})},
  };
  for (const auto& [field_and_value, fix, spec, shape, dtype] : kCases) {
    const absl::Status status = InferShape(spec, {dtype, shape}).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << field_and_value;
    EXPECT_THAT(std::string(status.message()), testing::HasSubstr(field_and_value));
    EXPECT_THAT(std::string(status.message()), testing::HasSubstr(fix));
  }
}

TEST(ShapeTest, EverySmallAxisAgreesWithTheReference) {
  constexpr int64_t kPads = 9;
  constexpr int64_t kCount = (kPads * kPads + 3) * 5 * 4 * 4 * 6 * 2;
  int accepted = 0;
  for (int64_t code = 0; code < kCount && !HasFailure(); ++code) {
    int64_t rest = code;
    const auto digit = [&](int64_t base) { return std::exchange(rest, rest / base) % base; };
    const TensorDesc x{kFloat32, {1, 1, 1 + digit(5)}};
    Window window{.kernel = {1 + digit(4)},
                  .strides = {1 + digit(4)},
                  .dilations = {1 + digit(6)},
                  .ceil_mode = digit(2) == 1};
    if (rest < kPads * kPads) {
      window.pads_before = {digit(kPads)};
      window.pads_after = {digit(kPads)};
    } else {
      window.auto_pad = static_cast<AutoPad>(rest - kPads * kPads + 2);
    }
    accepted += ExpectAgreesWithReference(Max(window), x) ? 1 : 0;
    ExpectAgreesWithReference({kMaxUnpool, kFirst, window, kPerPlane}, x);
  }
  EXPECT_GT(accepted, kCount / 10);
  EXPECT_LT(accepted, kCount / 2);
}

// The core finds empty windows by number theory, and the reference by looking at each.
TEST(ShapeTest, WideDilationsAgreeWithTheReference) {
  Random random(1);
  int accepted = 0;
  for (int i = 0; i < Rounds(10'000) && !HasFailure(); ++i) {
    const int64_t unit = random.Pick<int64_t>({1, 1, 1000, int64_t{1} << 48});
    const auto about = [&](int64_t units) { return units * unit + random.Between(0, unit - 1); };
    const int64_t n = random.Between(1, 60);
    const int64_t k = random.Between(2, 9);
    const int64_t d = about(n + random.Pick({0, 1, 2, 20}));
    const Window window{{k},
                        {about(random.Between(1, 70))},
                        {d},
                        {random.Between(0, (k - 1) * d)},
                        {random.Between(0, (k - 1) * d)},
                        kExplicit,
                        random.OneIn(2)};
    accepted += ExpectAgreesWithReference(Max(window), {kInt8, {1, 1, about(n)}}) ? 1 : 0;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(ShapeTest, RandomRequestsWithOneChangeAgreeWithTheReference) {
  Random random(2);
  for (int seed = 0; seed < Rounds(3000) && !HasFailure(); ++seed) {
    const Case c = RandomCase(seed);
    PoolSpec spec = c.spec;
    TensorDesc x = c.x.desc();
    EXPECT_TRUE(ExpectAgreesWithReference(spec, x));
    const int64_t change = random.Between(0, 4);
    if (change == 0) spec.op = random.UpTo(kMaxGrad);
    if (change == 1) spec.layout = random.UpTo(Layout::kChannelsLast);
    if (change == 2) x.dtype = random.UpTo(kInt64);
    if (change == 3) x.shape[random.Bits() % x.shape.size()] = random.Between(-1, 3);
    if (change == 4) x.shape.resize(random.Between(0, 6), 2);
    ExpectAgreesWithReference(spec, x);
  }
}

}  // namespace
}  // namespace poold::test
