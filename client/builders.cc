#include "poold/builders.h"

#include <cmath>

#include "absl/strings/match.h"
#include "core/errors.h"
#include "core/problem.h"

namespace poold {
namespace {

using SpecOr = absl::StatusOr<PoolSpec>;

absl::Status CheckList(absl::string_view name, const Dims& list, size_t length, int64_t least) {
  if (list.size() != length) {
    return Invalid("%s is %s; give %d %s", name, FormatDims(list), length,
                   length == 1 ? "entry" : "entries");
  }
  for (size_t i = 0; i < length; ++i) {
    if (list[i] >= least) continue;
    return Invalid("%s[%d] is %d; it must be at least %d", name, i, list[i], least);
  }
  return absl::OkStatus();
}

absl::Status CheckOptionalList(absl::string_view name, const Dims& list, size_t length,
                               int64_t least) {
  return list.empty() ? absl::OkStatus() : CheckList(name, list, length, least);
}

// Repeats a single entry for every axis.
absl::StatusOr<Dims> PerAxis(absl::string_view name, const Dims& list, size_t axes, int64_t least) {
  POOLD_RETURN_IF_ERROR(CheckList(name, list, list.size() == 1 ? 1 : axes, least));
  return list.size() == 1 ? Dims(axes, list[0]) : list;
}

// Returns the position of `word` among `choices`.
absl::StatusOr<int> Choose(absl::string_view name, absl::string_view word,
                           const std::vector<absl::string_view>& choices) {
  for (int i = 0; i < std::ssize(choices); ++i) {
    if (absl::EqualsIgnoreCase(word, choices[i])) return i;
  }
  return Invalid("%s is %s; use one of %s", name, Quote(word), absl::StrJoin(choices, ", "));
}

SpecOr LpSpec(absl::string_view name, double p, decltype(PoolSpec::window) window) {
  if (!std::isfinite(p) || p <= 0) {
    return Invalid("%s is %g; it must be finite and above 0", name, p);
  }
  return PoolSpec{
      .op = Operation::kLp, .layout = Layout::kChannelsFirst, .window = std::move(window), .p = p};
}

// Completes `window` with pads listed as in ONNX. The names are those that agate spells otherwise.
absl::StatusOr<Window> WithOnnxPads(Window window, const Dims& pads, absl::string_view kernel_name,
                                    absl::string_view auto_pad_name) {
  const size_t axes = window.kernel.size();
  if (axes < 1 || axes > kMaxSpatialAxes) {
    return Invalid("%s is %s; give 1 to 3 entries", kernel_name, FormatDims(window.kernel));
  }
  POOLD_RETURN_IF_ERROR(CheckList(kernel_name, window.kernel, axes, 1));
  POOLD_RETURN_IF_ERROR(CheckOptionalList("strides", window.strides, axes, 1));
  POOLD_RETURN_IF_ERROR(CheckOptionalList("dilations", window.dilations, axes, 1));
  POOLD_RETURN_IF_ERROR(CheckOptionalList("pads", pads, 2 * axes, 0));
  if (pads == Dims(pads.size())) return window;
  if (window.auto_pad != AutoPad::kExplicit) {
    return Invalid("pads is %s, but %s is set too; give only one of them", FormatDims(pads),
                   auto_pad_name);
  }
  window.pads_before.assign(pads.begin(), pads.begin() + std::ssize(pads) / 2);
  window.pads_after.assign(pads.begin() + std::ssize(pads) / 2, pads.end());
  return window;
}

}  // namespace

namespace from_onnx {
namespace {

template <typename Attributes>
absl::StatusOr<Window> WindowOf(const Attributes& attributes) {
  POOLD_ASSIGN_OR_RETURN(const int mode, Choose("auto_pad", attributes.auto_pad,
                                                {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
  return WithOnnxPads({.kernel = attributes.kernel_shape,
                       .strides = attributes.strides,
                       .dilations = attributes.dilations,
                       .auto_pad = static_cast<AutoPad>(mode + 1),
                       .ceil_mode = attributes.ceil_mode},
                      attributes.pads, "kernel_shape", "auto_pad");
}

}  // namespace

SpecOr MaxPool(const MaxPoolAttributes& attributes) {
  PoolSpec spec{Operation::kMax, Layout::kChannelsFirst};
  POOLD_ASSIGN_OR_RETURN(spec.window, WindowOf(attributes));
  if (attributes.storage_order != 0 && attributes.storage_order != 1) {
    return Invalid("storage_order is %d; use 0 (row-major) or 1 (column-major)",
                   attributes.storage_order);
  }
  if (attributes.indices) {
    spec.indices = attributes.storage_order == 0 ? IndexConvention::kOnnxRowMajor
                                                 : IndexConvention::kOnnxColumnMajor;
  }
  return spec;
}

SpecOr AveragePool(const AveragePoolAttributes& attributes) {
  PoolSpec spec{Operation::kAverage, Layout::kChannelsFirst};
  POOLD_ASSIGN_OR_RETURN(spec.window, WindowOf(attributes));
  spec.count_include_pad = attributes.count_include_pad;
  return spec;
}

SpecOr LpPool(const LpPoolAttributes& attributes) {
  POOLD_ASSIGN_OR_RETURN(const Window window, WindowOf(attributes));
  return LpSpec("p", attributes.p, window);
}

SpecOr GlobalMaxPool() { return PoolSpec{Operation::kMax, Layout::kChannelsFirst, GlobalWindow{}}; }

SpecOr GlobalAveragePool() {
  return PoolSpec{Operation::kAverage, Layout::kChannelsFirst, GlobalWindow{}};
}

SpecOr GlobalLpPool(double p) { return LpSpec("p", p, GlobalWindow{}); }

SpecOr MaxUnpool(const MaxUnpoolAttributes& attributes) {
  POOLD_ASSIGN_OR_RETURN(PoolSpec spec, MaxPool({.kernel_shape = attributes.kernel_shape,
                                                 .strides = attributes.strides,
                                                 .pads = attributes.pads,
                                                 .indices = true}));
  POOLD_RETURN_IF_ERROR(CheckOptionalList("output_shape", attributes.output_shape,
                                          attributes.kernel_shape.size() + 2, 0));
  spec.op = Operation::kMaxUnpool;
  spec.output_shape = attributes.output_shape;
  return spec;
}

}  // namespace from_onnx

SpecOr from_mlprodict::MaxPool(from_onnx::MaxPoolAttributes attributes) {
  attributes.indices = true;
  return from_onnx::MaxPool(attributes);
}

SpecOr from_agate::MaxPool(const MaxPoolAttributes& attributes) {
  const auto auto_pad = static_cast<poold::AutoPad>(static_cast<int>(attributes.autoPad) + 1);
  PoolSpec spec{Operation::kMax, Layout::kChannelsFirst};
  POOLD_ASSIGN_OR_RETURN(spec.window, WithOnnxPads({.kernel = attributes.kernelShape,
                                                    .strides = attributes.strides,
                                                    .dilations = attributes.dilations,
                                                    .auto_pad = auto_pad,
                                                    .ceil_mode = attributes.ceilMode},
                                                   attributes.pads, "kernelShape", "autoPad"));
  POOLD_RETURN_IF_ERROR(CheckList("strides", attributes.strides, attributes.kernelShape.size(), 1));
  return spec;
}

namespace from_tensorflow {
namespace {

// Returns the spatial part of a list that has `per_axis` entries for each axis of the tensor. Those
// of batch and channels must be `neutral`, which is also the least that any may be.
absl::StatusOr<Dims> SpatialPart(absl::string_view name, const Dims& list, Layout layout, int axes,
                                 int per_axis, int64_t neutral) {
  POOLD_RETURN_IF_ERROR(CheckList(name, list, (axes + 2) * per_axis, neutral));
  const int begin = (layout == Layout::kChannelsFirst ? 2 : 1) * per_axis;
  const int end = begin + axes * per_axis;
  for (int i = 0; i < std::ssize(list); ++i) {
    if (list[i] == neutral || (i >= begin && i < end)) continue;
    return Invalid("%s[%d] is %d, but data_format makes that batch or channels; it must be %d",
                   name, i, list[i], neutral);
  }
  return Dims(list.begin() + begin, list.begin() + end);
}

SpecOr Build(Operation op, int axes, const PoolAttributes& attributes, bool takes_explicit) {
  const std::vector<absl::string_view> formats = {axes == 2 ? "NHWC" : "NDHWC",
                                                  axes == 2 ? "NCHW" : "NCDHW"};
  const absl::string_view format = attributes.data_format;
  POOLD_ASSIGN_OR_RETURN(const int chosen,
                         Choose("data_format", format.empty() ? formats[0] : format, formats));
  const Layout layout = chosen == 0 ? Layout::kChannelsLast : Layout::kChannelsFirst;
  const auto sizes = [&](absl::string_view name, const Dims& list) {
    return list.size() == 1 || std::ssize(list) == axes
               ? PerAxis(name, list, axes, 1)
               : SpatialPart(name, list, layout, axes, 1, 1);
  };
  Window window;
  POOLD_ASSIGN_OR_RETURN(window.kernel, sizes("ksize", attributes.ksize));
  POOLD_ASSIGN_OR_RETURN(window.strides, sizes("strides", attributes.strides));

  std::vector<absl::string_view> paddings = {"VALID", "SAME"};
  if (takes_explicit) paddings.emplace_back("EXPLICIT");
  constexpr AutoPad kModes[] = {AutoPad::kValid, AutoPad::kSameUpper, AutoPad::kExplicit};
  POOLD_ASSIGN_OR_RETURN(const int padding, Choose("padding", attributes.padding, paddings));
  window.auto_pad = kModes[padding];
  const Dims& pads = attributes.explicit_paddings;
  if (window.auto_pad == AutoPad::kExplicit) {
    POOLD_ASSIGN_OR_RETURN(const Dims pairs,
                           SpatialPart("explicit_paddings", pads, layout, axes, 2, 0));
    for (size_t i = 0; i < pairs.size(); ++i) {
      (i % 2 == 0 ? window.pads_before : window.pads_after).push_back(pairs[i]);
    }
  } else if (!pads.empty()) {
    return Invalid("explicit_paddings is %s, but padding is %s; remove it", FormatDims(pads),
                   paddings[padding]);
  }
  return PoolSpec{op, layout, window};
}

}  // namespace

SpecOr MaxPool(const PoolAttributes& attributes) {
  return Build(Operation::kMax, 2, attributes, /*takes_explicit=*/true);
}

SpecOr MaxPool3D(const PoolAttributes& attributes) {
  return Build(Operation::kMax, 3, attributes, /*takes_explicit=*/false);
}

SpecOr AvgPool(const PoolAttributes& attributes) {
  return Build(Operation::kAverage, 2, attributes, /*takes_explicit=*/false);
}

SpecOr AvgPool3D(const PoolAttributes& attributes) {
  return Build(Operation::kAverage, 3, attributes, /*takes_explicit=*/false);
}

SpecOr MaxPoolWithArgmax(const ArgmaxAttributes& attributes) {
  const PoolAttributes pool{attributes.ksize, attributes.strides, attributes.padding};
  POOLD_ASSIGN_OR_RETURN(PoolSpec spec, Build(Operation::kMax, 2, pool, /*takes_explicit=*/false));
  spec.indices = attributes.include_batch_in_index ? IndexConvention::kTensorflowWithBatch
                                                   : IndexConvention::kTensorflow;
  return spec;
}

}  // namespace from_tensorflow

SpecOr from_mir::MaxPool2D(const MaxPool2DAttributes& attributes) {
  POOLD_RETURN_IF_ERROR(CheckList("window", attributes.window, 2, 1));
  POOLD_RETURN_IF_ERROR(CheckList("strides", attributes.strides, 2, 1));
  POOLD_RETURN_IF_ERROR(CheckList("padding_before", attributes.padding_before, 2, 0));
  POOLD_RETURN_IF_ERROR(CheckList("padding_after", attributes.padding_after, 2, 0));
  const bool last = attributes.data_format == DataFormat::kNHWC;
  return PoolSpec{Operation::kMax, last ? Layout::kChannelsLast : Layout::kChannelsFirst,
                  Window{.kernel = attributes.window,
                         .strides = attributes.strides,
                         .pads_before = attributes.padding_before,
                         .pads_after = attributes.padding_after}};
}

namespace from_torch {
namespace {

absl::StatusOr<Dims> Sizes(int dims, absl::string_view name, const Dims& list, int64_t least) {
  if (dims < 1 || dims > kMaxSpatialAxes) return Invalid("dims is %d; use 1, 2 or 3", dims);
  return PerAxis(name, list, dims, least);
}

// The other operations' windows are special cases of max_pool's.
absl::StatusOr<Window> WindowOf(int dims, const MaxPoolArguments& arguments) {
  const Dims& stride = arguments.stride.empty() ? arguments.kernel_size : arguments.stride;
  Window window{.ceil_mode = arguments.ceil_mode};
  POOLD_ASSIGN_OR_RETURN(window.kernel, Sizes(dims, "kernel_size", arguments.kernel_size, 1));
  POOLD_ASSIGN_OR_RETURN(window.strides, Sizes(dims, "stride", stride, 1));
  POOLD_ASSIGN_OR_RETURN(window.dilations, Sizes(dims, "dilation", arguments.dilation, 1));
  POOLD_ASSIGN_OR_RETURN(window.pads_before, Sizes(dims, "padding", arguments.padding, 0));
  window.pads_after = window.pads_before;
  return window;
}

}  // namespace

SpecOr MaxPool(int dims, const MaxPoolArguments& arguments) {
  PoolSpec spec{Operation::kMax, Layout::kChannelsFirst};
  POOLD_ASSIGN_OR_RETURN(spec.window, WindowOf(dims, arguments));
  if (arguments.return_indices) spec.indices = IndexConvention::kPerPlane;
  return spec;
}

SpecOr AvgPool(int dims, const AvgPoolArguments& arguments) {
  PoolSpec spec{.op = Operation::kAverage,
                .layout = Layout::kChannelsFirst,
                .count_include_pad = arguments.count_include_pad,
                .divisor_override = arguments.divisor_override};
  POOLD_ASSIGN_OR_RETURN(spec.window, WindowOf(dims, {.kernel_size = arguments.kernel_size,
                                                      .stride = arguments.stride,
                                                      .padding = arguments.padding,
                                                      .ceil_mode = arguments.ceil_mode}));
  if (spec.divisor_override.value_or(1) < 1) {
    return Invalid("divisor_override is %d; it must be at least 1", *spec.divisor_override);
  }
  return spec;
}

SpecOr LpPool(int dims, const LpPoolArguments& arguments) {
  POOLD_ASSIGN_OR_RETURN(const Window window, WindowOf(dims, {.kernel_size = arguments.kernel_size,
                                                              .stride = arguments.stride,
                                                              .ceil_mode = arguments.ceil_mode}));
  return LpSpec("norm_type", arguments.norm_type, window);
}

SpecOr AdaptiveMaxPool(int dims, const AdaptiveMaxPoolArguments& arguments) {
  POOLD_ASSIGN_OR_RETURN(const Dims sizes, Sizes(dims, "output_size", arguments.output_size, 1));
  PoolSpec spec{Operation::kMax, Layout::kChannelsFirst, AdaptiveWindow{sizes}};
  if (arguments.return_indices) spec.indices = IndexConvention::kPerPlane;
  return spec;
}

SpecOr AdaptiveAvgPool(int dims, const AdaptiveAvgPoolArguments& arguments) {
  POOLD_ASSIGN_OR_RETURN(PoolSpec spec, AdaptiveMaxPool(dims, {arguments.output_size}));
  spec.op = Operation::kAverage;
  return spec;
}

SpecOr MaxUnpool(int dims, const MaxUnpoolArguments& arguments) {
  POOLD_ASSIGN_OR_RETURN(PoolSpec spec, MaxPool(dims, {.kernel_size = arguments.kernel_size,
                                                       .stride = arguments.stride,
                                                       .padding = arguments.padding,
                                                       .return_indices = true}));
  if (std::ssize(arguments.output_size) == dims) {
    return Invalid("output_size is %s; put the batch and channel sizes before these",
                   FormatDims(arguments.output_size));
  }
  POOLD_RETURN_IF_ERROR(CheckOptionalList("output_size", arguments.output_size, dims + 2, 0));
  spec.op = Operation::kMaxUnpool;
  spec.output_shape = arguments.output_size;
  return spec;
}

SpecOr MaxPoolBackward(int dims, const MaxPoolArguments& arguments) {
  POOLD_ASSIGN_OR_RETURN(const Window window, WindowOf(dims, arguments));
  return PoolSpec{Operation::kMaxGrad, Layout::kChannelsFirst, window};
}

}  // namespace from_torch
}  // namespace poold
