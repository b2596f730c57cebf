// A stencil's loops over planes and rows, its row of wide pixels, and the shapes that it comes in.
#if defined(POOLD_CORE_KERNELS_STENCIL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_STENCIL_INL_H_
#undef POOLD_CORE_KERNELS_STENCIL_INL_H_
#else
#define POOLD_CORE_KERNELS_STENCIL_INL_H_
#endif

#include <algorithm>

#include "core/kernels/stencil_lanes-inl.h"
#include "core/kernels/stencil_short-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

// In place of a number of steps: any, with no frills; or any, guarded and as far as the job says.
inline constexpr int kPlain = 0;
inline constexpr int kCareful = -1;

template <int kRows>
struct RowPlace {
  const std::byte* src[kRows];
  std::byte* dst;
  int64_t position;
};

// Calls `run(place)` for each output row.
template <class Body, class Run>
HWY_INLINE void ForEachRow(const StencilJob& job, int64_t offset, Body& body, Run run) {
  const StencilStep step = job.row;
  StencilStep plane{offset, 0, job.position};
  for (int64_t planes = job.planes; planes > 0; --planes, plane += job.plane) {
    RowPlace<Body::kRows> place;
    place.dst = job.dst + plane.dst;
    for (const StencilGroup& band : job.bands) {
      body.StartBand(job, band);
      Unrolled<Body::kRows>(
          [&](int row) POOLD_LAMBDA { place.src[row] = job.src + plane.src + band.src[row]; });
      place.position = plane.position;
      int64_t left = band.count;
      do {
        run(place);
        Unrolled<Body::kRows>([&](int row) POOLD_LAMBDA { place.src[row] += step.src; });
        place.dst += step.dst;
        place.position += step.position;
      } while (--left > 0);
    }
  }
}

template <StencilShape kShape, class Body, int kSteps>
HWY_NOINLINE bool RunLanes(const StencilJob& job) {
  using Op = typename Body::Op;
  constexpr bool kIsCareful = kSteps == kCareful;
  // A short row prefetches all its share at once.
  constexpr int kFetches =
      CeilDiv(std::max(kSteps, 0) * kShape.stride * kShape.stride * Op::kBytes, 256);
  Body body(job);
  const LaneRow<kShape, Body, std::max(kSteps, 0)> row(job);
  const int64_t bytes = job.lanes.out;
  const int64_t lane = job.lane_position;
  const int64_t prefetch_bytes = job.prefetch_bytes * std::max(kSteps, 1) / std::max(kFetches, 1);
  const bool streams = kIsCareful && job.streams;
  ForEachRow(job, job.lanes.center, body, [&](const RowPlace<Body::kRows>& place) POOLD_LAMBDA {
    Lookahead lookahead(place.src[Body::kRows - 1], prefetch_bytes);
    if (HWY_UNLIKELY(prefetch_bytes > 0))
      Unrolled<kFetches>([&](int /*fetch*/) POOLD_LAMBDA { lookahead.Fetch(); });
    const auto write = [&](const typename Body::Part* columns, int64_t at) POOLD_LAMBDA {
      if (kIsCareful && prefetch_bytes > 0) lookahead.Fetch();
      body.Write(columns, {place.dst + at, kIsCareful ? bytes - at : Op::kBytes,
                           place.position + (at >> 2) * lane, streams});
    };
    if constexpr (kIsCareful) {
      row.Run(body, place.src, GuardedLoader<Op>{job.src_begin, job.src_end}, write);
    } else {
      row.Run(body, place.src, Op(), write);
    }
  });
  return body.Trusted();
}

