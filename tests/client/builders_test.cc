// Each source system's attribute names and defaults, through a real server, against results worked
// out by hand.
#include "poold/builders.h"

#include <numeric>

#include "gtest/gtest.h"
#include "poold/client.h"
#include "tests/support/compare.h"
#include "tests/support/elements.h"
#include "tests/support/server_process.h"

namespace poold::test {
namespace {

using SpecOr = absl::StatusOr<PoolSpec>;

Tensor Floats(const Dims& shape, const Reals& values) {
  return MakeTensor(DataType::kFloat32, shape, values);
}

// 1, 2, 3, ... through memory.
Tensor Counting(const Dims& shape) {
  Tensor x({DataType::kFloat32, shape});
  std::iota(x.values<float>().begin(), x.values<float>().end(), 1.0F);
  return x;
}

Result Want(const Dims& shape, const Reals& y, const Reals& indices = {}) {
  Result result{Floats(shape, y)};
  if (!indices.empty()) result.indices = MakeTensor(DataType::kInt64, shape, indices);
  return result;
}

class BuildersTest : public testing::Test {
 protected:
  // `second` is the indices of an unpooling, or the gradient.
  void Expect(const SpecOr& spec, const Tensor& x, const Result& want,
              const std::optional<Tensor>& second = {}) {
    ASSERT_TRUE(spec.ok()) << spec.status();
    ConformanceCase c{{*spec, x}, want, 1e-6};
    (spec->op == Operation::kMaxUnpool ? c.indices : c.grad) = second;
    EXPECT_EQ(Mismatch(c, client_.Pool(c.request())), "") << Describe(c);
  }

