// The loops of a stencil. What a row, a window and a result are is up to a `Body`.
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
  static constexpr int kSpread = kEvenLanes ? 2 : 1;  // bytes of src per byte of dst in a span
};

// Where one vector lies.
struct Place {
  const std::byte* src;
  std::byte* dst;
  int64_t position;  // the index of the element at `src`
};

// Walks down columns of a block, `kWidth` side by side. It copies what it needs, since stores could
// alias the block. These loops are bound by their number of instructions.
template <class S, class Body, int kWidth, bool kLongRows>
class Descent {
 public:
  HWY_INLINE Descent(const StencilBlock& block, const StencilSpan& span)
      : body(block, span),
        next(block.lookahead.next),
        other(block.lookahead.other),
        above_(block.above),
        below_(block.below),
        whole_bytes_(block.whole * block.dst_step),
        overhanging_(block.overhanging),
        src_step_(block.src_step),
        dst_step_(block.dst_step),
        tap_step_(block.tap_step),
        depth_step_(block.depth_step),
        apart_(block.lookahead.apart),
        src_ahead_(block.src_ahead),
        dst_ahead_(block.dst_ahead) {}

  // Writes `bytes` of each result.
  template <class Loader>
  HWY_INLINE void Walk(Place place, int64_t bytes, Loader loader) {
    typename Body::Partial window[kWidth][S::kDepth][S::kKernel];
    int row = 0;
    const auto take_row = [&](int slot, bool inside) POOLD_LAMBDA {
      Unrolled<S::kDepth>([&](int depth) POOLD_LAMBDA {
        const std::byte* const from = place.src + depth * depth_step_;
        if (slot >= kShared && inside) Prefetch(from, S::kDepth > 1 ? depth : slot - kShared);
        Unrolled<kWidth>([&](int i) POOLD_LAMBDA {
          window[i][depth][slot] = HWY_LIKELY(inside)
                                       ? body.Row(from + i * Body::kBytes, depth, row, loader)
                                       : body.Outside();
        });
      });
      place.src += src_step_;
      ++row;
    };
    const auto step = [&](bool overhangs) POOLD_LAMBDA {
      Unrolled<S::kStride>(
          [&](int i) POOLD_LAMBDA { take_row(kShared + i, !overhangs || i < S::kStride - 1); });
      body.NextWindow(overhangs);
      body.Prefetch(place.dst + dst_ahead_);
      Unrolled<kWidth>([&](int i) POOLD_LAMBDA {
        auto result = Body::template Merge<S::kKernel>(window[i][0]);
        if constexpr (S::kDepth == 2) {
          const decltype(result) both[] = {result, Body::template Merge<S::kKernel>(window[i][1])};
          result = Body::template Merge<2>(both);
        }
        body.Write(result, place.dst + i * Body::kBytes, place.position, bytes);
        Unrolled<kShared>(
            [&](int slot) POOLD_LAMBDA { window[i][0][slot] = window[i][0][slot + S::kStride]; });
      });
      place.dst += dst_step_;
    };

    body.StartColumn();
    Unrolled<kShared>([&](int slot) POOLD_LAMBDA {
      // A middle row is always inside.
      const int past_middle = 2 * slot + 1 - S::kKernel;
      take_row(slot, past_middle < 0 ? slot >= above_ : past_middle == 0 || below_ == 0);
    });
    if constexpr (kLongRows) {
      Unrolled<S::kShape.LongRowBand() - 1>([&](int /*window*/) POOLD_LAMBDA { step(false); });
      step(overhanging_ > 0);
    } else {
#pragma GCC unroll 1
      for (const std::byte* end = place.dst + whole_bytes_; place.dst != end;) step(false);
      Unrolled<S::kKernel / 2>([&](int i) POOLD_LAMBDA {
        if (i < overhanging_) step(true);
      });
      if (S::kStride > 1) std::swap(next, other);
    }
  }

  Body body;
  const std::byte* next;
  const std::byte* other;

 private:
  static constexpr int kShared = S::kKernel - S::kStride;
  // Each column passes this much of a row.
  static constexpr int64_t kPassedBytes = kWidth * S::kStride * Body::kBytes;

  // `from` is in the step's new row `index`.
  HWY_INLINE void Prefetch(const std::byte* from, int index) {
    if constexpr (kLongRows && !S::kEven) {
      from += (S::kKernel - 1) * tap_step_ + src_ahead_;
    } else if constexpr (kLongRows || S::kStride == 1) {
      from += src_ahead_;
    } else {
      from = next + index * apart_;
      if (index == 1) next += kPassedBytes;
    }
    PrefetchLines<kPassedBytes>(from);
  }

