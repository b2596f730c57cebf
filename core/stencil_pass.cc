#include "core/stencil_pass.h"

#include <algorithm>
#include <array>

#include "core/row_guard.h"

namespace poold {
namespace {

using kernels::CenterOf;
using kernels::Spacing;
using kernels::StencilGroup;
using kernels::StencilJob;
using kernels::StencilLanes;
using kernels::StencilStep;

// Longer rows are streams that the hardware prefetches well.
constexpr int64_t kLongestPrefetchedRow = 16 << 10;

// Each tap may enter the input, and leave it.
using Groups = std::array<StencilGroup, 2 * kernels::kMostStencilTaps>;

// Writes the groups of a tile along one axis to `groups`, and returns them. `unit` is the step of
// one input.
std::span<StencilGroup> GroupsOf(const Axis& axis, Range inputs, Range outputs, StencilStep unit,
                                 bool counts, Groups& groups) {
  size_t used = 0;
  for (int64_t o = outputs.begin; o < outputs.end; o += groups[used++].count) {
    const Taps taps = axis.TapsOf(o, inputs);
    const int64_t start = axis.Start(o);
    const int64_t last = taps.first + (taps.count - 1) * axis.dilation;
    StencilGroup& group = groups[used];
    group.count = std::min(outputs.end - o, CeilDiv(inputs.end - last, axis.stride));
    if (taps.first > start) {
      group.count =
          std::min(group.count, CeilDiv(inputs.begin - taps.first + axis.dilation, axis.stride));
    }
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t wanted = start + tap * axis.dilation;
      const int64_t taken = std::clamp(wanted, taps.first, last);
      group.src[tap] = (taken - inputs.begin) * unit.src;
      group.positions[tap] = static_cast<int32_t>((taken - inputs.begin) * unit.position);
      group.weights[tap] = taken == wanted ? 1 : 0;
    }
    group.divisor = counts ? static_cast<float>(taps.count) : 1;
  }
  return std::span(groups).first(used);
}

// Works out the parts of a tile's job.
class JobPlanner {
 public:
  JobPlanner(const Space& space, const kernels::Reducer& reducer, const Pass& pass,
             const StencilTile& tile)
      : space_(space), reducer_(reducer), pass_(pass), tile_(tile) {}

  StencilStep UnitOf(Dim dim) const {
    return {tile_.src.steps[dim], tile_.dst.steps[dim], pass_.index_steps[dim]};
  }

  StencilStep StepOf(Dim dim) const {
    const StencilStep unit = UnitOf(dim);
    const int64_t stride = dim >= pass_.dim && (tile_.dst.size[dim] > 1 || dim == kWidth)
                               ? space_.axes[dim].stride
                               : 1;
    return {stride * unit.src, unit.dst, stride * unit.position};
  }

  // The groups along `dim`. One that another pass pools is a single group of one tap.
  std::span<StencilGroup> Along(Dim dim, Groups& groups) const {
    if (dim >= pass_.dim) {
      return GroupsOf(space_.axes[dim], tile_.inputs[dim], tile_.outputs[dim], UnitOf(dim),
                      space_.counted[dim].has_value(), groups);
    }
    groups[0] = {.count = tile_.dst.size[dim], .weights = {1}, .divisor = 1};
    return std::span(groups).first(1);
  }

  // The groups along the height, with each row once for each depth tap of `layer`.
  std::span<StencilGroup> Bands(const StencilGroup& layer, Groups& groups) const {
    const std::span bands = Along(kHeight, groups);
    const int height = pass_.shape.height;
    for (StencilGroup& band : bands) {
      for (int depth = pass_.shape.depth - 1; depth >= 0; --depth) {
        for (int row = 0; row < height; ++row) {
          band.src[depth * height + row] = layer.src[depth] + band.src[row];
          band.positions[depth * height + row] = layer.positions[depth] + band.positions[row];
          band.weights[depth * height + row] = layer.weights[depth] * band.weights[row];
        }
      }
      band.divisor *= layer.divisor;
    }
    return bands;
  }