// The columns that windows share wait in a ring, if they are reductions.
template <StencilShape kShape, class Body, int kSteps>
HWY_NOINLINE bool RunPixels(const StencilJob& job) {
  using Op = typename Body::Op;
  using Kept = Vectors<typename Op::T, Op::kBytes>;
  using Part = typename Body::Part;
  constexpr int kKept = Body::kReduces ? kShape.shared() : 0;
  Body body(job);
  const StencilPixels pixels = job.pixels;
  const int64_t last = pixels.bytes - Op::kBytes;
  const int64_t slot = (kSteps > 0 ? kSteps : job.steps) * Op::kBytes;
  std::byte* const ring_end = pixels.ring + kKept * pixels.dilation * slot;
  const int64_t lane = job.lane_position;
  const int64_t prefetch_bytes = kSteps == kPlain ? 0 : job.prefetch_bytes;
  const bool streams = kSteps == kCareful && job.streams;
  // The last vector of a pixel overlaps the one before, but not in the ring.
  const auto each_vector = [&](auto visit) POOLD_LAMBDA {
    if constexpr (kSteps > 0) {
      Unrolled<kSteps>([&](int i) POOLD_LAMBDA { visit(i == 0 ? 0 : last, i * Op::kBytes); });
    } else {
      int64_t kept = 0;
      do visit(std::min(kept, last), kept);
      while ((kept += Op::kBytes) < slot);
    }
  };
  const auto run = [&](const RowPlace<Body::kRows>& place) POOLD_LAMBDA {
    int64_t column = pixels.start;
    for (std::byte* to = pixels.ring; kKept > 0 && to < ring_end; to += slot, ++column) {
      const bool inside = column >= 0 && column < pixels.in;
      each_vector([&](int64_t at, int64_t kept) POOLD_LAMBDA {
        Kept::Store(inside ? body.Down(place.src, column * pixels.bytes + at, Op()).parts[0]
                           : Op::Identity(),
                    to + kept);
      });
    }
    std::byte* ring[kKept + 1];
    Unrolled<kKept>([&](int tap)
                        POOLD_LAMBDA { ring[tap] = pixels.ring + tap * pixels.dilation * slot; });
    Lookahead lookahead(place.src[Body::kRows - 1], prefetch_bytes);
    std::byte* dst = place.dst;
    for (const StencilGroup& group : pixels.groups) {
      body.StartPixels(group);
      int64_t src[kShape.width];
      Unrolled<kShape.width>([&](int tap) POOLD_LAMBDA { src[tap] = group.src[tap]; });
      int64_t position = place.position;
      for (int64_t left = group.count; left > 0; --left) {
        each_vector([&](int64_t at, int64_t kept) POOLD_LAMBDA {
          if (HWY_UNLIKELY(prefetch_bytes > 0)) lookahead.Fetch();
          Part columns[kShape.width];
          Unrolled<kShape.width>([&](int tap) POOLD_LAMBDA {
            if (tap < kKept) {
              columns[tap].parts[0] = Kept::Load(ring[std::min(tap, kKept)] + kept);
            } else {
              columns[tap] = body.Down(place.src, src[tap] + at, Op());
            }
          });
          body.WeighLast(columns[kShape.width - 1]);
          if (kKept > 0) Kept::Store(columns[kShape.width - 1].parts[0], ring[0] + kept);
          body.Write(columns, {dst + at, Op::kBytes, position + (at >> 2) * lane, streams});
        });
        Unrolled<kShape.width>([&](int tap) POOLD_LAMBDA { src[tap] += pixels.step.src; });
        Unrolled<kKept>([&](int tap) POOLD_LAMBDA {
          ring[tap] = ring[tap] + slot == ring_end ? pixels.ring : ring[tap] + slot;
        });
        dst += pixels.step.dst;
        position += pixels.step.position;
      }
    }
  };
  ForEachRow(job, 0, body, run);
  return body.Trusted();
}

template <StencilShape kShape, class Body, int kSteps>
HWY_INLINE bool RunLoop(const StencilJob& job) {
  if constexpr (kShape.spacing == Spacing::kWide) {
    return RunPixels<kShape, Body, kSteps>(job);
  } else {
    return RunLanes<kShape, Body, kSteps>(job);
  }
}

// On x86 these run only after a NaN, or for a gradient.
template <class Op>
inline constexpr bool kIsFallback = HWY_ARCH_X86&& std::is_same_v<Op, MaxOp<float>>;

// Short rows and pixels have loops of their own, or branches would take half of their time. Only
// the commonest do, to keep the build short.
template <StencilShape kShape, class Body>
constexpr int MostUnrolledSteps() {
  using Op = typename Body::Op;
  if (HWY_TARGET == HWY_SSE4 || kIsFallback<Op> || !Body::kReduces) return 0;
  if (kShape.height == 1 || kShape.depth == 3) return 0;
  if (kShape.spacing == Spacing::kWide) return kShape.depth == 1 && kShape.stride == 2 ? 2 : 0;
  return kShape.stride == 1 ? 0 : sizeof(typename Op::T) < 4 ? 2 : 4;
}

