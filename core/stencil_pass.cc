#include "core/stencil_pass.h"

#include <algorithm>
#include <cstring>

#include "core/kernels/nan_watch.h"
#include "core/residue_class.h"

namespace poold {
namespace {

// A block and the next fit in the first-level cache.
constexpr int64_t kBlockBytes = 9000;
// An input this large comes from beyond the caches, where small blocks and several streams pay.
constexpr int64_t kFarBytes = 12 << 20;
constexpr int64_t kFarBlockBytes = 3000;
constexpr int64_t kChunkBytes = 64 << 10;
constexpr int64_t kLongRowAhead = 256;

// Fetches `bytes` as four streams.
kernels::Lookahead Quarters(const std::byte* from, int64_t bytes) {
  return {from, from + bytes / 2, bytes / 4};
}

// Fetches the chunk after the one that holds `reached`, from as far in as that is.
kernels::Lookahead NextChunk(const std::byte* reached) {
  const auto into = static_cast<int64_t>(reinterpret_cast<uintptr_t>(reached) % kChunkBytes);
  return Quarters(reached - into + kChunkBytes + into / 4, kChunkBytes);
}

}  // namespace

std::optional<kernels::StencilShape> StencilShapeOf(const Space& space,
                                                    const kernels::Reducer& reducer) {
  const Axis& depth = space.axes[kDepth];
  const Axis& height = space.axes[kHeight];
  const Axis& width = space.axes[kWidth];
  if (height.adaptive || width.adaptive || height.kernel != width.kernel ||
      height.stride != width.stride || width.kernel > kernels::kMostStencilTaps) {
    return std::nullopt;
  }
  // A row shorter than a vector spills into the next, which must be written after it.
  const int64_t row = width.out * space.out[kInner] * reducer.lane_bytes;
  const int64_t shortest = height.dilation > 1 ? reducer.vector_bytes : reducer.vector_bytes / 8;
  if (width.stride > 2 || row < shortest) return std::nullopt;
  // Only the rows that windows share may lie above the plane.
  if (height.kernel == height.stride && height.pad_before > 0) return std::nullopt;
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
  const int64_t float_lanes = vector / int64_t{sizeof(float)};
  std::array<float, kernels::kMaxVectorBytes / sizeof(float)> taps{};
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t begin = std::clamp<int64_t>(inside_[tap].begin - dst, 0, vector);
    const int64_t end = std::clamp<int64_t>(inside_[tap].end - dst, begin, vector);
    span.taps[tap] = (begin == end && axis.kernel == 3 ? 1 : tap) * axis.dilation * pixel_;
    span.masked |= end < vector || begin > 0;
    std::memset(span.inside[tap], 0, sizeof(span.inside[tap]));
    std::memset(span.inside[tap] + begin, 0xFF, end - begin);
    if (reducer_.idempotent) continue;
    for (int64_t lane = begin / 4; lane < end / 4; ++lane) ++taps[lane];
  }
  for (int64_t lane = 0; lane < float_lanes && !reducer_.idempotent; ++lane) {
    span.divisors[lane] = static_cast<float>(space_.fixed_divisor) *
                          (space_.counted[kWidth] ? std::max(taps[lane], 1.0F) : 1);
  }
  const bool even_lanes = pixel_ < vector && axis.stride == 2;
  span.read = even_lanes ? Range{0, 2 * vector + (axis.kernel - 2) * pixel_}
                         : Range{span.taps[0], span.taps[axis.kernel - 1] + vector};
}

