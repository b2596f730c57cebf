// The contract of Plan and Pool: conformance, refusals, reuse, and work bounded by the data.
#include "poold/plan.h"

#include <thread>

#include "gmock/gmock.h"
#include "tests/core/harness.h"
#include "tests/support/compare.h"
#include "tests/support/planes.h"
#include "tests/support/random_case.h"

namespace poold::test {
namespace {

using enum DataType;
using enum Operation;
using testing::HasSubstr;

constexpr Layout kFirst = Layout::kChannelsFirst;
constexpr int64_t kHuge = int64_t{1} << 40;

std::string Refusal(const absl::Status& status) {
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << status;
  return std::string(status.message());
}

TEST(PlanTest, PassesEveryConformanceCase) {
  for (const ConformanceCase& c : ConformanceCases()) {
    if (c.result) ExpectOnEveryTarget(c, [&](const auto& got) { return Mismatch(c, got); });
    EXPECT_EQ(Mismatch(c, Pool(c.request())), "") << Describe(c);
  }
}

TEST(PlanTest, PoolRefusesMalformedTensors) {
  const Tensor x = MakeTensor(kFloat32, {1, 1, 4}, {1});
  const TensorDesc grad{kFloat32, {1, 1, 2}};
  const std::vector<int64_t> four(4);
  const auto cut = [&](const TensorDesc& desc, size_t bytes) {
    return TensorView{desc, std::as_bytes(std::span(four)).first(bytes)};
  };
  const Window window{.kernel = {2}, .strides = {2}};
  const PoolSpec max{kMax, kFirst, window};
  const PoolSpec max_grad{kMaxGrad, kFirst, window};
  const PoolSpec unpool{kMaxUnpool, kFirst, window, IndexConvention::kPerPlane};
  const struct {
    Request request;
    const char* message;
  } kCases[] = {
      {{max, cut(x.desc(), 15)}, "x.data has 15 bytes"},
      {{max, cut(x.desc(), 20)}, "x.data has 20 bytes"},
      {{max, cut({kFloat32, {1, 1, kHuge}}, 0)}, "x.data has 0 bytes"},
      {{max, x.view(), View(four, {1, 1, 4})}, "indices is an input of max_unpool"},
      {{max, x.view(), {}, cut(grad, 8)}, "grad is an input of max_grad"},
      {{unpool, x.view()}, "indices is missing"},
      {{unpool, x.view(), x.view()}, "indices.dtype is float32; it must be int64"},
      {{unpool, x.view(), View(four, {1, 2, 2})}, "indices.shape is [1, 2, 2]"},
      {{unpool, x.view(), cut({kInt64, {1, 1, 4}}, 24)}, "indices.data has 24 bytes"},
      {{max_grad, x.view()}, "grad is missing"},
      {{max_grad, x.view(), {}, cut({kFloat64, {1, 1, 2}}, 16)}, "grad.dtype is float64"},
      {{max_grad, x.view(), {}, x.view()}, "grad.shape is [1, 1, 4]; it must be [1, 1, 2]"},
      {{max_grad, x.view(), {}, cut(grad, 4)}, "grad.data has 4 bytes"},
  };
  for (const auto& [request, message] : kCases) {
    EXPECT_THAT(Refusal(Pool(request).status()), HasSubstr(message));
  }
}

TEST(PlanTest, AShapeTooLargeToPlanIsALimitAndNoMistake) {
  const PoolSpec spec{kMax, kFirst, AdaptiveWindow{{int64_t{1} << 57}}};
  const TensorDesc x{kFloat32, {1, 1, 1}};
  EXPECT_TRUE(InferShape(spec, x).ok());
  EXPECT_EQ(Plan::Create(spec, x).status().code(), absl::StatusCode::kResourceExhausted);
}

TEST(PlanTest, RunRefusesBuffersOfTheWrongSize) {
  const Tensor x = MakeTensor(kFloat32, {1, 1, 4}, {1});
  const Plan plan =
      Plan::Create({kMax, kFirst, GlobalWindow{}, IndexConvention::kPerPlane}, x.desc()).value();
  std::byte y[8];
  std::byte indices[16];
  const auto run = [&](size_t x_bytes, size_t y_bytes, size_t index_bytes) {
    return plan.Run(
        {.x = x.data().first(x_bytes), .y = {y, y_bytes}, .y_indices = {indices, index_bytes}});
  };
  EXPECT_TRUE(run(16, 4, 8).ok());
  for (const absl::Status& status :
       {run(12, 4, 8), run(16, 3, 8), run(16, 8, 8), run(16, 4, 0), run(16, 4, 16)}) {
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  }
}

TEST(PlanTest, UnpoolRefusesOneBadIndexAnywhere) {
  Random random(1);
  for (int convention = 1; convention <= 5; ++convention) {
    for (const Layout layout : kLayouts) {
      for (const int64_t side : {2, 150}) {
        const PoolSpec spec{kMaxUnpool, layout, Window{.kernel = {2, 3}, .strides = {2, 3}},
                            static_cast<IndexConvention>(convention)};
        const Planes in(layout, 2, 3, {side, side});
        const Planes out(layout, 2, 3, {2 * side, 3 * side});
        const Case c = RandomInputs(spec, {kFloat32, in.Shape()}, Flavor::kUniform, random);
        Dims bad = {-1, INT64_MIN, INT64_MAX, 6 * out.size, (int64_t{1} << 32) + 1};
        if (spec.indices == IndexConvention::kPerPlane) {
          bad.push_back(out.size);
        } else {
          bad.push_back(out.Index(*spec.indices, 1, 0, out.size - 1));
          bad.push_back(out.Index(*spec.indices, 1, 2, 0));
        }
        if (spec.indices != IndexConvention::kPerPlane &&
            spec.indices != IndexConvention::kTensorflow) {
          bad.push_back(out.Index(*spec.indices, 0, 1, 0));
        }
        for (const int64_t index : bad) {
          const int64_t offset = in.Offset(1, 1, random.Between(0, in.size - 1));
          const int64_t good = std::exchange(c.indices->values<int64_t>()[offset], index);
          EXPECT_THAT(Refusal(Pool(c.request()).status()),
                      testing::AllOf(HasSubstr("indices"), HasSubstr(std::to_string(index))))
              << Describe(c);
          c.indices->values<int64_t>()[offset] = good;
        }
      }
    }
  }
}

TEST(PlanTest, ThreadsShareOnePlan) {
  const Case c = RandomCase(3, {.size = Size::kLarge, .op = kAverage});
  const Plan plan = Plan::Create(c.spec, c.x.desc()).value();
  const Result want = Pool(c.request()).value();
  const auto run = [&] {
    for (int i = 0; i < 4; ++i) {
      const Tensor y(plan.output());
      EXPECT_TRUE(plan.Run({.x = c.x.data(), .y = y.data()}).ok());
      EXPECT_EQ(BitMismatch(want, Result{y}), "");
    }
  };
  const std::jthread other(run);
  run();
}

// Work in proportion to any of these numbers would never end.
TEST(PlanTest, HugeWindowsOnATinyInputRunAtOnce) {
  constexpr int64_t kVast = int64_t{1} << 61;
  const Window windows[] = {
      {.kernel = {kHuge, kHuge}, .auto_pad = AutoPad::kSameUpper},
      {.kernel = {kVast, kVast}, .strides = {2, 1}, .auto_pad = AutoPad::kSameLower},
      {.kernel = {2, kHuge}, .pads_before = {0, kHuge - 1}},
      {.kernel = {kHuge, 2}, .pads_after = {kHuge - 1, 0}},
      {.kernel = {kHuge, kHuge}, .strides = {kHuge, kHuge}, .ceil_mode = true},
      {.kernel = {2, 2}, .strides = {INT64_MAX, INT64_MAX}},
      {.kernel = {1, 1}, .dilations = {INT64_MAX, INT64_MAX}},
      {.kernel = {3, 3}, .dilations = {kVast, kVast}, .auto_pad = AutoPad::kSameUpper},
      {.kernel = {kHuge, kHuge}, .dilations = {2, 3}, .auto_pad = AutoPad::kSameLower},
      {.kernel = {2, 2}, .dilations = {kHuge, kHuge}, .pads_before = {kHuge, kHuge}},
      {{kVast, kVast}, {kVast / 2, kVast / 2}, {}, {kVast - 1, kVast - 1}, {kVast - 4, kVast - 4}},
  };
  Random random(2);
  for (const Window& window : windows) {
    for (const Layout layout : kLayouts) {
      for (const PoolSpec& spec : {PoolSpec{kMax, layout, window},
                                   {kMax, layout, window, IndexConvention::kOnnxColumnMajor},
                                   {kAverage, layout, window},
                                   {kAverage, layout, window, {}, true},
                                   {kLp, layout, window},
                                   {kMaxGrad, layout, window}}) {
        const TensorDesc x{kFloat32, Planes(layout, 1, 2, {4, 5}).Shape()};
        for (const Flavor flavor : {Flavor::kUniform, Flavor::kExtremes}) {
          ExpectMatchesReference(RandomInputs(spec, x, flavor, random));
        }
      }
    }
  }
}

TEST(PlanTest, EmptyTensorsWithHugeSizesRunAtOnce) {
  const int64_t side = int64_t{1} << 24;
  const Window window{.kernel = {3, 3}, .auto_pad = AutoPad::kSameUpper};
  for (const Layout layout : kLayouts) {
    for (const auto& [batch, channels] : {std::pair{0, 1000}, {1000, 0}}) {
      const Dims huge = Planes(layout, batch, channels, {side, side}).Shape();
      const Dims small = Planes(layout, batch, channels, {2, 2}).Shape();
      const TensorView x{{kFloat32, huge}};
      const TensorView small_x{{kFloat32, small}};
      for (const Request& request :
           {Request{{kMax, layout, window, IndexConvention::kTensorflow}, x},
            {{kAverage, layout, window}, x},
            {{kLp, layout, AdaptiveWindow{{side, side}}}, small_x},
            {{kMaxGrad, layout, window}, x, {}, x},
            {{.op = kMaxUnpool,
            .layout = layout,
            .indices = IndexConvention::kTensorflow,
            .output_shape = huge},
             small_x,
             TensorView{{kInt64, small}}}}) {
        EXPECT_EQ(Pool(request).value().y.shape(), huge) << Describe(request.spec, request.x.desc);
      }
    }
  }
}

}  // namespace
}  // namespace poold::test
