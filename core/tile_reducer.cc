#include "core/tile_reducer.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/kernels/nan_watch.h"
#include "core/residue_class.h"
#include "core/stencil_choice.h"
#include "core/stencil_pass.h"

namespace poold {
namespace {

using kernels::kMaxVectorBytes;
using kernels::Loop;
using kernels::Runs;
using kernels::TapLoop;

// Neighbouring outputs whose taps have the same pattern. Positions are relative to the tile.
struct Group {
  int64_t output;
  int64_t count;
  Taps taps;
};

template <class Visit>
void ForEachGroup(const Axis& axis, Range outputs, Range inputs, Visit visit) {
  const Range all = axis.WholeWindowsIn(inputs);
  const int64_t begin = std::clamp(all.begin, outputs.begin, outputs.end);
  const int64_t end = std::clamp(all.end, begin, outputs.end);
  // The interior goes first: it reads memory in order, and leaves the edges' inputs in the cache.
  if (begin < end) {
    visit(
        Group{begin - outputs.begin, end - begin, {axis.Start(begin) - inputs.begin, axis.kernel}});
  }
  for (const Range edge : {Range{outputs.begin, begin}, Range{end, outputs.end}}) {
    for (int64_t o = edge.begin; o < edge.end; ++o) {
      const Taps taps = axis.TapsOf(o, inputs);
      visit(Group{o - outputs.begin, 1, {taps.first - inputs.begin, taps.count}});
    }
  }
}

// A stride or dilation past the input is never taken, and must not overflow.
int64_t StepOf(int64_t distance, const Axis& axis, int64_t unit) {
  return std::min(distance, axis.in) * unit;
}

// The loops that pair the elements of two regions, to be narrowed and then handed to a kernel.
struct Nest {
  Nest(const Region& from, const Region& to)
      : src(from.data),
        dst(to.data),
        bytes(to.size[kInner] * to.steps[kInner]),
        growth(from.steps[kInner] < to.steps[kInner] ? to.steps[kInner] / from.steps[kInner] : 1) {
    for (int dim = 0; dim < kInner; ++dim)
      loops[dim] = {to.size[dim], from.steps[dim], to.steps[dim]};
  }

  TapLoop Select(Dim dim, const Axis& axis, const Group& group) {
    Loop& loop = loops[dim];
    const int64_t unit = loop.src_step;
    src += group.taps.first * unit;
    dst += group.output * loop.dst_step;
    loop = {group.count, StepOf(axis.stride, axis, unit), loop.dst_step};
    return {group.taps.count, StepOf(axis.dilation, axis, unit)};
  }

  // Makes whole rows the runs.
  void TakeRows() { bytes *= std::exchange(loops[kWidth].count, 1); }

  // Merges what loops it can and calls `kernel(runs)`. Runs join if they follow each other in the
  // destination and lie `stride` times as far apart in the source.
  template <class Kernel>
  void Issue(int64_t stride, Kernel kernel) const {
    std::array<Loop, kInner> merged;
    int used = 0;
    int64_t run = bytes;
    for (int dim = kWidth; dim >= 0; --dim) {
      const Loop& loop = loops[dim];
      if (loop.count == 1) continue;
      if (used == 0 && loop.dst_step == run && loop.src_step * growth == run * stride) {
        run *= loop.count;
      } else if (Loop& last = merged[std::max(used - 1, 0)];
                 used > 0 && loop.src_step == last.count * last.src_step &&
                 loop.dst_step == last.count * last.dst_step) {
        last.count *= loop.count;
      } else {
        merged[used++] = loop;
      }
    }
    for (int64_t i = 0; i < merged[3].count; ++i) {
      for (int64_t j = 0; j < merged[2].count; ++j) {
        kernel(Runs{src + i * merged[3].src_step + j * merged[2].src_step,
                    dst + i * merged[3].dst_step + j * merged[2].dst_step, merged[1], merged[0],
                    run});
      }
    }
  }

  void Fold(kernels::FoldLoop fold, TapLoop rows, TapLoop taps) const {
    Issue(1, [&](const Runs& runs) { fold(runs, rows, taps); });
  }

