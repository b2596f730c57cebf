#include "core/problem.h"

#include <cmath>

#include "core/errors.h"

namespace poold {
namespace {

size_t FirstSpatial(Layout layout) { return layout == Layout::kChannelsFirst ? 2 : 1; }

size_t ChannelAxis(Layout layout, size_t rank) {
  return layout == Layout::kChannelsFirst ? 1 : rank - 1;
}

absl::Status CheckOptionsBelong(const PoolSpec& spec) {
  const struct {
    const char* field;
    bool given;
    Operation owner;
  } options[] = {
      {"count_include_pad", spec.count_include_pad, Operation::kAverage},
      {"divisor_override", spec.divisor_override.has_value(), Operation::kAverage},
      {"p", spec.p.has_value(), Operation::kLp},
      {"output_shape", !spec.output_shape.empty(), Operation::kMaxUnpool},
      {"indices", spec.indices && spec.op != Operation::kMaxUnpool, Operation::kMax},
  };
  for (const auto& [field, given, owner] : options) {
    if (given && spec.op != owner) {
      return Invalid("spec.%s is an option of %s, but op is %s; remove it", field, Name(owner),
                     Name(spec.op));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOptions(const PoolSpec& spec, DataType dtype) {
  POOLD_RETURN_IF_ERROR(CheckOptionsBelong(spec));
  if (spec.indices || spec.op == Operation::kMaxUnpool) {
    POOLD_RETURN_IF_ERROR(CheckEnum(spec.indices.value_or(IndexConvention{}), "spec.indices"));
  }
  if (!IsFloat(dtype) && (spec.op == Operation::kLp || spec.op == Operation::kMaxGrad)) {
    return Invalid("x.dtype is %s, but %s takes only float16, bfloat16, float32 and float64",
                   Name(dtype), Name(spec.op));
  }
  if (spec.divisor_override && *spec.divisor_override < 1) {
    return Invalid("divisor_override is %d; it must be at least 1", *spec.divisor_override);
  }
  if (spec.divisor_override && !IsFloat(dtype)) {
    return Invalid("divisor_override is %d, but x.dtype is %s; remove it or send floats",
                   *spec.divisor_override, Name(dtype));
  }
  if (spec.p && !(std::isfinite(*spec.p) && *spec.p > 0)) {
    return Invalid("p is %g; it must be finite and above 0", *spec.p);
  }
  return absl::OkStatus();
}

absl::Status CheckTensorShape(const TensorDesc& desc, Layout layout, absl::string_view field) {
  const Dims& shape = desc.shape;
  if (shape.size() < 3 || shape.size() > 2 + kMaxSpatialAxes) {
    return Invalid("%s is %s, of rank %d; give batch, channels and 1 to 3 spatial sizes", field,
                   FormatDims(shape), shape.size());
  }
  for (size_t i = FirstSpatial(layout); i < FirstSpatial(layout) + shape.size() - 2; ++i) {
    if (shape[i] < 1) {
      return Invalid("%s[%d] is %d; a spatial size must be at least 1", field, i, shape[i]);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLength(const Dims& list, absl::string_view field, size_t axes) {
  if (list.size() == axes) return absl::OkStatus();
  return Invalid("%s is %s, but x has %d spatial %s; give one entry for each", field,
                 FormatDims(list), axes, axes == 1 ? "axis" : "axes");
}

absl::Status CheckWindow(const PoolSpec& spec, size_t axes) {
  const auto* window = std::get_if<Window>(&spec.window);
  if (window != nullptr) {
    POOLD_RETURN_IF_ERROR(CheckLength(window->kernel, "kernel", axes));
    for (const auto& [field, list] : {std::pair{"strides", &window->strides},
                                      {"dilations", &window->dilations},
                                      {"pads_before", &window->pads_before},
                                      {"pads_after", &window->pads_after}}) {
      if (!list->empty()) {
        POOLD_RETURN_IF_ERROR(CheckLength(*list, field, axes));
      }
    }
    return CheckWindowEntries(*window);
  }
  if (spec.op == Operation::kMaxUnpool && spec.output_shape.empty()) {
    return Invalid("max_unpool cannot tell its result's shape; give window or output_shape");
  }
  if (const auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window)) {
    return CheckLength(adaptive->output_size, "adaptive.output_size", axes);
  }
  if (std::holds_alternative<std::monostate>(spec.window) && spec.op != Operation::kMaxUnpool) {
    return Invalid("spec has no window; give one of window, global_window and adaptive");
  }
  return absl::OkStatus();
}

absl::Status CheckOutputShape(const PoolSpec& spec, const TensorDesc& x) {
  const Dims& shape = spec.output_shape;
  const size_t channel = ChannelAxis(spec.layout, x.shape.size());
  if (shape.size() != x.shape.size() || shape[0] != x.shape[0] ||
      shape[channel] != x.shape[channel]) {
    return Invalid(
        "output_shape is %s, but x.shape is %s; give it the same rank, batch and channels",
        FormatDims(shape), FormatDims(x.shape));
  }
  return CheckTensorShape({x.dtype, shape}, spec.layout, "output_shape");
}

// `size` is that of x on spatial axis `index`.
absl::StatusOr<Axis> MakeAxis(const PoolSpec& spec, size_t index, int64_t size) {
  const auto* window = std::get_if<Window>(&spec.window);
  if (spec.op == Operation::kMaxUnpool) {
    if (spec.output_shape.empty()) return UnpoolAxis(*window, index, size);
    return Axis{.in = spec.output_shape[FirstSpatial(spec.layout) + index], .out = size};
  }
  if (window != nullptr) return WindowAxis(*window, index, size);
  if (const auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window)) {
    return AdaptiveAxis(*adaptive, index, size);
  }
  return GlobalAxis(size);
}

// Divisors are held as doubles, and an integer average needs them exact.
absl::Status CheckDivisorIsExact(const Problem& problem) {
  if (!problem.spec.count_include_pad || IsFloat(problem.x.dtype)) return absl::OkStatus();
  double taps = 1;
  for (const Axis& axis : problem.axes) taps *= static_cast<double>(axis.kernel);
  if (taps < 0x1p53) return absl::OkStatus();
  return Invalid(
      "kernel has %g taps, which overflows the divisor of an integer average; shrink it or turn "
      "count_include_pad off",
      taps);
}

absl::Status CheckOperand(const TensorDesc* given, absl::string_view field, Operation op,
                          Operation taker, DataType dtype, const Dims& shape) {
  if (op != taker) {
    if (given == nullptr) return absl::OkStatus();
    return Invalid("the tensor %s is an input of %s, but op is %s; remove it", field, Name(taker),
                   Name(op));
  }
  if (given == nullptr) {
    return Invalid("%s is missing; %s needs it, as %s of shape %s", field, Name(op), Name(dtype),
                   FormatDims(shape));
  }
  if (given->dtype != dtype) {
    return Invalid("%s.dtype is %s; it must be %s", field, Name(given->dtype), Name(dtype));
  }
  if (given->shape != shape) {
    return Invalid("%s.shape is %s; it must be %s", field, FormatDims(given->shape),
                   FormatDims(shape));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Problem> Problem::Create(const PoolSpec& spec, const TensorDesc& x) {
  POOLD_RETURN_IF_ERROR(CheckEnum(spec.op, "spec.op"));
  POOLD_RETURN_IF_ERROR(CheckEnum(spec.layout, "spec.layout"));
  POOLD_RETURN_IF_ERROR(CheckTensorShape(x, spec.layout, "x.shape"));
  POOLD_RETURN_IF_ERROR(CheckedBytes(x, "x").status());
  POOLD_RETURN_IF_ERROR(CheckOptions(spec, x.dtype));
  const size_t spatial = x.shape.size() - 2;
  POOLD_RETURN_IF_ERROR(CheckWindow(spec, spatial));
  if (!spec.output_shape.empty()) {
    POOLD_RETURN_IF_ERROR(CheckOutputShape(spec, x));
  }

  Problem problem{.spec = spec,
                  .x = x,
                  .y = x,
                  .pooled_shape = x.shape,
                  .batch = x.shape[0],
                  .channels = x.shape[ChannelAxis(spec.layout, x.shape.size())]};
  const bool unpools = spec.op == Operation::kMaxUnpool || spec.op == Operation::kMaxGrad;
  for (size_t i = 0; i < spatial; ++i) {
    const size_t dim = FirstSpatial(spec.layout) + i;
    POOLD_ASSIGN_OR_RETURN(const Axis axis, MakeAxis(spec, i, x.shape[dim]));
    problem.axes[kMaxSpatialAxes - spatial + i] = axis;
    problem.pooled_shape[dim] = axis.out;
    problem.y.shape[dim] = unpools ? axis.in : axis.out;
  }
  POOLD_RETURN_IF_ERROR(CheckedBytes(problem.y, "y").status());
  if (spec.op == Operation::kMaxGrad) {
    POOLD_RETURN_IF_ERROR(CheckedBytes(problem.IndicesDesc(), "grad").status());
  }
  POOLD_RETURN_IF_ERROR(CheckDivisorIsExact(problem));
  return problem;
}

InferredShape Problem::Shape() const {
  InferredShape shape{.y = y};
  for (const Axis& axis : std::span(axes).last(x.shape.size() - 2)) {
    shape.pads_before.push_back(axis.pad_before);
    shape.pads_after.push_back(axis.pad_after);
  }
  return shape;
}

absl::Status Problem::CheckOperands(const TensorDesc* indices, const TensorDesc* grad) const {
  POOLD_RETURN_IF_ERROR(CheckOperand(indices, "indices", spec.op, Operation::kMaxUnpool,
                                     DataType::kInt64, pooled_shape));
  return CheckOperand(grad, "grad", spec.op, Operation::kMaxGrad, x.dtype, pooled_shape);
}

absl::Status Problem::CheckRequest(const Request& request) const {
  const auto& [unused, input, indices, grad] = request;
  POOLD_RETURN_IF_ERROR(CheckDataSize(input.desc, std::ssize(input.data), "x"));
  POOLD_RETURN_IF_ERROR(
      CheckOperands(indices ? &indices->desc : nullptr, grad ? &grad->desc : nullptr));
  if (indices) return CheckDataSize(indices->desc, std::ssize(indices->data), "indices");
  if (grad) return CheckDataSize(grad->desc, std::ssize(grad->data), "grad");
  return absl::OkStatus();
}

absl::StatusOr<InferredShape> InferShape(const PoolSpec& spec, const TensorDesc& x) {
  POOLD_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(spec, x));
  return problem.Shape();
}

}  // namespace poold