  const int above_;
  const int below_;
  const int64_t whole_bytes_;
  const int64_t overhanging_;
  const int64_t src_step_;
  const int64_t dst_step_;
  const int64_t tap_step_;
  const int64_t depth_step_;
  const int64_t apart_;
  const int64_t src_ahead_;
  const int64_t dst_ahead_;
};

// Only the first and last columns of a buffer get here, so it is kept out of the way.
template <class S, class Body>
HWY_NOINLINE bool WalkGuarded(const StencilBlock& block, const StencilSpan& span, Place place) {
  Descent<S, Body, 1, false> descent(block, span);
  descent.Walk(place, span.bytes, GuardedLoader<typename Body::Op>{block.src_begin, block.src_end});
  return descent.body.Trusted();
}

template <class S, class Body, int kWidth, bool kLongRows>
HWY_NOINLINE bool WalkSpan(const StencilBlock& block, const StencilSpan& span) {
  constexpr int64_t kBytes = kWidth * Body::kBytes;
  const Numbers numbers = block.numbers;
  const int64_t bytes = span.bytes;
  const int64_t last = std::max<int64_t>(bytes - kBytes, 0);
  const auto is_safe = [&](Place place) {
    return place.src + span.read.begin >= block.lowest &&
           place.src + span.read.end <= block.highest &&
           (bytes >= kBytes || place.dst + kBytes <= block.dst_highest);
  };

  Descent<S, Body, kWidth, kLongRows> descent(block, span);
  Place plane{block.src + span.src, block.dst + span.dst, block.position + span.position};
  for (int64_t planes = kLongRows ? 1 : block.planes.count; planes > 0; --planes) {
    Place pixel = plane;
    for (int64_t left = S::kStride == 1 || S::kEven ? 1 : span.pixels; left > 0; --left) {
      for (int64_t at = 0;; at = std::min(at + kBytes, last)) {
        const Place place{pixel.src + at * S::kSpread, pixel.dst + at,
                          pixel.position + (at >> 2) * numbers.lane};
        if (HWY_LIKELY(!Body::kMasked || is_safe(place))) {
          descent.Walk(place, kBytes, typename Body::Op());
        } else if (!WalkGuarded<S, Body>(block, span, place)) {
          return false;
        }
        if (at == last) break;
      }
      pixel = {pixel.src + 2 * bytes, pixel.dst + bytes, pixel.position + numbers.pixel};
    }
    plane = {plane.src + block.planes.src_step, plane.dst + block.planes.dst_step,
             plane.position + numbers.plane};
  }
  block.lookahead.next = descent.next;
  block.lookahead.other = descent.other;
  return descent.body.Trusted();
}

template <class S, template <class, class, bool> class Body, class Op>
bool Walk(const StencilBlock& block, const StencilSpan& span) {
  using Masked = Body<S, Op, true>;
  using Plain = Body<S, Op, false>;
  // Two columns finish a cache line at one visit.
  constexpr int kWidth = Plain::kPairs && S::kStride == 1 && Op::kBytes < 64 ? 2 : 1;
  const bool plain = !span.masked && span.bytes >= kWidth * Op::kBytes;
  if constexpr (S::kKernel < 5) {
    if (block.long_rows && plain) return WalkSpan<S, Plain, kWidth, true>(block, span);
    if constexpr (!S::kEven) {
      if (block.long_rows) return WalkSpan<S, Masked, 1, true>(block, span);
    }
  }
  return plain ? WalkSpan<S, Plain, kWidth, false>(block, span)
               : WalkSpan<S, Masked, 1, false>(block, span);
}

template <template <class, class, bool> class Body, class Op, class... S>
Stencil StencilAmong(const StencilShape& shape) {
  Stencil found = nullptr;
  ((found = S::kShape == shape ? Walk<S, Body, Op> : found), ...);
  return found;
}

// Returns the kernel for `shape`, or null.
template <template <class, class, bool> class Body, class Op, class... More>
Stencil StencilOf(const StencilShape& shape) {
  return StencilAmong<Body, Op, Shape<2, 2, 1, false>, Shape<2, 2, 1, true>, Shape<2, 2, 2, false>,
                      Shape<2, 2, 2, true>, Shape<3, 2, 1, false>, Shape<3, 2, 1, true>,
                      Shape<3, 1, 1, false>, More...>(shape);
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_INL_H_