void StencilPass::PlanRow(Range inputs, Range outputs, int64_t pixel) {
  if (inputs == inputs_ && outputs == outputs_ && pixel == pixel_) return;
  inputs_ = inputs;
  outputs_ = outputs;
  pixel_ = pixel;
  const Axis& axis = space_.axes[kWidth];
  const int64_t vector = reducer_.vector_bytes;
  const int64_t row = outputs.size() * pixel;
  const int64_t start = axis.Start(outputs.begin) - inputs.begin;
  src_start_ = start * pixel;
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
        if (boundary > at) next = std::min(next, boundary);
      }
    }
    return next;
  };
  span_count_ = 0;
  if (row < vector) return AddSpan(0, row, 1);
  for (int64_t at = 0; at < row;) {
    int64_t bytes = next_boundary(at) - at;
    if (axis.stride > 1 && pixel >= vector) {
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

StencilPass::Blocks StencilPass::CutBlocks(const kernels::StencilShape& shape, int64_t rows) const {
  const int64_t row_bytes = inputs_.size() * pixel_;
  // A shorter row has too few vectors to be worth a loop of its own.
  const int64_t long_row = shape.even_lanes ? 8192 : 2048;
  if (row_bytes >= long_row && shape.kernel < 5 && rows >= shape.LongRowBand())
    return {.band = shape.LongRowBand(), .group = 1, .long_rows = true};
  const int64_t window_bytes = row_bytes * shape.stride * shape.depth + outputs_.size() * pixel_;
  const int64_t fitting =
      std::max<int64_t>(2, (far_ ? kFarBlockBytes : kBlockBytes) / window_bytes);
  return {.band = CeilDiv(rows, std::max<int64_t>(1, (rows + fitting / 2) / fitting)),
          .group = std::max<int64_t>(1, fitting / rows),
          .long_rows = false};
}

// `block` starts out as all the planes, at row 0 of `rows`.
bool StencilPass::RunBlocks(const Pass& pass, const kernels::ScanAxis& rows,
                            kernels::StencilBlock& block) const {
  const kernels::StencilBlock all = block;
  const kernels::StencilShape shape = pass.shape;
  const int shared = shape.kernel - shape.stride;
  const auto [band, group, long_rows] = CutBlocks(shape, rows.out);
  const int64_t block_bytes = group * band * shape.stride * shape.depth * rows.src_step;
  block.long_rows = long_rows;
  if (long_rows) {
    block.src_ahead = std::max(kLongRowAhead, shape.stride > 1 ? 2 * pixel_ : 0);
    block.dst_ahead = kLongRowAhead;
  } else {
    block.src_ahead =
        band == rows.out || shape.depth > 1 ? group * all.planes.src_step : block_bytes;
    block.dst_ahead = band == rows.out ? group * all.planes.dst_step : band * rows.dst_step;
  }
  for (int64_t plane = 0; plane < all.planes.count; plane += group) {
    block.planes.count = std::min(group, all.planes.count - plane);
    const std::byte* const src = all.src + plane * all.planes.src_step;
    for (int64_t out = 0; out < rows.out; out += band) {
      if (long_rows) out = std::min(out, rows.out - band);
      const int64_t windows = std::min(band, rows.out - out);
      const int64_t start = rows.start + out * shape.stride;
      const int64_t end = start + windows * shape.stride + shared;
      const int64_t offset = plane * all.planes.dst_step + out * rows.dst_step;
      block.src = src + start * rows.src_step;
      block.dst = all.dst + offset;
      if (all.winners != nullptr) {
        block.winners = all.winners + 2 * offset;
        block.position = all.position + plane * all.numbers.plane + start * all.numbers.row;
      }
      block.above = static_cast<int>(std::max<int64_t>(-start, 0));
      block.below = static_cast<int>(std::max<int64_t>(start + shared - rows.in, 0));
      block.overhanging = std::clamp<int64_t>(end - rows.in, 0, windows);
      block.whole = windows - block.overhanging;
      block.lowest = all.src_begin - block.above * rows.src_step;
      block.highest =
          all.src_end - (std::min(end, rows.in) - 1 - start) * rows.src_step - all.depth_step;
      block.dst_highest = all.dst_highest - (windows - 1) * rows.dst_step;
      const std::byte* const reached = src + (start + shared) * rows.src_step * shape.depth;
      block.lookahead =
          far_ ? NextChunk(reached) : Quarters(reached + block.src_ahead, block_bytes);
      for (const kernels::StencilSpan& span : std::span(spans_, span_count_)) {
        if (!pass.stencil(block, span)) return false;
      }
      // Data that is full of NaN shows it at once.
      if (offset == 0 && reducer_.hopeful && kernels::NanWatch::SawNan()) return false;
    }
  }
  return true;
}

bool StencilPass::Run(const Pass& pass, const Region& src, const Box& inputs, const Region& dst,
                      const Box& outputs, std::byte* winners) {
  const Axis& depth = space_.axes[kDepth];
  const Axis& height = space_.axes[kHeight];
  const Axis& width = space_.axes[kWidth];
  index_steps_ = pass.index_steps;
  far_ = space_.out[kOuter] * space_.in_steps[kOuter] * reducer_.lane_bytes > kFarBytes;
  PlanRow(inputs[kWidth], outputs[kWidth], src.steps[kWidth]);
  const bool takes_depth = pass.shape.depth > 1;
  const auto planes_of = [&](Dim dim, int64_t stride) {
    return std::pair{kernels::Loop{dst.size[dim], stride * src.steps[dim], dst.steps[dim]},
                     stride * index_steps_[dim]};
  };
  auto outer = planes_of(kOuter, 1);
  auto inner = planes_of(kDepth, takes_depth ? std::min(depth.stride, depth.in) : 1);
  if (inner.first.count == 1) {
    std::swap(outer, inner);
  } else if (const int64_t count = inner.first.count;
             outer.first.src_step == count * inner.first.src_step &&
             outer.first.dst_step == count * inner.first.dst_step &&
             outer.second == count * inner.second) {
    inner.first.count *= std::exchange(outer.first.count, 1);
  }
  const kernels::Loop planes = inner.first;
  // How much of dst lies without gaps from the first of `planes` on.
  const int64_t row = outputs[kWidth].size() * pixel_;
  const int64_t plane = row * outputs[kHeight].size();
  const bool dense = dst.steps[kHeight] == row && (planes.count == 1 || planes.dst_step == plane);
  const int64_t gapless = dense ? planes.count * plane : 0;

  for (int64_t i = 0; i < outer.first.count; ++i) {
    for (int64_t o = 0; o < ClassesOf(height, outputs[kHeight]); ++o) {
      const ResidueClass rows = ResidueClassOf(height, inputs[kHeight], outputs[kHeight], o,
                                               src.steps[kHeight], dst.steps[kHeight]);
      const int64_t dst_offset = i * outer.first.dst_step + o * dst.steps[kHeight];
      kernels::StencilBlock block{
          .src = src.data + i * outer.first.src_step + rows.first * src.steps[kHeight],
          .dst = dst.data + dst_offset,
          .planes = planes,
          .src_step = rows.scan.src_step,
          .dst_step = rows.scan.dst_step,
          .tap_step = width.dilation * pixel_,
          .depth_step = takes_depth ? depth.dilation * src.steps[kDepth] : 0,
          .src_begin = src.begin,
          .src_end = src.end,
          .dst_highest = dst.data + dst_offset +
                         gapless * (outer.first.dst_step == gapless ? outer.first.count - i : 1),
          .divides = pass.finishes,
          .counts_rows = space_.counted[kHeight].has_value(),
          .keeps_values = dst.data != winners};
      if (winners != nullptr) {
        block.winners = winners + dst_offset * 2;
        block.position = Dot(CornerOf(inputs), index_steps_) + i * outer.second +
                         rows.first * index_steps_[kHeight];
        block.numbers = {.plane = inner.second,
                         .depth = takes_depth ? depth.dilation * index_steps_[kDepth] : 0,
                         .row = height.dilation * index_steps_[kHeight],
                         .pixel = width.stride * index_steps_[kWidth],
                         .lane = space_.out[kInner] == 1 ? width.stride * index_steps_[kWidth]
                                                         : index_steps_[kInner],
                         .tap = width.dilation * index_steps_[kWidth]};
      }
      if (!RunBlocks(pass, rows.scan, block)) return false;
    }
  }
  return true;
}

}  // namespace poold