  void PlanPixels(Groups& groups, std::byte* scratch, StencilJob& job) const {
    const std::span columns = Along(kWidth, groups);
    for (StencilGroup& group : columns) group.divisor *= static_cast<float>(space_.fixed_divisor);
    job.pixels = {.groups = columns,
                  .step = StepOf(kWidth),
                  .bytes = tile_.src.steps[kWidth],
                  .ring = scratch,
                  .dilation = space_.axes[kWidth].dilation,
                  .start = Start(),
                  .in = tile_.inputs[kWidth].size()};
    job.steps = CeilDiv(job.pixels.bytes, reducer_.vector_bytes);
    job.lane_position = pass_.index_steps[kInner];
  }

  void PlanLanes(StencilJob& job) const {
    const Axis& axis = space_.axes[kWidth];
    const int64_t pixel = tile_.src.steps[kWidth];
    const int64_t column = pass_.index_steps[kWidth];
    StencilLanes& lanes = job.lanes;
    lanes.tap = axis.dilation * pixel;
    lanes.center = Start() * pixel + CenterOf(axis.kernel) * lanes.tap;
    lanes.padding = -Start() * pixel;
    lanes.in = tile_.inputs[kWidth].size() * pixel - lanes.center;
    lanes.out = tile_.outputs[kWidth].size() * pixel;
    job.steps = CeilDiv(axis.stride == 1 ? lanes.in : lanes.out, reducer_.vector_bytes);
    job.position += Start() * column;
    job.lane_position = space_.out[kInner] == 1 ? axis.stride * column : pass_.index_steps[kInner];
    job.tap_position = axis.dilation * column;
    if (pass_.shape.vectors > 0) return PlanShortRows(job);
    if (job.divides) FillDivisors(job.steps, lanes);
  }

  // Requires the job's rows.
  void PlanTraffic(StencilJob& job) const {
    const Region& dst = tile_.dst;
    const int64_t vector = reducer_.vector_bytes;
    const int64_t row = dst.size[kWidth] * dst.steps[kWidth];
    // One row at a time, or several planes, are streams enough.
    const bool prefetches = pass_.prefetches && pass_.shape.depth == 1 && pass_.shape.height > 1 &&
                            job.row.src <= kLongestPrefetchedRow;
    job.prefetch_bytes = prefetches ? CeilDiv(job.row.src, CeilDiv(row, vector)) : 0;
    const int64_t run = pass_.shape.spacing == Spacing::kWide ? dst.steps[kWidth] : row;
    const uintptr_t starts = reinterpret_cast<uintptr_t>(dst.data) |
                             reinterpret_cast<uintptr_t>(tile_.winners) | dst.steps[kHeight] | run;
    job.streams = pass_.streams && starts % vector == 0;
  }

 private:
  // The first window's first column, in the tile's inputs or before them.
  int64_t Start() const {
    return space_.axes[kWidth].Start(tile_.outputs[kWidth].begin) - tile_.inputs[kWidth].begin;
  }

  void PlanShortRows(StencilJob& job) const {
    const Range inputs = tile_.inputs[kHeight];
    const Range outputs = tile_.outputs[kHeight];
    job.rows = {.start = space_.axes[kHeight].Start(outputs.begin) - inputs.begin,
                .in = inputs.size(),
                .out = outputs.size(),
                .divisor = job.divides ? static_cast<float>(space_.fixed_divisor) : 1,
                .counts_rows = job.divides && space_.counted[kHeight],
                .counts_columns = job.divides && space_.counted[kWidth]};
    // The last vector ends with the row, and those in the middle share its overlap.
    const int64_t vector = reducer_.vector_bytes;
    const int last = pass_.shape.vectors - 1;
    const int64_t overlap = pass_.shape.vectors * vector - job.lanes.out;
    for (int i = 1; i <= last; ++i)
      job.rows.offsets[i] =
          i * vector - (i == last ? overlap : std::max<int64_t>(overlap - vector / 2, 0));
  }