template <StencilShape kShape, class Body, int kSteps = MostUnrolledSteps<kShape, Body>()>
bool RunStencil(const StencilJob& job) {
  if constexpr (kSteps > 0) {
    return job.steps == kSteps && !job.guarded ? RunLoop<kShape, Body, kSteps>(job)
                                               : RunStencil<kShape, Body, kSteps - 1>(job);
  }
  if constexpr (!kIsFallback<typename Body::Op>) {
    if (!job.guarded && job.prefetch_bytes == 0 && !job.streams)
      return RunLoop<kShape, Body, kPlain>(job);
  }
  const bool trusted = RunLoop<kShape, Body, kCareful>(job);
  if (job.streams) hwy::FlushStream();
  return trusted;
}

template <template <StencilShape, class> class Body, class Op, StencilShape... kShapes>
Stencil StencilAmong(const StencilShape& shape) {
  Stencil found = nullptr;
  const auto consider = [&]<StencilShape kShape>() {
    if constexpr (kShape.width <= Body<kShape, Op>::kMostTaps) {
      if (kShape == shape) found = RunStencil<kShape, Body<kShape, Op>>;
    }
  };
  (consider.template operator()<kShapes>(), ...);
  return found;
}

template <template <StencilShape, class> class Body, class Op, Spacing kSpacing>
Stencil StencilSpaced(const StencilShape& shape) {
  if constexpr (Op::kIdempotent && sizeof(typename Op::T) == 4) {
    if (shape.depth == 3)
      return StencilAmong<Body, Op, StencilShape{3, 3, 3, 1, kSpacing},
                          StencilShape{3, 3, 3, 2, kSpacing}>(shape);
  }
  return StencilAmong<Body, Op, StencilShape{1, 2, 2, 2, kSpacing},
                      StencilShape{2, 2, 2, 2, kSpacing}, StencilShape{1, 3, 3, 2, kSpacing},
                      StencilShape{1, 3, 3, 1, kSpacing}, StencilShape{1, 2, 2, 1, kSpacing},
                      StencilShape{1, 5, 5, 1, kSpacing}>(shape);
}

// The registers hold no more than `kMost` vectors of such rows.
template <class Op, int kTaps, int kMost>
Stencil ShortStencil(const StencilShape& shape) {
  if constexpr (kMost > 0) {
    constexpr StencilShape kShape{1, kTaps, kTaps, 1, Spacing::kNarrow};
    if (shape.vectors < kMost) return ShortStencil<Op, kTaps, kMost - 1>(shape);
    if (shape.vectors == kMost && shape.width == kTaps) return Descend<kShape, Op, kMost>;
  }
  return nullptr;
}

// Returns the kernel for `shape`, or null.
template <template <StencilShape, class> class Body, class Op>
Stencil StencilOf(const StencilShape& shape) {
  using enum Spacing;
  if (shape.vectors > 0) {
    if constexpr (Body<StencilShape{1, 3, 3, 1}, Op>::kReduces) {
      constexpr bool kFloats = sizeof(typename Op::T) == 4;
      if (shape.width == 2) return ShortStencil<Op, 2, 2>(shape);
      return shape.width == 3                          ? ShortStencil < Op, 3,
             kFloats ? kMostShortVectors : 2 > (shape) : ShortStencil < Op, 5,
             kFloats ? 3 : 2 > (shape);
    }
    return nullptr;
  }
  if (shape.spacing == kWide) return StencilSpaced<Body, Op, kWide>(shape);
  if (shape.spacing == kLane && shape.height > 1) return StencilSpaced<Body, Op, kLane>(shape);
  return StencilAmong<Body, Op, StencilShape{1, 3, 3, 1, kNarrow}, StencilShape{1, 1, 2, 2, kLane},
                      StencilShape{1, 1, 3, 2, kLane}, StencilShape{1, 1, 3, 1, kLane}>(shape);
}

#endif  // HWY_TARGET != HWY_SCALAR

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_INL_H_
