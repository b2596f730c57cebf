#include "core/row_guard.h"

#include <algorithm>

namespace poold {
namespace {

using kernels::StencilGroup;
using kernels::StencilJob;

// Requires that only items at the ends may be unsafe.
template <class IsSafe>
Range SafeAmong(int64_t count, IsSafe is_safe) {
  Range safe{0, count};
  while (safe.begin < count && !is_safe(safe.begin)) ++safe.begin;
  while (safe.end > safe.begin && !is_safe(safe.end - 1)) --safe.end;
  return safe;
}

}  // namespace

RowGuard::RowGuard(const Pass& pass, const StencilJob& job, int64_t rows, int64_t vector_bytes)
    : pass_(pass), rows_(rows) {
  const kernels::StencilLanes& lanes = job.lanes;
  Range read{lanes.center - (lanes.center > 0 ? vector_bytes : 0),
             lanes.center + job.steps * pass.shape.stride * vector_bytes};
  int64_t written = CeilDiv(lanes.out, vector_bytes) * vector_bytes;
  if (pass.shape.vectors > 0) {
    written = std::max(lanes.out, vector_bytes);
    read = {-lanes.padding, written + (pass.shape.width - 1) * lanes.tap - lanes.padding};
  }
  lowest_ = job.src_begin - read.begin;
  highest_ = job.src_end - read.end;
  spill_ = written - lanes.out;
}

int64_t RowGuard::LastRow(const StencilGroup& band) const {
  return band.src[pass_.shape.depth * pass_.shape.height - 1];
}

bool RowGuard::Run(StencilJob& job) const {
  const int64_t planes = job.planes;
  const int64_t plane_bytes = rows_ * job.lanes.out;
  const bool gapless = job.plane.dst == plane_bytes && job.row.dst == job.lanes.out;
  int64_t deepest = 0;
  for (const StencilGroup& band : job.bands)
    deepest = std::max(deepest, LastRow(band) + (band.count - 1) * job.row.src);
  const Range safe = SafeAmong(planes, [&](int64_t plane) {
    const std::byte* const src = job.src + plane * job.plane.src;
    return src >= lowest_ && src + deepest <= highest_ &&
           spill_ <= (gapless ? (planes - 1 - plane) * plane_bytes : 0);
  });
  bool trusted = true;
  for (int64_t plane = 0; plane < planes; plane += job.planes) {
    job.guarded = plane != safe.begin;
    job.planes = job.guarded ? 1 : safe.size();
    // A short stencil takes its planes whole.
    trusted &= job.guarded && pass_.shape.vectors == 0 ? RunPlane(job) : pass_.stencil(job);
    job.Advance(job.plane * job.planes);
  }
  job.Advance(job.plane * -planes);
  job.planes = planes;
  return trusted;
}

bool RowGuard::RunPlane(StencilJob& job) const {
  const std::span<const StencilGroup> bands = job.bands;
  const bool gapless = job.row.dst == job.lanes.out;
  bool trusted = true;
  int64_t done = 0;
  for (const StencilGroup& band : bands) {
    const Range safe = SafeAmong(band.count, [&](int64_t row) {
      const std::byte* const src = job.src + row * job.row.src;
      return src + band.src[0] >= lowest_ && src + LastRow(band) <= highest_ &&
             spill_ <= (gapless ? (rows_ - 1 - done - row) * job.lanes.out : 0);
    });
    StencilGroup part = band;
    job.bands = {&part, 1};
    for (const Range rows : {Range{0, safe.begin}, safe, Range{safe.end, band.count}}) {
      if (rows.size() == 0) continue;
      kernels::StencilStep offset = job.row * rows.begin;
      offset.dst += done * job.row.dst;
      part.count = rows.size();
      job.guarded = rows != safe;
      job.Advance(offset);
      trusted &= pass_.stencil(job);
      job.Advance(offset * -1);
    }
    done += band.count;
  }
  job.bands = bands;
  return trusted;
}

}  // namespace poold
