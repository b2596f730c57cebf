#include "core/passes.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/stencil_choice.h"

namespace poold {
namespace {

constexpr int64_t kWidestNarrowPixel = 16;
constexpr int64_t kMostUnrolledTaps = 5;
constexpr int64_t kLongestMaskedRow = 256;  // bytes; tiles never cut such a row

// A max may cover its window with overlapping parts; a sum needs parts that fit exactly.
void AddLevels(int64_t kernel, bool idempotent, Pass& pass) {
  Level level{kernel, 1};
  if (kernel > kMostUnrolledTaps) {
    const auto fits = [&](int64_t count) { return idempotent || kernel % count == 0; };
    const auto part = [&](int64_t count) { return kernel - (count - 1) * (kernel / count); };
    // The first level is the cheapest per tap, so it should be as long as it can.
    int64_t count = 0;
    for (const int64_t c : {2, 5, 3, 4}) count = fits(c) ? c : count;
    for (const int64_t c : {5, 4, 3, 2})
      count = fits(c) && part(c) <= kMostUnrolledTaps ? c : count;
    if (count > 0) {
      level = {count, kernel / count};
      AddLevels(part(count), idempotent, pass);
    } else {
      level = {2, kernel - 1, true};
      AddLevels(kernel - 1, idempotent, pass);
    }
  }
  pass.levels.push_back(level);
}

// Sums go in pairs, and past eight taps they are compensated.
int TreeDepth(int64_t taps) {
  return static_cast<int>(std::min<int64_t>({taps - 1, taps / 2 + 1, 6}));
}

// `lanes` is the number that one vector serves.
Pass FoldOrScan(Dim dim, const Axis& axis, const kernels::Reducer& reducer, double lanes) {
  const auto taps = static_cast<double>(std::min(axis.kernel, CeilDiv(axis.in, axis.dilation)));
  const int64_t stride_in_taps = axis.stride / std::gcd(axis.stride, axis.dilation);
  // A float sum is compensated at every step of a scan, and only now and then in a fold.
  const bool compensated = !reducer.idempotent && reducer.lane_bytes == sizeof(float);
  const double scan_loads = (compensated ? 8 : 2) * static_cast<double>(stride_in_taps) + 4;
  const bool scan = !axis.adaptive && axis.out > 1 && scan_loads < taps;
  return {.dim = dim,
          .method = scan ? Method::kScan : Method::kFold,
          .loads = (scan ? scan_loads : taps) / lanes,
          .roundings = TreeDepth(axis.kernel)};
}

// `pixels` is the number of outputs in the last level's vector.
Pass Slide(const Axis& axis, const kernels::Reducer& reducer, int64_t inner, double pixels) {
  const double last_lanes = pixels * static_cast<double>(inner);
  const Pass direct{.dim = kWidth,
                    .method = Method::kSlide,
                    .levels = {{axis.kernel, 1}},
                    .loads = static_cast<double>(axis.kernel + 1) / last_lanes,
                    .roundings = TreeDepth(axis.kernel)};
  Pass leveled{.dim = kWidth, .method = Method::kSlide};
  AddLevels(axis.kernel, reducer.idempotent, leveled);
  const double dense_lanes = static_cast<double>(reducer.vector_bytes) /
                             static_cast<double>(reducer.lane_bytes) /
                             static_cast<double>(axis.stride);
  for (const Level& level : leveled.levels) {
    const bool last = &level == &leveled.levels.back();
    leveled.loads += static_cast<double>(level.count + 1) / (last ? last_lanes : dense_lanes);
    leveled.roundings += TreeDepth(level.count);
  }
  leveled.at_once = leveled.levels.size() > 1 && reducer.fold_adjacent != nullptr && inner == 1 &&
                    axis.stride == 1 && axis.dilation == 1 &&
                    axis.kernel <= kernels::kMostAdjacentTaps &&
                    axis.out * reducer.lane_bytes >= 4 * reducer.vector_bytes;
  return leveled.loads < direct.loads ? leveled : direct;
}

Pass WidthPass(const Space& space, const kernels::Reducer& reducer) {
  const Axis& axis = space.axes[kWidth];
  const int64_t inner = space.out[kInner];
  const int64_t pixel = inner * reducer.lane_bytes;
  const int64_t lanes = reducer.vector_bytes / reducer.lane_bytes;
  Pass best = FoldOrScan(kWidth, axis, reducer, static_cast<double>(std::min(inner, lanes)));
  if (pixel > std::min(kWidestNarrowPixel, reducer.vector_bytes) || lanes == 1) return best;
  best.loads += 4.0 / static_cast<double>(inner);  // loop overhead, which only wide runs hide

  const auto consider = [&](const Pass& pass) {
    if (pass.loads < best.loads) best = pass;
  };
  if (inner == 1 && axis.dilation == 1) {
    consider({.dim = kWidth,
              .method = Method::kAcross,
              .loads = static_cast<double>(CeilDiv(axis.kernel, lanes) + (axis.adaptive ? 2 : 5)),
              .roundings = static_cast<int>(
                  std::min<int64_t>(std::bit_width(static_cast<uint64_t>(axis.kernel)) + 1, 9))});
  }
  // Padding a row must not make it much longer, and a window so long that it may be sliced gains
  // nothing.
  const Int128 padded = Int128{axis.out - 1} * axis.stride + axis.extent();
  if (!axis.adaptive && axis.out > 1 && padded <= 4 * (axis.in + axis.out) + 64 &&
      (axis.stride < 128 || axis.Overlap() > 1)) {
    const bool whole_vectors = axis.stride == 1 || (axis.stride == 2 && inner == 1);
    const int64_t vector = whole_vectors || pixel % 4 == 0 ? reducer.vector_bytes : 16;
    const int64_t pixels = (vector / pixel - 1) / axis.stride + 1;
    consider(Slide(axis, reducer, inner, static_cast<double>(pixels)));
  }
  return best;
}

bool Grows(const Space& space, const Pass& pass) {
  return space.axes[pass.dim].out > 2 * space.axes[pass.dim].in;
}

// A masked fold reads a little past its rows, so they must lie in scratch.
bool CanMask(const Space& space, const kernels::Reducer& reducer, const Pass& slide,
             bool in_scratch) {
  const Axis& axis = space.axes[kWidth];
  const int64_t pixel = space.out[kInner] * reducer.lane_bytes;
  return in_scratch && slide.method == Method::kSlide && slide.levels.size() == 1 &&
         axis.stride == 1 && axis.out == axis.in && axis.in * pixel <= kLongestMaskedRow &&
         (axis.extent() - 1) * pixel <= kernels::kMaxVectorBytes &&
         (axis.kernel == 2 ||
          ((axis.kernel == 3 || axis.kernel == 5) && 2 * axis.pad_before + 1 == axis.extent()));
}

bool FoldsBetterAsPlane(const Axis& height, const Axis& width) {
  if (height.adaptive || width.adaptive || height.kernel > 4 || width.kernel > 4) return false;
  const int64_t columns = std::min<int64_t>(width.stride, 16);
  return height.kernel * width.kernel <= (height.kernel + 1) * columns + width.kernel;
}

// Stencils take no axis before `stencils_from`.
Passes PassesOf(const Space& space, const kernels::Arithmetic& arithmetic, Dim stencils_from) {
  const kernels::Reducer& reducer = *arithmetic.reducer;
  const int64_t lanes = reducer.vector_bytes / reducer.lane_bytes;
  const std::optional<Pass> stencil = StencilPassOf(space, arithmetic, stencils_from);
  Passes passes;
  for (const Dim dim : {kDepth, kHeight}) {
    if ((stencil && dim >= stencil->dim) || space.axes[dim].IsIdentity()) continue;
    const int64_t run = std::min(space.in_steps[dim], lanes);
    passes.push_back(FoldOrScan(dim, space.axes[dim], reducer, static_cast<double>(run)));
  }
  if (stencil) {
    passes.push_back(*stencil);
    // Whichever pass shrinks the tile more goes first.
    if (stencil->shape.height > 1 && stencil->shape.stride > 1 && space.axes[kDepth].stride < 4)
      std::reverse(passes.begin(), passes.end());
  } else if (!space.axes[kWidth].IsIdentity()) {
    Pass width = WidthPass(space, reducer);
    const bool in_scratch = arithmetic.lift != nullptr ||
                            std::any_of(passes.begin(), passes.end(),
                                        [&](const Pass& pass) { return !Grows(space, pass); });
    if (CanMask(space, reducer, width, in_scratch)) width.method = Method::kMasked;
    if (width.method == Method::kFold && !passes.empty() && passes.back().dim == kHeight &&
        passes.back().method == Method::kFold &&
        FoldsBetterAsPlane(space.axes[kHeight], space.axes[kWidth])) {
      passes.back().method = Method::kFoldPlane;
      passes.back().loads = width.loads * static_cast<double>(space.axes[kHeight].kernel);
      passes.back().roundings = 5;
    } else {
      passes.push_back(width);
    }
  }
  if (passes.empty()) passes.push_back({.dim = kWidth, .method = Method::kFold});
  // An axis that grows goes last, or the tile in between could dwarf both input and output.
  for (auto pass = passes.end() - 1; pass != passes.begin(); --pass) {
    if (Grows(space, pass[-1])) std::rotate(pass - 1, pass, passes.end());
  }
  return passes;
}

}  // namespace

Passes ChoosePasses(const Space& space, const kernels::Arithmetic& arithmetic) {
  if (arithmetic.lifting_fold != nullptr) {
    // That saves more than a stencil would.
    kernels::Arithmetic unlifted = arithmetic;
    unlifted.lift = nullptr;
    Passes passes = PassesOf(space, unlifted, kWidth);
    Pass& first = passes[0];
    const int64_t run = space.in_steps[first.method == Method::kFold ? first.dim : kWidth];
    if ((first.method == Method::kFold || first.method == Method::kFoldPlane) &&
        run * arithmetic.reducer->lane_bytes >= arithmetic.reducer->vector_bytes) {
      first.lifting_fold = arithmetic.lifting_fold;
      return passes;
    }
  }
  return PassesOf(space, arithmetic, kDepth);
}

}  // namespace poold