  const std::byte* src;
  std::byte* dst;
  int64_t bytes;
  int64_t growth;  // of an element, from src to dst
  std::array<Loop, kInner> loops;
};

int64_t PaddedWidth(const Axis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + axis.extent();
}

// Whole rows and whole vectors, and enough of them to be worth a loop.
int64_t MaskPeriod(const kernels::Reducer& reducer, int64_t row_bytes) {
  const int64_t least = std::lcm(row_bytes, reducer.vector_bytes);
  return least * CeilDiv(16 * reducer.vector_bytes, least);
}

// Rows start on a vector's boundary, unless levels would waste time on the slack.
int64_t PitchOf(const Pass& pass, const kernels::Reducer& reducer, int64_t bytes) {
  if ((pass.levels.size() > 1 && !pass.at_once) || bytes < reducer.vector_bytes) return bytes;
  return CeilDiv(bytes, reducer.vector_bytes) * reducer.vector_bytes;
}

// Loops read, and ignore, this much on either side of rows in scratch.
constexpr int64_t kMargin = 2 * kMaxVectorBytes;

// What an earlier job left there could pass for a NaN, and have the task redone for nothing.
void ClearMargins(std::byte* begin, int64_t bytes) {
  std::memset(begin - kMargin, 0, kMargin);
  std::memset(begin + bytes, 0, kMargin);
}

}  // namespace

ReducerScratch::ReducerScratch(const Space& space, const Passes& passes,
                               const kernels::Reducer& reducer, const Sizes& inputs,
                               const Sizes& outputs) {
  int64_t padded_bytes = 0;
  int64_t level_bytes = 0;
  int64_t suffix_bytes = 0;
  int64_t window_bytes = 0;
  std::array<int64_t, 2> between_bytes{};
  Sizes size = inputs;
  for (size_t i = 0; i < passes.size(); ++i) {
    const Pass& pass = passes[i];
    const Axis& axis = space.axes[pass.dim];
    const Sizes steps = DenseSteps(size, reducer.lane_bytes);
    if (pass.method == Method::kSlide) {
      const int64_t row = PaddedWidth(axis, outputs[kWidth]) * steps[kWidth];
      padded_bytes = size[kOuter] * size[kDepth] * size[kHeight] * PitchOf(pass, reducer, row) +
                     3 * kMaxVectorBytes;
      if (pass.levels.size() > 1 && !pass.at_once) level_bytes = padded_bytes;
    } else if (pass.method == Method::kScan) {
      const int64_t block = std::min(4 * reducer.vector_bytes, 2 * steps[pass.dim]);
      suffix_bytes = std::max(suffix_bytes, std::min(axis.kernel, size[pass.dim]) * block);
    } else if (pass.method == Method::kAcross) {
      window_bytes = outputs[kWidth] * int64_t{sizeof(Taps)};
    } else if (pass.method == Method::kMasked) {
      window_bytes = axis.kernel * (MaskPeriod(reducer, steps[kHeight]) + kMaxVectorBytes);
    } else if (pass.method == Method::kStencil) {
      window_bytes = StencilScratchBytes(space, pass.shape, reducer);
    }
    size = SizeAfter(pass, size, outputs);
    if (i + 1 < passes.size()) between_bytes[i] = Volume(size) * reducer.lane_bytes;
  }
  // The levels lie after the padded rows, so that a step from these to them is positive.
  const auto with_margins = [&](int64_t size) {
    return Reserve(bytes, size > 0 ? size + 2 * kMargin : 0) + kMargin;
  };
  padded = with_margins(padded_bytes);
  for (int64_t& level : levels) level = with_margins(level_bytes);
  for (size_t i = 0; i < between.size(); ++i) between[i] = with_margins(between_bytes[i]);
  suffixes = Reserve(bytes, suffix_bytes);
  windows = Reserve(bytes, window_bytes);
}

bool TileReducer::Reduce(Region src, const Box& inputs, const Region& dst, const Box& outputs,
                         std::byte* winners) {
  inputs_ = &inputs;
  outputs_ = &outputs;
  if (NeedsPaddedRows(passes_[0])) {
    const Region rows = PrepareRows(passes_[0], src.size);
    Combine(src, 1, 0, rows);
    src = rows;
  }
  for (size_t i = 0; i < passes_.size(); ++i) {
    const Pass& pass = passes_[i];
    Region to = dst;
    if (i + 1 < passes_.size()) {
      const Sizes size = SizeAfter(pass, src.size, dst.size);
      to = NeedsPaddedRows(passes_[i + 1]) ? PrepareRows(passes_[i + 1], size)
                                           : PrepareDense(scratch_ + layout_.between[i], size);
    }
    switch (pass.method) {
      case Method::kFold:
      case Method::kFoldPlane:
        Fold(pass, src, to);
        break;
      case Method::kStencil:
        if (!RunStencilPass(space_, reducer_, pass, {src, inputs, to, outputs, winners},
                            scratch_ + layout_.windows)) {
          return false;
        }
        break;
      case Method::kScan:
        Scan(pass.dim, src, to);
        break;
      case Method::kSlide:
        Slide(pass, src, to);
        break;
      case Method::kMasked:
        FoldMasked(src, to);
        break;
      case Method::kAcross:
        Across(src, to);
        break;
    }
    if (reducer_.hopeful && kernels::NanWatch::SawNan()) return false;
    src = to;
  }
  return true;
}

void TileReducer::Combine(const Region& src, int64_t count, int64_t step, const Region& dst) const {
  Nest(src, dst).Fold(reducer_.fold, {}, {count, step});
}

void TileReducer::Fold(const Pass& pass, const Region& src, const Region& dst) const {
  const Nest whole(src, dst);
  const kernels::FoldLoop fold = pass.lifting_fold != nullptr ? pass.lifting_fold : reducer_.fold;
  const auto for_each_part = [&](const Nest& nest, Dim dim, auto visit) {
    ForEachGroup(space_.axes[dim], (*outputs_)[dim], (*inputs_)[dim], [&](const Group& group) {
      Nest part = nest;
      const TapLoop taps = part.Select(dim, space_.axes[dim], group);
      visit(part, taps);
    });
  };
  // The two folds add in different orders, so the choice must not depend on where the input lies.
  const bool takes_rows = pass.dim < kWidth && dst.size[kInner] == space_.out[kInner];
  const bool wide = whole.bytes * (takes_rows ? dst.size[kWidth] : 1) > 6 * reducer_.vector_bytes;
  const int64_t long_window = space_.in_steps[pass.dim] * reducer_.lane_bytes < 1024 ? 24 : 12;
  for_each_part(whole, pass.dim, [&](const Nest& band, TapLoop rows) {
    if (wide && pass.lifting_fold == nullptr && rows.count >= long_window)
      return band.Issue(1, [&](const Runs& runs) { reducer_.fold_long(runs, rows); });
    if (pass.method == Method::kFold) return band.Fold(fold, {}, rows);
    for_each_part(band, kWidth,
                  [&](const Nest& part, TapLoop taps) { part.Fold(fold, rows, taps); });
  });
}

void TileReducer::Scan(Dim dim, const Region& src, const Region& dst) const {
  const Axis& axis = space_.axes[dim];
  const Range inputs = (*inputs_)[dim];
  const Range outputs = (*outputs_)[dim];
  if (outputs.size() == 1) return Fold({dim, Method::kFold}, src, dst);  // a slice may have no taps
  for (int64_t o = 0; o < ClassesOf(axis, outputs); ++o) {
    const ResidueClass taps =
        ResidueClassOf(axis, inputs, outputs, o, src.steps[dim], dst.steps[dim]);
    Nest nest(src, dst);
    nest.Select(dim, axis, {o, 1, {taps.first, 0}});
    nest.Issue(
        1, [&](const Runs& runs) { reducer_.scan(runs, taps.scan, scratch_ + layout_.suffixes); });
  }
}

bool TileReducer::NeedsPaddedRows(const Pass& pass) const {
  return pass.method == Method::kSlide &&
         (pass.levels.size() > 1 ||
          PaddedWidth(space_.axes[kWidth], (*outputs_)[kWidth].size()) > (*inputs_)[kWidth].size());
}

Region TileReducer::PrepareDense(std::byte* data, const Sizes& size) const {
  Region region = Region::Dense(data, size, reducer_.lane_bytes);
  ClearMargins(data, region.end - data);
  region.begin -= kMargin;
  region.end += kMargin;
  return region;
}

// Returns the part of the rows that is left to fill.
Region TileReducer::PrepareRows(const Pass& pass, const Sizes& size) {
  const Axis& axis = space_.axes[kWidth];
  const int64_t pixel = size[kInner] * reducer_.lane_bytes;
  const PaddedRows rows{
      .before = ((*inputs_)[kWidth].begin - axis.Start((*outputs_)[kWidth].begin)) * pixel,
      .filled = size[kWidth] * pixel,
      .pitch = PitchOf(pass, reducer_, PaddedWidth(axis, (*outputs_)[kWidth].size()) * pixel),
      .count = size[kOuter] * size[kDepth] * size[kHeight]};
  std::byte* const data =
      scratch_ + layout_.padded + CeilDiv(rows.before, kMaxVectorBytes) * kMaxVectorBytes;
  if (rows.before != rows_.before || rows.filled != rows_.filled || rows.pitch != rows_.pitch ||
      rows.count > rows_.count) {
    rows_ = rows;
    ClearMargins(data - rows.before, rows.count * rows.pitch);
    // A fold of no taps gives the identity.
    const auto fill = [&](int64_t offset, int64_t count, int64_t bytes) {
      if (bytes == 0) return;
      reducer_.fold({data, data + offset, {}, {count, 0, rows.pitch}, bytes}, {}, {0, 0});
    };
    if (rows.filled <= 4 * kMaxVectorBytes) {
      fill(-rows.before, 1, rows.count * rows.pitch);
    } else {
      fill(-rows.before, rows.count, rows.before);
      fill(rows.filled, rows.count, rows.pitch - rows.before - rows.filled);
    }
  }
  const int64_t plane = rows.pitch * size[kHeight];
  return {data,
          size,
          {plane * size[kDepth], plane, rows.pitch, pixel, reducer_.lane_bytes},
          scratch_,
          scratch_ + layout_.bytes};
}

void TileReducer::Slide(const Pass& pass, Region src, const Region& dst) const {
  const Axis& axis = space_.axes[kWidth];
  const int64_t pixel = src.steps[kWidth];
  const int64_t tap = axis.dilation * pixel;
  if (NeedsPaddedRows(pass)) src.data -= rows_.before;
  if (pass.at_once) {
    Nest nest(src, dst);
    nest.TakeRows();
    return nest.Issue(1, [&](const Runs& runs) { reducer_.fold_adjacent(runs, axis.kernel); });
  }
  std::byte* const rows = src.data;
  const auto taps_of = [&](const Level& level) -> TapLoop {
    if (!level.extends) return {level.count, level.distance * tap};
    std::byte* const next_tap = rows + level.distance * tap;
    return {2, std::exchange(src.data, next_tap) - next_tap};
  };
  // All but the last level take the rows as one, and are right wherever a window fits in its row.
  int64_t valid = src.size[kOuter] * src.steps[kOuter];
  for (size_t i = 0; i + 1 < pass.levels.size(); ++i) {
    const Level& level = pass.levels[i];
    const TapLoop taps = taps_of(level);
    valid -= level.extends ? tap : (level.count - 1) * taps.step;
    std::byte* const to = scratch_ + layout_.levels[i % 2];
    reducer_.fold({src.data, to, {}, {}, valid}, {}, taps);
    ClearMargins(to, valid);
    src.data = to;
  }
  const TapLoop taps = taps_of(pass.levels.back());
  Nest nest(src, dst);
  nest.TakeRows();
  if (axis.stride == 1) return nest.Fold(reducer_.fold, {}, taps);
  nest.Issue(axis.stride,
             [&](const Runs& runs) { reducer_.decimate(runs, taps, pixel, axis.stride, src.end); });
}

void TileReducer::FoldMasked(const Region& src, const Region& dst) {
  const Axis& axis = space_.axes[kWidth];
  const int64_t pixel = src.steps[kWidth];
  const int64_t row = axis.in * pixel;
  const int64_t period = MaskPeriod(reducer_, row);
  const int64_t length = period + reducer_.vector_bytes;
  std::byte* const masks = scratch_ + layout_.windows;
  for (int64_t tap = 0; tap < axis.kernel && !has_masks_; ++tap) {
    std::byte* const mask = masks + tap * length;
    const int64_t shift = (tap * axis.dilation - axis.pad_before) * pixel;
    std::memset(mask, 0, row);
    std::memset(mask + std::clamp<int64_t>(-shift, 0, row), 0xFF,
                std::max<int64_t>(0, row - std::abs(shift)));
    for (int64_t done = row; done < length; done *= 2)
      std::memcpy(mask + done, mask, std::min(done, length - done));
  }
  has_masks_ = true;
  Nest nest(src, dst);
  nest.TakeRows();
  nest.src -= axis.pad_before * pixel;
  // The rest of a vector is cheaper to compute than to avoid, so a short run goes through scratch.
  nest.Issue(1, [&](const Runs& runs) {
    const TapLoop taps{axis.kernel, axis.dilation * pixel};
    if (runs.bytes >= reducer_.vector_bytes) return reducer_.fold_masked(runs, taps, masks, period);
    for (int64_t i = 0; i < runs.outer.count * runs.inner.count; ++i) {
      const auto [outer, inner] = std::div(i, runs.inner.count);
      std::byte whole[kMaxVectorBytes];
      reducer_.fold_masked({runs.src + outer * runs.outer.src_step + inner * runs.inner.src_step,
                            whole,
                            {},
                            {},
                            reducer_.vector_bytes},
                           taps, masks, period);
      std::memcpy(runs.dst + outer * runs.outer.dst_step + inner * runs.inner.dst_step, whole,
                  runs.bytes);
    }
  });
}

void TileReducer::Across(const Region& src, const Region& dst) {
  const Axis& axis = space_.axes[kWidth];
  const Range outputs = (*outputs_)[kWidth];
  const Range inputs = (*inputs_)[kWidth];
  const std::span windows(reinterpret_cast<Taps*>(scratch_ + layout_.windows), outputs.size());
  if (const std::array wanted{outputs, inputs}; listed_windows_ != wanted) {
    listed_windows_ = wanted;
    for (int64_t o = outputs.begin; o < outputs.end; ++o) {
      const Taps taps = axis.TapsOf(o, inputs);
      windows[o - outputs.begin] = {taps.first - inputs.begin, taps.count};
    }
  }
  Nest nest(src, dst);
  nest.TakeRows();
  nest.Issue(0, [&](const Runs& runs) { reducer_.across(runs, windows, axis.kernel, src.end); });
}

}  // namespace poold
