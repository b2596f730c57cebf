// The loops of a stencil; what happens at each vector is in a `Body`.
#if defined(POOLD_CORE_KERNELS_STENCIL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_STENCIL_INL_H_
#undef POOLD_CORE_KERNELS_STENCIL_INL_H_
#else
#define POOLD_CORE_KERNELS_STENCIL_INL_H_
#endif

#include <algorithm>

#include "core/kernels/ops-inl.h"
#include "core/kernels/stencil.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

template <int kKernelSize, int kStrideSize, int kDepthTaps, bool kEvenLanes>
struct Shape {
  static constexpr StencilShape kShape{kKernelSize, kStrideSize, kDepthTaps, kEvenLanes};
  static constexpr int kKernel = kKernelSize;
  static constexpr int kStride = kStrideSize;
  static constexpr int kDepth = kDepthTaps;
  static constexpr bool kEven = kEvenLanes;
  static constexpr int kRows = kDepthTaps * kKernelSize;
};

enum class Care { kNone, kWatchAll, kMasks };

// Where one vector lies.
struct Place {
  const std::byte* src;
  std::byte* dst;
  int64_t position;  // the index of the element at `src`
};

template <class S, class Body, class Loader>
HWY_INLINE void WalkSpan(Body& body, Place place, int64_t bytes, int64_t pixels, Numbers numbers,
                         Loader loader) {
  const auto at = [&](int64_t dst) {
    const int64_t src = S::kEven ? 2 * dst : dst;
    return Place{place.src + src, place.dst + dst, place.position + (dst >> 2) * numbers.lane};
  };
  for (int64_t left = S::kStride == 1 || S::kEven ? 1 : pixels; left > 0; --left) {
    int64_t done = 0;
    body.Start(at(0), true, loader);
    do {
      body.Step(at(done), loader);
      done += Body::kBytes;
    } while (done <= bytes - Body::kBytes);
    if (done < bytes) {
      body.Start(at(bytes - Body::kBytes), false, loader);
      body.Step(at(bytes - Body::kBytes), loader);
    }
    place = {place.src + 2 * bytes, place.dst + bytes, place.position + numbers.pixel};
  }
}

// Only the first and last rows of a buffer get here, so it is kept out of the way.
template <class S, class Body>
HWY_NOINLINE bool WalkGuarded(const StencilArgs& args, Place place) {
  Body body(args);
  WalkSpan<S>(body, place, args.span->bytes, args.span->pixels, args.numbers,
              GuardedLoader<typename Body::Op>{args.src_begin, args.src_end});
  return body.Trusted();
}

template <class S, class Body>
HWY_NOINLINE bool WalkRows(const StencilArgs& args) {
  // Copies, since stores could alias the originals.
  const Loop outer = args.outer;
  const Loop inner = args.inner;
  const int64_t bytes = args.span->bytes;
  const int64_t pixels = args.span->pixels;
  const std::byte* const lowest = args.src_begin - args.rows->offsets[0];
  const std::byte* const highest =
      args.src_end - args.rows->offsets[S::kRows - 1] - args.span->read;
  const Numbers numbers = args.numbers;
  Body body(args);
  for (int64_t i = 0; i < outer.count; ++i) {
    Place place{args.src + args.span->src + i * outer.src_step,
                args.dst + args.span->dst + i * outer.dst_step,
                numbers.first + i * numbers.outer + args.span->position};
    for (int64_t j = inner.count; j > 0; --j) {
      if (HWY_LIKELY(!Body::kMasked || (place.src >= lowest && place.src <= highest))) {
        WalkSpan<S>(body, place, bytes, pixels, numbers, typename Body::Op());
      } else if (!WalkGuarded<S, Body>(args, place)) {
        return false;
      }
      place = {place.src + inner.src_step, place.dst + inner.dst_step,
               place.position + numbers.inner};
    }
    if (!body.Trusted()) return false;
  }
  return true;
}

template <class S, template <class, class, Care> class Body, class Op>
bool Walk(const StencilArgs& args) {
  if (args.span->masked || (!Op::kIdempotent && args.rows->masked))
    return WalkRows<S, Body<S, Op, Care::kMasks>>(args);
  if constexpr (Body<S, Op, Care::kNone>::kSkipsSomeTaps) {
    if (args.watches_all) return WalkRows<S, Body<S, Op, Care::kWatchAll>>(args);
  }
  return WalkRows<S, Body<S, Op, Care::kNone>>(args);
}

template <template <class, class, Care> class Body, class Op, class... S>
Stencil StencilAmong(const StencilShape& shape) {
  Stencil found = nullptr;
  ((found = S::kShape == shape ? Walk<S, Body, Op> : found), ...);
  return found;
}

// Returns the kernel for `shape`, or null. With a stride of 1, two passes are as fast.
template <template <class, class, Care> class Body, class Op, class... More>
Stencil StencilOf(const StencilShape& shape) {
  return StencilAmong<Body, Op, Shape<2, 2, 1, false>, Shape<2, 2, 1, true>, Shape<2, 2, 2, false>,
                      Shape<2, 2, 2, true>, Shape<3, 2, 1, false>, Shape<3, 2, 1, true>, More...>(
      shape);
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_INL_H_
