#include "core/stencil_pass.h"

#include <algorithm>
#include <cstring>

#include "core/residue_class.h"

namespace poold {

std::optional<kernels::StencilShape> StencilShapeOf(const Space& space,
                                                    const kernels::Reducer& reducer) {
  const Axis& depth = space.axes[kDepth];
  const Axis& height = space.axes[kHeight];
  const Axis& width = space.axes[kWidth];
  if (height.adaptive || width.adaptive || height.kernel != width.kernel ||
      height.stride != width.stride || width.kernel > kernels::kMostStencilTaps) {
    return std::nullopt;
  }
  if (width.stride > 2 || width.out * space.out[kInner] * reducer.lane_bytes < reducer.vector_bytes)
    return std::nullopt;
  // The kernels rely on a middle tap that is always inside.
  for (const Axis* axis : {&height, &width}) {
    const int64_t middle = axis->kernel / 2 * axis->dilation;
    if (axis->kernel % 2 == 1 &&
        (axis->Start(0) + middle < 0 || axis->Start(axis->out - 1) + middle >= axis->in)) {
      return std::nullopt;
    }
  }
  const bool even_lanes = width.stride == 2 && space.out[kInner] == 1;
  if (width.stride > 1 &&
      (height.dilation > 1 || width.dilation > 1 ||
       (!even_lanes && space.out[kInner] * reducer.lane_bytes < reducer.vector_bytes))) {
    return std::nullopt;
  }
  // Divisors can be counted from the masks, unless they include some pads and not others.
  if (space.count_pads && (space.counted[kHeight] || space.counted[kWidth])) return std::nullopt;
  const bool takes_depth = width.kernel == 2 && width.stride == 2 && depth.kernel == 2 &&
                           depth.WholeWindowsIn({0, depth.in}).size() == depth.out;
  return kernels::StencilShape{static_cast<int>(width.kernel), static_cast<int>(width.stride),
                               takes_depth ? 2 : 1, even_lanes};
}

void StencilPass::AddSpan(int64_t dst, int64_t bytes, int64_t pixels) {
  const Axis& axis = space_.axes[kWidth];
  const int64_t vector = reducer_.vector_bytes;
  kernels::StencilSpan& span = spans_[span_count_++];
  span.src = src_start_ + dst * axis.stride;
  span.dst = dst;
  span.position = span.src / pixel_ * index_steps_[kWidth] +
                  span.src % pixel_ / reducer_.lane_bytes * index_steps_[kInner];
  span.bytes = bytes;
  span.pixels = pixels;
  span.masked = false;
  span.after_pad = skips_pad_ && dst == 0;
  const int64_t float_lanes = vector / int64_t{sizeof(float)};
  std::array<float, kernels::kMaxVectorBytes / sizeof(float)> taps{};
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t begin = std::clamp<int64_t>(inside_[tap].begin - dst, 0, vector);
    const int64_t end = std::clamp<int64_t>(inside_[tap].end - dst, begin, vector);
    span.masked |= end < vector || (begin > 0 && !span.after_pad);
    std::memset(span.inside[tap], 0, sizeof(span.inside[tap]));
    std::memset(span.inside[tap] + begin, 0xFF, end - begin);
    if (reducer_.idempotent) continue;
    for (int64_t lane = begin / 4; lane < end / 4; ++lane) ++taps[lane];
  }
  for (int64_t lane = 0; lane < float_lanes && !reducer_.idempotent; ++lane) {
    span.divisors[lane] = static_cast<float>(space_.fixed_divisor) *
                          (space_.counted[kWidth] ? std::max(taps[lane], 1.0F) : 1);
  }
  span.read = (pixels - 1) * bytes * axis.stride + (pixel_ < vector ? axis.stride : 1) * bytes +
              (axis.extent() - 1) * pixel_;
}

