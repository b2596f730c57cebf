// Specs in the words, and with the defaults, of other systems:
//
//   poold::from_torch::MaxPool(2, {.kernel_size = {3}, .stride = {2}, .padding = {1}})
//
// A builder returns INVALID_ARGUMENT in that system's attribute names. What depends on the tensor
// is checked by the call. docs/pooling.md lists where poold's answers differ on purpose.
#ifndef POOLD_BUILDERS_H_
#define POOLD_BUILDERS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "poold/spec.h"

// Channels first. Strides and dilations default to 1. `pads` holds every axis's pad before, then
// every axis's pad after. `auto_pad` is NOTSET, VALID, SAME_UPPER or SAME_LOWER.
namespace poold::from_onnx {

struct MaxPoolAttributes {
  Dims kernel_shape{};
  Dims strides{};
  Dims dilations{};
  Dims pads{};
  std::string auto_pad = "NOTSET";
  bool ceil_mode = false;
  int64_t storage_order = 0;
  bool indices = false;  // whether the node has its second output
};

struct AveragePoolAttributes {
  Dims kernel_shape{};
  Dims strides{};
  Dims dilations{};
  Dims pads{};
  std::string auto_pad = "NOTSET";
  bool ceil_mode = false;
  bool count_include_pad = false;
};

struct LpPoolAttributes {
  Dims kernel_shape{};
  Dims strides{};
  Dims dilations{};
  Dims pads{};
  std::string auto_pad = "NOTSET";
  bool ceil_mode = false;
  double p = 2;
};

struct MaxUnpoolAttributes {
  Dims kernel_shape{};
  Dims strides{};
  Dims pads{};
  Dims output_shape{};  // the node's optional third input
};

absl::StatusOr<PoolSpec> MaxPool(const MaxPoolAttributes& attributes);
absl::StatusOr<PoolSpec> AveragePool(const AveragePoolAttributes& attributes);
absl::StatusOr<PoolSpec> LpPool(const LpPoolAttributes& attributes);
absl::StatusOr<PoolSpec> GlobalMaxPool();
absl::StatusOr<PoolSpec> GlobalAveragePool();
absl::StatusOr<PoolSpec> GlobalLpPool(double p = 2);
absl::StatusOr<PoolSpec> MaxUnpool(const MaxUnpoolAttributes& attributes);

}  // namespace poold::from_onnx

namespace poold::from_mlprodict {

// MaxPoolFloat and MaxPoolDouble: ONNX's attributes, but indices are always returned.
absl::StatusOr<PoolSpec> MaxPool(from_onnx::MaxPoolAttributes attributes);

}  // namespace poold::from_mlprodict

// Stripe's agate. Channels first, with `pads` as in ONNX.
namespace poold::from_agate {

enum class AutoPad { kNotSet, kValid, kSameUpper, kSameLower };
enum class StorageOrder { kRowMajor, kColMajor };

struct MaxPoolAttributes {
  Dims kernelShape{};
  Dims strides{};  // required
  Dims dilations{};
  Dims pads{};
  AutoPad autoPad = AutoPad::kNotSet;
  bool ceilMode = false;
  StorageOrder storageOrder = StorageOrder::kRowMajor;  // no effect: agate returns no indices
};

absl::StatusOr<PoolSpec> MaxPool(const MaxPoolAttributes& attributes);

}  // namespace poold::from_agate

// `ksize` and `strides` have one entry per axis of the tensor, in `data_format`'s order; or, as in
// tf.nn, one per spatial axis, or one for all of those.
namespace poold::from_tensorflow {

struct PoolAttributes {
  Dims ksize{};
  Dims strides{};
  std::string padding{};      // required: VALID or SAME; for MaxPool also EXPLICIT
  Dims explicit_paddings{};   // before and after, for each axis of the tensor in turn
  std::string data_format{};  // NHWC (the default) or NCHW; in 3-D, NDHWC or NCDHW
};

struct ArgmaxAttributes {
  Dims ksize{};
  Dims strides{};
  std::string padding{};
  bool include_batch_in_index = false;
};

absl::StatusOr<PoolSpec> MaxPool(const PoolAttributes& attributes);
absl::StatusOr<PoolSpec> MaxPool3D(const PoolAttributes& attributes);
absl::StatusOr<PoolSpec> AvgPool(const PoolAttributes& attributes);
absl::StatusOr<PoolSpec> AvgPool3D(const PoolAttributes& attributes);
absl::StatusOr<PoolSpec> MaxPoolWithArgmax(const ArgmaxAttributes& attributes);  // NHWC

}  // namespace poold::from_tensorflow

// The model IR of Samsung's ONE.
namespace poold::from_mir {

enum class DataFormat { kNHWC, kNCHW };

struct MaxPool2DAttributes {
  Dims window{1, 1};
  Dims strides{1, 1};
  Dims padding_before{0, 0};
  Dims padding_after{0, 0};
  DataFormat data_format = DataFormat::kNHWC;
};

absl::StatusOr<PoolSpec> MaxPool2D(const MaxPool2DAttributes& attributes);

}  // namespace poold::from_mir

// torch.nn.functional, with `dims` as the 2 of max_pool2d. Channels first, with the batch axis. A
// list of one number serves every axis, and `stride` defaults to `kernel_size`.
namespace poold::from_torch {

struct MaxPoolArguments {
  Dims kernel_size{};
  Dims stride{};
  Dims padding{0};
  Dims dilation{1};
  bool ceil_mode = false;
  bool return_indices = false;
};

struct AvgPoolArguments {
  Dims kernel_size{};
  Dims stride{};
  Dims padding{0};
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override{};
};

struct LpPoolArguments {
  double norm_type = 0;  // required
  Dims kernel_size{};
  Dims stride{};
  bool ceil_mode = false;
};

struct AdaptiveMaxPoolArguments {
  Dims output_size{};
  bool return_indices = false;
};

struct AdaptiveAvgPoolArguments {
  Dims output_size{};
};

struct MaxUnpoolArguments {
  Dims kernel_size{};
  Dims stride{};
  Dims padding{0};
  Dims output_size{};  // with batch and channels, as the forward input's size() gives it
};

absl::StatusOr<PoolSpec> MaxPool(int dims, const MaxPoolArguments& arguments);
absl::StatusOr<PoolSpec> AvgPool(int dims, const AvgPoolArguments& arguments);
absl::StatusOr<PoolSpec> LpPool(int dims, const LpPoolArguments& arguments);
absl::StatusOr<PoolSpec> AdaptiveMaxPool(int dims, const AdaptiveMaxPoolArguments& arguments);
absl::StatusOr<PoolSpec> AdaptiveAvgPool(int dims, const AdaptiveAvgPoolArguments& arguments);
absl::StatusOr<PoolSpec> MaxUnpool(int dims, const MaxUnpoolArguments& arguments);
// Takes the forward call's arguments; the request carries its input as x, and grad_output as grad.
absl::StatusOr<PoolSpec> MaxPoolBackward(int dims, const MaxPoolArguments& arguments);

}  // namespace poold::from_torch

#endif  // POOLD_BUILDERS_H_