  ServerProcess server_{{"--metrics-listen=off"}};
  Client client_ = Client::Connect(server_.address()).value();
};

TEST_F(BuildersTest, Onnx) {
  using namespace from_onnx;
  const Tensor x = Counting({1, 1, 3, 3});
  const Tensor row = Counting({1, 1, 5});
  Expect(MaxPool({.kernel_shape = {2, 2}}), x, Want({1, 1, 2, 2}, {5, 6, 8, 9}));
  // One row of padding above and one column on the right.
  Expect(
      MaxPool({.kernel_shape = {2, 2}, .strides = {2, 2}, .pads = {1, 0, 0, 1}, .indices = true}),
      x, Want({1, 1, 2, 2}, {2, 3, 8, 9}, {1, 2, 7, 8}));
  Expect(MaxPool({.kernel_shape = {2}, .strides = {2}, .auto_pad = "SAME_LOWER"}), row,
         Want({1, 1, 3}, {1, 3, 5}));
  Expect(MaxPool({.kernel_shape = {2}, .dilations = {2}, .auto_pad = "SAME_UPPER"}), row,
         Want({1, 1, 5}, {2, 3, 4, 5, 4}));
  Expect(AveragePool({.kernel_shape = {3}, .strides = {2}, .pads = {1, 1}}), row,
         Want({1, 1, 3}, {1.5, 3, 4.5}));
  Expect(
      AveragePool({.kernel_shape = {3}, .strides = {2}, .pads = {1, 1}, .count_include_pad = true}),
      row, Want({1, 1, 3}, {1, 3, 3}));
  Expect(LpPool({.kernel_shape = {2}}), Floats({1, 1, 3}, {3, -4, 0}), Want({1, 1, 2}, {5, 4}));
  Expect(LpPool({.kernel_shape = {2}, .strides = {2}, .ceil_mode = true, .p = 1}), row,
         Want({1, 1, 3}, {3, 7, 5}));
  Expect(GlobalMaxPool(), x, Want({1, 1, 1, 1}, {9}));
  Expect(GlobalAveragePool(), x, Want({1, 1, 1, 1}, {5}));
  Expect(GlobalLpPool(), Floats({1, 1, 3}, {2, 3, 6}), Want({1, 1, 1}, {7}));
  Expect(GlobalLpPool(1), x, Want({1, 1, 1, 1}, {45}));
  const Tensor pooled = Counting({1, 2, 1});
  const Tensor indices = MakeTensor(DataType::kInt64, {1, 2, 1}, {1, 3});
  Expect(MaxUnpool({.kernel_shape = {2}}), pooled, Want({1, 2, 2}, {0, 1, 0, 2}), indices);
  Expect(MaxUnpool({.kernel_shape = {2}, .output_shape = {1, 2, 3}}), pooled,
         Want({1, 2, 3}, {0, 1, 0, 2, 0, 0}), indices);
}

TEST_F(BuildersTest, Mlprodict) {
  const Tensor x = Counting({1, 2, 2, 3});
  Expect(from_mlprodict::MaxPool({.kernel_shape = {2, 2}}), x,
         Want({1, 2, 1, 2}, {5, 6, 11, 12}, {4, 5, 10, 11}));
  Expect(from_mlprodict::MaxPool({.kernel_shape = {2, 2}, .storage_order = 1}), x,
         Want({1, 2, 1, 2}, {5, 6, 11, 12}, {3, 5, 9, 11}));
  Expect(from_mlprodict::MaxPool(
             {.kernel_shape = {2}, .strides = {2}, .auto_pad = "VALID", .ceil_mode = true}),
         Counting({1, 1, 5}), Want({1, 1, 3}, {2, 4, 5}, {1, 3, 4}));
}

TEST_F(BuildersTest, Agate) {
  using from_agate::MaxPool;
  const Tensor row = Counting({1, 1, 5});
  Expect(MaxPool({.kernelShape = {2}, .strides = {2}}), row, Want({1, 1, 2}, {2, 4}));
  Expect(MaxPool({.kernelShape = {2},
                  .strides = {2},
                  .ceilMode = true,
                  .storageOrder = from_agate::StorageOrder::kColMajor}),
         row, Want({1, 1, 3}, {2, 4, 5}));
  Expect(MaxPool({.kernelShape = {2}, .strides = {2}, .dilations = {2}, .pads = {1, 0}}), row,
         Want({1, 1, 2}, {2, 4}));
  Expect(MaxPool({.kernelShape = {2}, .strides = {2}, .autoPad = from_agate::AutoPad::kSameLower}),
         row, Want({1, 1, 3}, {1, 3, 5}));
}

TEST_F(BuildersTest, TensorFlow) {
  using namespace from_tensorflow;
  const Tensor volume = Counting({1, 2, 2, 3, 2});
  Expect(MaxPool3D({.ksize = {1, 2, 2, 2, 1}, .strides = {1, 2, 2, 2, 1}, .padding = "SAME"}),
         volume, Want({1, 1, 1, 2, 2}, {21, 22, 23, 24}));
  Expect(MaxPool3D({.ksize = {1, 1, 2, 3, 1},
                    .strides = {1, 1, 1, 1, 1},
                    .padding = "VALID",
                    .data_format = "NCDHW"}),
         volume, Want({1, 2, 1, 1, 2}, {11, 12, 23, 24}));
  Expect(AvgPool3D({.ksize = {2}, .strides = {2}, .padding = "VALID"}), volume,
         Want({1, 1, 1, 1, 2}, {11, 12}));
  const Tensor x = Counting({1, 3, 3, 1});
  Expect(MaxPool({.ksize = {2, 3}, .strides = {1}, .padding = "VALID"}), x,
         Want({1, 2, 1, 1}, {6, 9}));
  Expect(MaxPool({.ksize = {2},
                  .strides = {2},
                  .padding = "EXPLICIT",
                  .explicit_paddings = {0, 0, 1, 0, 0, 1, 0, 0}}),
         x, Want({1, 2, 2, 1}, {2, 3, 8, 9}));
  Expect(AvgPool({.ksize = {1, 2, 2, 1}, .strides = {1, 2, 2, 1}, .padding = "SAME"}), x,
         Want({1, 2, 2, 1}, {3, 4.5, 7.5, 9}));
  ArgmaxAttributes argmax{.ksize = {1, 1, 2, 1}, .strides = {1, 1, 1, 1}, .padding = "VALID"};
  const Tensor pair = Counting({2, 1, 2, 2});
  Expect(MaxPoolWithArgmax(argmax), pair, Want({2, 1, 1, 2}, {3, 4, 7, 8}, {2, 3, 2, 3}));
  argmax.include_batch_in_index = true;
  Expect(MaxPoolWithArgmax(argmax), pair, Want({2, 1, 1, 2}, {3, 4, 7, 8}, {2, 3, 6, 7}));
}

TEST_F(BuildersTest, Mir) {
  using from_mir::MaxPool2D;
  const Tensor x = Counting({1, 2, 2, 2});
  Expect(MaxPool2D({}), x, {x});
  Expect(MaxPool2D({.window = {2, 2}}), x, Want({1, 1, 1, 2}, {7, 8}));
  Expect(MaxPool2D({.window = {2, 2}, .data_format = from_mir::DataFormat::kNCHW}), x,
         Want({1, 2, 1, 1}, {4, 8}));
  Expect(
      MaxPool2D(
          {.window = {2, 2}, .strides = {2, 2}, .padding_before = {1, 0}, .padding_after = {0, 1}}),
      Counting({1, 3, 3, 1}), Want({1, 2, 2, 1}, {2, 3, 8, 9}));
}

TEST_F(BuildersTest, PyTorch) {
  using namespace from_torch;
  const Tensor x = Counting({1, 1, 4, 4});
  const Tensor row = Counting({1, 1, 5});
  Expect(MaxPool(2, {.kernel_size = {2}}), x, Want({1, 1, 2, 2}, {6, 8, 14, 16}));
  Expect(MaxPool(2, {.kernel_size = {4, 2}, .stride = {1}, .dilation = {1, 2}}), x,
         Want({1, 1, 1, 2}, {15, 16}));
  Expect(MaxPool(1, {.kernel_size = {2}, .ceil_mode = true, .return_indices = true}),
         Counting({1, 2, 3}), Want({1, 2, 2}, {2, 3, 5, 6}, {1, 2, 1, 2}));
  Expect(AvgPool(1, {.kernel_size = {2}, .padding = {1}}), row, Want({1, 1, 3}, {0.5, 2.5, 4.5}));
  Expect(AvgPool(1, {.kernel_size = {2}, .padding = {1}, .count_include_pad = false}), row,
         Want({1, 1, 3}, {1, 2.5, 4.5}));
  Expect(AvgPool(3, {.kernel_size = {2}, .divisor_override = 3}), Counting({1, 1, 2, 2, 2}),
         Want({1, 1, 1, 1, 1}, {12}));
  Expect(LpPool(1, {.norm_type = 3, .kernel_size = {3}}), Floats({1, 1, 6}, {3, 4, 5, 1, 6, 8}),
         Want({1, 1, 2}, {6, 9}));
  Expect(AdaptiveAvgPool(2, {.output_size = {1}}), x, Want({1, 1, 1, 1}, {8.5}));
  Expect(AdaptiveMaxPool(1, {.output_size = {3}, .return_indices = true}), row,
         Want({1, 1, 3}, {2, 4, 5}, {1, 3, 4}));
  const Tensor pooled = Counting({1, 1, 2});
  const Tensor indices = MakeTensor(DataType::kInt64, {1, 1, 2}, {1, 2});
  Expect(MaxUnpool(1, {.kernel_size = {2}}), pooled, Want({1, 1, 4}, {0, 1, 2, 0}), indices);
  Expect(MaxUnpool(1, {.kernel_size = {2}, .output_size = {1, 1, 5}}), pooled,
         Want({1, 1, 5}, {0, 1, 2, 0, 0}), indices);
  Expect(MaxPoolBackward(1, {.kernel_size = {2}, .return_indices = true}), row,
         Want({1, 1, 5}, {0, 1, 0, 2, 0}), pooled);
}

TEST(BuilderErrorsTest, SpeakInTheSourceSystemsNames) {
  namespace tf = from_tensorflow;
  const std::pair<SpecOr, const char*> kCases[] = {
      {from_onnx::MaxPool({}), "kernel_shape is []; give 1 to 3 entries"},
      {from_onnx::MaxPool({.kernel_shape = {2, 0}}), "kernel_shape[1] is 0; it must be at least 1"},
      {from_onnx::MaxPool({.kernel_shape = {2, 2}, .pads = {1, 1}}),
       "pads is [1, 1]; give 4 entries"},
      {from_onnx::AveragePool({.kernel_shape = {2}, .auto_pad = "SAME"}),
       "auto_pad is \"SAME\"; use one of NOTSET, VALID, SAME_UPPER, SAME_LOWER"},
      {from_onnx::LpPool({.kernel_shape = {2}, .pads = {0, 1}, .auto_pad = "VALID"}),
       "pads is [0, 1], but auto_pad is set too; give only one of them"},
      {from_onnx::GlobalLpPool(0), "p is 0; it must be finite and above 0"},
      {from_onnx::MaxUnpool({.kernel_shape = {2}, .output_shape = {8}}),
       "output_shape is [8]; give 3 entries"},
      {from_mlprodict::MaxPool({.kernel_shape = {2}, .storage_order = 2}),
       "storage_order is 2; use 0 (row-major) or 1 (column-major)"},
      {from_agate::MaxPool({.kernelShape = {2}}), "strides is []; give 1 entry"},
      {from_agate::MaxPool({.kernelShape = {2, 2, 2, 2}}),
       "kernelShape is [2, 2, 2, 2]; give 1 to 3 entries"},
      {tf::MaxPool3D({.ksize = {2}, .strides = {2}}), "padding is \"\"; use one of VALID, SAME"},
      {tf::MaxPool3D({.ksize = {1, 2, 2, 1}}), "ksize is [1, 2, 2, 1]; give 5 entries"},
      {tf::MaxPool3D({.data_format = "NHWC"}), "data_format is \"NHWC\"; use one of NDHWC, NCDHW"},
      {tf::MaxPool({.ksize = {1, 1, 2, 2}}),
       "ksize[3] is 2, but data_format makes that batch or channels; it must be 1"},
      {tf::MaxPool({{2}, {2}, "EXPLICIT"}), "explicit_paddings is []; give 8 entries"},
      {tf::AvgPool({{2}, {2}, "SAME", {1}}),
       "explicit_paddings is [1], but padding is SAME; remove it"},
      {from_mir::MaxPool2D({.window = {2}}), "window is [2]; give 2 entries"},
      {from_mir::MaxPool2D({.padding_after = {0, -1}}),
       "padding_after[1] is -1; it must be at least 0"},
      {from_torch::MaxPool(4, {.kernel_size = {2}}), "dims is 4; use 1, 2 or 3"},
      {from_torch::MaxPool(3, {.kernel_size = {2, 2}}), "kernel_size is [2, 2]; give 3 entries"},
      {from_torch::MaxPool(2, {.kernel_size = {2}, .stride = {0}}),
       "stride[0] is 0; it must be at least 1"},
      {from_torch::AvgPool(1, {.kernel_size = {2}, .divisor_override = -1}),
       "divisor_override is -1; it must be at least 1"},
      {from_torch::LpPool(1, {.kernel_size = {2}}),
       "norm_type is 0; it must be finite and above 0"},
      {from_torch::AdaptiveAvgPool(2, {.output_size = {0}}),
       "output_size[0] is 0; it must be at least 1"},
      {from_torch::MaxUnpool(2, {.kernel_size = {2}, .output_size = {5, 5}}),
       "output_size is [5, 5]; put the batch and channel sizes before these"},
  };
  for (const auto& [spec, message] : kCases) {
    EXPECT_EQ(spec.status(), absl::InvalidArgumentError(message));
  }
}

}  // namespace
}  // namespace poold::test