void StencilPass::PlanRow(Range inputs, Range outputs, int64_t pixel, bool carries) {
  if (inputs == inputs_ && outputs == outputs_ && pixel == pixel_) return;
  inputs_ = inputs;
  outputs_ = outputs;
  pixel_ = pixel;
  const Axis& axis = space_.axes[kWidth];
  const int64_t vector = reducer_.vector_bytes;
  const int64_t row = outputs.size() * pixel;
  const int64_t start = axis.Start(outputs.begin) - inputs.begin;
  src_start_ = start * pixel;
  skips_pad_ = carries && start < 0;
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const auto outputs_before = [&](int64_t input) {
      const int64_t distance = std::max<int64_t>(0, input - start - tap * axis.dilation);
      return std::min(row, CeilDiv(distance, axis.stride) * pixel);
    };
    inside_[tap] = {outputs_before(0), outputs_before(inputs.size())};
  }
  const auto next_boundary = [&](int64_t at) {
    int64_t next = row;
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      for (const int64_t boundary : {inside_[tap].begin, inside_[tap].end}) {
        if (boundary > at && !(skips_pad_ && tap == 0 && boundary == pixel))
          next = std::min(next, boundary);
      }
    }
    return next;
  };
  span_count_ = 0;

  for (int64_t at = 0; at < row;) {
    int64_t bytes = next_boundary(at) - at;
    if (axis.stride > 1 && pixel >= vector) {
      if (at == 0 && axis.kernel == 3) bytes = pixel;  // for watches_all
      AddSpan(at, pixel, bytes / pixel);
    } else if (bytes < vector) {
      bytes = vector;
      AddSpan(std::clamp<int64_t>(row - vector, 0, at), bytes, 1);
    } else {
      // The next span takes what is left over, unless there is none.
      if (at + bytes < row) bytes -= bytes % vector;
      AddSpan(at, bytes, 1);
    }
    at += bytes;
  }
}

// The rows of the window that starts at row `first` of `axis`.
kernels::StencilRows StencilPass::RowsAt(const kernels::StencilShape& shape,
                                         const kernels::ScanAxis& axis, int64_t first,
                                         int64_t depth_step) const {
  const auto clamped = [&](int64_t row) {
    return std::clamp<int64_t>(first + row, 0, axis.in - 1) - first;
  };
  const int64_t row_positions = space_.axes[kHeight].dilation * index_steps_[kHeight];
  const int64_t depth_positions =
      shape.depth > 1 ? space_.axes[kDepth].dilation * index_steps_[kDepth] : 0;
  const int64_t taps = clamped(shape.kernel - 1) - clamped(0) + 1;
  kernels::StencilRows rows{.divisor = space_.counted[kHeight] ? static_cast<float>(taps) : 1,
                            .masked = taps < shape.kernel};
  for (int tap = 0, i = 0; tap < shape.depth; ++tap) {
    for (int row = 0; row < shape.kernel; ++row, ++i) {
      rows.offsets[i] = clamped(row) * axis.src_step + tap * depth_step;
      rows.positions[i] = clamped(row) * row_positions + tap * depth_positions;
      rows.inside[i] = clamped(row) == row;
    }
  }
  return rows;
}

