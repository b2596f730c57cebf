#include "core/space.h"

#include "absl/container/inlined_vector.h"

namespace poold {
namespace {

struct CountedAxis {
  Axis axis;
  std::optional<Axis> counted;
};

// The same windows without the taps that lie in the padding for every output.
Axis WithoutIdleTaps(Axis axis) {
  if (axis.out == 1) {
    const Taps taps = axis.TapsOf(0);
    axis = {.in = axis.in,
            .kernel = taps.count,
            .stride = axis.in,
            .dilation = axis.dilation,
            .pad_before = -taps.first};
  } else if (!axis.adaptive) {
    const int64_t first = CeilDiv(std::max<int64_t>(0, -axis.Start(axis.out - 1)), axis.dilation);
    axis.kernel = std::min(axis.kernel, CeilDiv(axis.in + axis.pad_before, axis.dilation)) - first;
    axis.pad_before -= first * axis.dilation;
  }
  if (axis.kernel == 1) axis.dilation = 1;
  return axis;
}

bool IsGlobal(const Axis& axis) { return axis.out == 1 && axis.kernel == axis.in; }

// The number of taps that every window of `axis` counts, if that is one number.
std::optional<int64_t> FixedCount(const Axis& axis, bool count_pads) {
  if (count_pads && !axis.adaptive) {
    const int64_t last = axis.PaddedCount(axis.out - 1);
    return last == axis.PaddedCount(0) ? std::optional(last) : std::nullopt;
  }
  if (axis.out == 1) return axis.TapsOf(0).count;
  if (WithoutIdleTaps(axis).kernel == 1) return 1;
  if (axis.WholeWindowsIn({0, axis.in}).size() == axis.out) return axis.kernel;
  return std::nullopt;
}

}  // namespace

Space::Space(const Problem& problem) : count_pads(problem.spec.count_include_pad) {
  const bool channels_last = problem.spec.layout == Layout::kChannelsLast;
  int64_t outer = problem.batch * (channels_last ? 1 : problem.channels);
  int64_t inner = channels_last ? problem.channels : 1;

  absl::InlinedVector<CountedAxis, kMaxSpatialAxes> pooled;
  for (const Axis& given : problem.axes) {
    const std::optional<int64_t> count = FixedCount(given, count_pads);
    const Axis axis = WithoutIdleTaps(given);
    fixed_divisor *= static_cast<double>(count.value_or(1));
    largest_divisor *= static_cast<double>(count_pads ? given.kernel : axis.kernel);
    if (axis.IsIdentity() && pooled.empty()) {
      outer *= axis.in;
    } else if (axis.in > 1 || axis.out > 1) {
      const bool counts = !count && !problem.spec.divisor_override;
      pooled.push_back({axis, counts ? std::optional(given) : std::nullopt});
    }
  }
  if (problem.spec.divisor_override) {
    fixed_divisor = static_cast<double>(*problem.spec.divisor_override);
  }
  for (; !pooled.empty() && pooled.back().axis.IsIdentity(); pooled.pop_back()) {
    inner *= pooled.back().axis.in;
  }
  // A whole plane is one long row, unless its pixels are so narrow that rows make better runs.
  const bool merges = inner == 1 || inner * SizeOf(problem.x.dtype) >= 256;
  while (merges && pooled.size() > 1 && IsGlobal(pooled.back().axis) &&
         IsGlobal(pooled.end()[-2].axis)) {
    pooled.end()[-2].axis = GlobalAxis(pooled.end()[-2].axis.in * pooled.back().axis.in);
    pooled.pop_back();
  }

  axes[kOuter] = {.in = outer, .out = outer};
  axes[kInner] = {.in = inner, .out = inner};
  for (size_t i = 0; i < pooled.size(); ++i) {
    axes[kInner - pooled.size() + i] = pooled[i].axis;
    counted[kInner - pooled.size() + i] = pooled[i].counted;
  }
  Sizes in;
  for (int dim = 0; dim < kDims; ++dim) {
    in[dim] = axes[dim].in;
    out[dim] = axes[dim].out;
  }
  in_steps = DenseSteps(in, 1);
  out_steps = DenseSteps(out, 1);
}

Box Space::InputsOf(const Box& outputs) const {
  Box inputs = outputs;
  for (int dim = kDepth; dim <= kWidth; ++dim) inputs[dim] = axes[dim].InputsOf(outputs[dim]);
  return inputs;
}

Footprint Space::FootprintOf(const Sizes& inputs) const {
  const int64_t span = SpanOf(BoxOf(inputs), in_steps).end;
  const bool keeps_gaps = span <= 2 * Volume(inputs);
  return {keeps_gaps ? span : Volume(inputs), keeps_gaps};
}

Sizes Space::InputSizes(const Sizes& outputs) const {
  Sizes inputs = outputs;
  for (int dim = kDepth; dim <= kWidth; ++dim) {
    const Axis& axis = axes[dim];
    const Int128 reach = axis.adaptive ? Int128{outputs[dim]} * axis.in / axis.out + 2
                                       : Int128{outputs[dim] - 1} * axis.stride + axis.extent();
    inputs[dim] = static_cast<int64_t>(std::min<Int128>(axis.in, reach));
  }
  return inputs;
}

}  // namespace poold
