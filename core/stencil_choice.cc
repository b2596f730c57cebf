#include "core/stencil_choice.h"

#include <algorithm>

namespace poold {
namespace {

using kernels::CenterOf;
using kernels::Spacing;
using kernels::StencilShape;

// Shared columns gain nothing once they leave the first-level cache.
constexpr int64_t kLargestRing = 32 << 10;

bool Fits(const Axis& axis) {
  if (axis.adaptive || axis.kernel > kernels::kMostStencilTaps) return false;
  const int64_t center = CenterOf(axis.kernel) * axis.dilation;
  return axis.Start(0) + center >= 0 && axis.Start(axis.out - 1) + center < axis.in;
}

std::optional<Spacing> SpacingOf(const Axis& width, int64_t pixel,
                                 const kernels::Reducer& reducer) {
  if (width.stride > 2 || (width.stride == 2 && width.dilation > 1)) return std::nullopt;
  if (pixel >= reducer.vector_bytes) return Spacing::kWide;
  if (width.dilation > kernels::kShiftBlock / pixel) return std::nullopt;
  return width.dilation * pixel == reducer.lane_bytes ? Spacing::kLane : Spacing::kNarrow;
}

// The vectors of a row that a short stencil could take, or 0.
int ShortVectors(const Space& space, int64_t pixel, int64_t vector) {
  const Axis& height = space.axes[kHeight];
  const Axis& width = space.axes[kWidth];
  const int64_t row = width.out * pixel;
  if (!Fits(height) || height.kernel != width.kernel || height.stride > 1 || height.dilation > 1 ||
      width.stride > 1 || row > kernels::kMostShortVectors * vector) {
    return 0;
  }
  // Of several vectors, each pad must touch only the outermost.
  const int64_t pad =
      std::max(width.pad_before, width.Start(width.out - 1) + width.extent() - width.in);
  if (row > vector && pad * pixel > std::min(vector / 2, row - vector)) return 0;
  return static_cast<int>(CeilDiv(row, vector));
}

}  // namespace

int64_t StencilScratchBytes(const Space& space, const StencilShape& shape,
                            const kernels::Reducer& reducer) {
  if (shape.spacing != Spacing::kWide) return 0;
  const int64_t vectors = CeilDiv(space.out[kInner] * reducer.lane_bytes, reducer.vector_bytes);
  return shape.shared() * space.axes[kWidth].dilation * vectors * reducer.vector_bytes;
}

std::optional<Pass> StencilPassOf(const Space& space, const kernels::Arithmetic& arithmetic,
                                  Dim from) {
  const kernels::Reducer& reducer = *arithmetic.reducer;
  const Axis& depth = space.axes[kDepth];
  const Axis& height = space.axes[kHeight];
  const Axis& width = space.axes[kWidth];
  if (arithmetic.stencils == nullptr || !Fits(width)) return std::nullopt;
  const int64_t pixel = space.out[kInner] * reducer.lane_bytes;
  // The general passes put several short rows in a vector, most easily if those run on as one.
  const bool runs_on = width.kernel == width.stride || (width.kernel == 3 && width.out == width.in);
  if (width.out * pixel < reducer.vector_bytes / (runs_on && !arithmetic.prefers_stencils ? 2 : 8))
    return std::nullopt;
  const auto pass_of = [&](Dim first, const StencilShape& shape) -> std::optional<Pass> {
    const kernels::Stencil stencil = arithmetic.stencils(shape);
    if (stencil == nullptr || StencilScratchBytes(space, shape, reducer) > kLargestRing)
      return std::nullopt;
    const int rows = shape.depth * shape.height;
    return Pass{
        .dim = first,
        .method = Method::kStencil,
        .loads = static_cast<double>((rows * shape.stride + shape.width) * reducer.lane_bytes) /
                 static_cast<double>(reducer.vector_bytes),
        .roundings = rows + shape.width - 2,
        .stencil = stencil,
        .shape = shape};
  };
  const auto taps = static_cast<int>(width.kernel);
  if (const int vectors = ShortVectors(space, pixel, reducer.vector_bytes);
      vectors > 0 && from <= kHeight) {
    if (auto pass = pass_of(kHeight, {1, taps, taps, 1, Spacing::kNarrow, vectors})) return pass;
  }
  const std::optional<Spacing> spacing = SpacingOf(width, pixel, reducer);
  if (!spacing) return std::nullopt;
  // Nine rows at once need a long loop to pay, and longer still where a depth pass would stay in
  // the cache.
  const int64_t least_row =
      spacing == Spacing::kWide && width.stride == 1 ? 8192 : 2 * reducer.vector_bytes;
  const bool takes_depth =
      depth.kernel == 2 || arithmetic.prefers_stencils || width.out * pixel > least_row;
  for (const Dim first : {kDepth, kHeight, kWidth}) {
    if (first < from || (first <= kHeight && !Fits(height))) continue;
    if (first == kDepth && (depth.kernel == 1 || !Fits(depth) || !takes_depth)) continue;
    const StencilShape shape{first == kDepth ? static_cast<int>(depth.kernel) : 1,
                             first <= kHeight ? static_cast<int>(height.kernel) : 1, taps,
                             static_cast<int>(width.stride), *spacing};
    if (auto pass = pass_of(first, shape)) return pass;
  }
  return std::nullopt;
}

}  // namespace poold