bool StencilPass::RunRows(const Pass& pass, const kernels::ScanAxis& axis, int64_t depth_step,
                          const kernels::StencilArgs& planes) const {
  const int64_t row_positions = space_.axes[kHeight].dilation * index_steps_[kHeight];
  const auto run = [&](int64_t out, int64_t count) {
    if (count == 0) return true;
    const int64_t first = axis.start + out * axis.stride;
    const kernels::StencilRows rows = RowsAt(pass.shape, axis, first, depth_step);
    kernels::StencilArgs args = planes;
    args.src += first * axis.src_step;
    args.dst += out * axis.dst_step;
    args.numbers.first += first * row_positions;
    if (args.winners != nullptr) args.winners += out * axis.dst_step * 2;
    args.rows = &rows;
    args.inner = {count, axis.stride * axis.src_step, axis.dst_step};
    args.numbers.inner = axis.stride * row_positions;
    if (count == 1) {
      std::swap(args.outer, args.inner);
      std::swap(args.numbers.outer, args.numbers.inner);
    }
    // Unmasked spans go first: they read memory in order, and leave the rest in the cache.
    for (const bool masked : {false, true}) {
      for (const kernels::StencilSpan& span : std::span(spans_, span_count_)) {
        args.span = &span;
        args.watches_all =
            (out == 0 && axis.start >= 0) || (span.dst == 0 && !pass.shape.even_lanes);
        if (span.masked == masked && !pass.stencil(args)) return false;
      }
    }
    return true;
  };
  // At most one row at each end has taps outside, and only the first has taps that no other
  // watches.
  const int64_t begin = axis.start < 0 || (pass.hopeful && axis.kernel == 3) ? 1 : 0;
  const bool overhangs = axis.start + (axis.out - 1) * axis.stride + axis.kernel > axis.in;
  const int64_t end = std::max(begin, axis.out - (overhangs ? 1 : 0));
  return run(begin, end - begin) && run(0, begin) && run(end, axis.out - end);
}

bool StencilPass::Run(const Pass& pass, const Region& src, const Box& inputs, const Region& dst,
                      const Box& outputs, std::byte* winners) {
  const Axis& depth = space_.axes[kDepth];
  const Axis& height = space_.axes[kHeight];
  const Axis& width = space_.axes[kWidth];
  index_steps_ = pass.index_steps;
  PlanRow(
      inputs[kWidth], outputs[kWidth], src.steps[kWidth],
      pass.shape.even_lanes && pass.shape.kernel == 3 && winners == nullptr && reducer_.idempotent);
  // Steps from one plane to the next along the two outer dimensions; the kernel takes the longer.
  const bool takes_depth = pass.shape.depth > 1;
  const auto planes_of = [&](Dim dim, int64_t stride) {
    return std::pair{kernels::Loop{dst.size[dim], stride * src.steps[dim], dst.steps[dim]},
                     stride * index_steps_[dim]};
  };
  auto outer = planes_of(kOuter, 1);
  auto inner = planes_of(kDepth, takes_depth ? std::min(depth.stride, depth.in) : 1);
  if (inner.first.count < outer.first.count) std::swap(outer, inner);

  kernels::StencilArgs args{
      .outer = inner.first,
      .tap_step = width.dilation * pixel_,
      .src_begin = src.begin,
      .src_end = src.end,
      .divides = pass.finishes,
      .keeps_values = dst.data != winners,
      .numbers = {.outer = inner.second,
                  .pixel = width.stride * index_steps_[kWidth],
                  .lane = space_.out[kInner] == 1 ? width.stride * index_steps_[kWidth]
                                                  : index_steps_[kInner],
                  .tap = width.dilation * index_steps_[kWidth]}};
  for (int64_t i = 0; i < outer.first.count; ++i) {
    for (int64_t o = 0; o < ClassesOf(height, outputs[kHeight]); ++o) {
      const ResidueClass rows = ResidueClassOf(height, inputs[kHeight], outputs[kHeight], o,
                                               src.steps[kHeight], dst.steps[kHeight]);
      const int64_t dst_offset = i * outer.first.dst_step + o * dst.steps[kHeight];
      args.src = src.data + i * outer.first.src_step + rows.first * src.steps[kHeight];
      args.dst = dst.data + dst_offset;
      if (winners != nullptr) {
        args.winners = winners + dst_offset * 2;
        args.numbers.first = Dot(CornerOf(inputs), index_steps_) + i * outer.second +
                             rows.first * index_steps_[kHeight];
      }
      if (!RunRows(pass, rows.scan, takes_depth ? depth.dilation * src.steps[kDepth] : 0, args))
        return false;
    }
  }
  return true;
}

}  // namespace poold