  void FillDivisors(int64_t steps, StencilLanes& lanes) const {
    const Axis& axis = space_.axes[kWidth];
    const int64_t vector = reducer_.vector_bytes;
    const int64_t last = (steps - 1) * vector;
    const std::array<int64_t, StencilLanes::kPlaces> offsets{0, 0, last - vector, last};
    for (int place = 0; place < StencilLanes::kPlaces; ++place) {
      for (int64_t lane = 0; lane < vector / 4; ++lane) {
        int taps = space_.counted[kWidth] ? 0 : 1;
        for (int64_t tap = 0; tap < axis.kernel && space_.counted[kWidth]; ++tap) {
          const int64_t at =
              (offsets[place] + 4 * lane) * axis.stride + tap * lanes.tap - lanes.padding;
          taps += place == StencilLanes::kMiddle || (at >= 0 && at < lanes.center + lanes.in);
        }
        lanes.divisors[place][lane] = static_cast<float>(space_.fixed_divisor * std::max(taps, 1));
      }
    }
  }

  const Space& space_;
  const kernels::Reducer& reducer_;
  const Pass& pass_;
  const StencilTile& tile_;
};

struct Repeat {
  int64_t count;
  StencilStep step;
};

// Outer, depth and height, merged where they follow each other, and moved inwards over those of
// one.
void Collapse(std::array<Repeat, 3>& repeats, bool takes_rows) {
  for (int round = 0; round < 2; ++round) {
    for (int inner = takes_rows ? 2 : 1; inner > 0; --inner) {
      auto& [count, step] = repeats[inner];
      Repeat& outer = repeats[inner - 1];
      if (count == 1) {
        std::swap(repeats[inner], outer);
      } else if (outer.step == step * count) {
        count *= std::exchange(outer.count, 1);
      }
    }
  }
}

}  // namespace

bool RunStencilPass(const Space& space, const kernels::Reducer& reducer, const Pass& pass,
                    const StencilTile& tile, std::byte* scratch) {
  const JobPlanner planner(space, reducer, pass, tile);
  const bool wide = pass.shape.spacing == Spacing::kWide;
  StencilJob job{.src = tile.src.data,
                 .dst = tile.dst.data,
                 .position = Dot(CornerOf(tile.inputs), pass.index_steps),
                 .src_begin = tile.src.begin,
                 .src_end = tile.src.end,
                 .divides = pass.finishes,
                 .winners = tile.winners,
                 .keeps_values = tile.dst.data != tile.winners};
  Groups layers;
  Groups band_groups;
  Groups columns;
  wide ? planner.PlanPixels(columns, scratch, job) : planner.PlanLanes(job);
  for (const StencilGroup& layer : planner.Along(kDepth, layers)) {
    const std::span bands = planner.Bands(layer, band_groups);
    std::array<Repeat, 3> repeats{{{tile.dst.size[kOuter], planner.StepOf(kOuter)},
                                   {layer.count, planner.StepOf(kDepth)},
                                   {tile.dst.size[kHeight], planner.StepOf(kHeight)}}};
    Collapse(repeats, bands.size() == 1 && pass.shape.vectors == 0);
    const auto [outer, planes, rows] = repeats;
    if (bands.size() == 1) bands[0].count = rows.count;
    job.planes = planes.count;
    job.plane = planes.step;
    job.bands = bands;
    job.row = rows.step;
    planner.PlanTraffic(job);
    const RowGuard guard(pass, job, rows.count, reducer.vector_bytes);
    for (int64_t i = 0; i < outer.count; ++i, job.Advance(outer.step)) {
      if (!(wide ? pass.stencil(job) : guard.Run(job))) return false;
    }
    job.Advance(outer.step * -outer.count);
    job.Advance({.dst = layer.count * tile.dst.steps[kDepth]});
  }
  return true;
}

}  // namespace poold
