// What a stencil does at one vector: reduce the windows, or find their winners.
#if defined(POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#undef POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#else
#define POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#endif

#include "core/kernels/stencil-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

// The bare instruction, which may lose a NaN. A stencil watches for one, and leaves its task to
// MaxOp.
struct HopefulMaxOp : MaxOp<float> {
  static HWY_INLINE V Combine(V a, V b) { return hn::Max(a, b); }
  static HWY_INLINE V Combine(V a, V b, V c) { return hn::Max(hn::Max(a, b), c); }
};

// With a stride of 2, the last two taps are the even and odd lanes of vectors 0 and 1. A third,
// before them, is the even lanes of vectors 2 and 3, which start a lane earlier.
template <class S, class Op>
constexpr int64_t InterleavedOffset(int vector) {
  return vector % 2 * Op::kBytes +
         (S::kKernel == 3 && vector < 2 ? int64_t{sizeof(typename Op::T)} : 0);
}

template <class S, class Op, class Vector>
HWY_INLINE void Deinterleave(Vector vector, typename Op::V* taps) {
  if constexpr (S::kKernel == 3) taps[0] = hn::ConcatEven(typename Op::D(), vector(3), vector(2));
  taps[S::kKernel - 2] = hn::ConcatEven(typename Op::D(), vector(1), vector(0));
  taps[S::kKernel - 1] = hn::ConcatOdd(typename Op::D(), vector(1), vector(0));
}

// Moves `v` up by one lane, and brings in the last lane of `before`.
template <class Op>
HWY_INLINE typename Op::V ShiftIn(typename Op::V before, typename Op::V v) {
  const typename Op::D d;
  // Bytes shift only within blocks of 16, so first bring each block's neighbour beside it.
  if constexpr (Op::kBytes == 32) {
    before = hn::ConcatLowerUpper(d, v, before);
  } else if constexpr (Op::kBytes > 32) {
    const hn::Repartition<uint64_t, typename Op::D> words;
    constexpr size_t kWords = Op::kBytes / 8;
    const auto rotation = hn::And(hn::Iota(words, kWords - 2), hn::Set(words, kWords - 1));
    const auto blocks = hn::IfThenElse(hn::FirstN(words, kWords - 2), hn::BitCast(words, v),
                                       hn::BitCast(words, before));
    before = hn::BitCast(d, hn::TableLookupLanes(blocks, hn::IndicesFromVec(words, rotation)));
  }
  return hn::CombineShiftRightBytes<16 - sizeof(typename Op::T)>(d, v, before);
}

// The lanes of a span in which each tap is inside the row.
template <class S, class Op>
struct TapMasks {
  HWY_INLINE explicit TapMasks(const StencilSpan& span) {
    Unrolled<S::kKernel>([&](int tap) POOLD_LAMBDA {
      inside[tap] = hn::MaskFromVec(Vectors<typename Op::T, Op::kBytes>::Load(span.inside[tap]));
    });
  }
  hn::Mask<typename Op::D> inside[S::kKernel];
};

template <class S, class Reduction, Care kCare>
class ReducingBody {
 public:
  using Op = Reduction;
  using V = typename Op::V;
  static constexpr int64_t kBytes = Op::kBytes;
  static constexpr bool kMasked = kCare == Care::kMasks;

  static constexpr bool kSkipsSomeTaps = std::is_same_v<Op, HopefulMaxOp> && S::kKernel == 3;

  HWY_INLINE explicit ReducingBody(const StencilArgs& args)
      : rows_(*args.rows),
        tap_step_(args.tap_step),
        divides_(args.divides),
        after_pad_(args.span->after_pad),
        masks_(*args.span),
        divisors_(hn::Zero(D())),
        carry_(hn::Zero(D())),
        probes_{hn::Zero(D()), hn::Zero(D())} {
    if constexpr (kAverages)
      divisors_ = hn::Mul(hn::Load(D(), args.span->divisors), hn::Set(D(), rows_.divisor));
  }

  HWY_INLINE bool Trusted() const {
    if constexpr (kWatchesInputs)
      return hn::AllFalse(D(), hn::IsNaN(hn::Add(probes_[0], probes_[1])));
    if constexpr (kAverages) return hn::AllTrue(D(), hn::IsFinite(probes_[0]));
    return true;
  }

  // Comes before a step that does not follow on from the last.
  template <class Loader>
  HWY_INLINE void Start(Place place, bool of_span, Loader loader) {
    if constexpr (kCarries) {
      carry_ = of_span && after_pad_ ? Op::Identity()
                                     : hn::Set(D(), hn::GetLane(Down<0>(place.src, loader)));
    }
  }

  template <class Loader>
  HWY_INLINE void Step(Place place, Loader loader) {
    // Down first, so that only three vectors need masks or shuffles.
    V taps[S::kKernel];
    if constexpr (S::kEven) {
      const V low = Down<0>(place.src + InterleavedOffset<S, Op>(0), loader);
      const V high = Down<1>(place.src + InterleavedOffset<S, Op>(1), loader);
      Deinterleave<S, Op>(
          [&](int i) POOLD_LAMBDA {
            return i == 0 ? low
                   : i == 1 || kCarries
                       ? high
                       : Down<kFirstTapProbe>(place.src + InterleavedOffset<S, Op>(i), loader);
          },
          taps);
      // A window's first tap is the last of the window before.
      if constexpr (kCarries) taps[0] = ShiftIn<Op>(std::exchange(carry_, taps[2]), taps[2]);
    } else {
      if constexpr (S::kKernel == 3) taps[0] = Down<kFirstTapProbe>(place.src, loader);
      taps[S::kKernel - 2] = Down<0>(place.src + (S::kKernel - 2) * tap_step_, loader);
      taps[S::kKernel - 1] = Down<1>(place.src + (S::kKernel - 1) * tap_step_, loader);
    }
    Unrolled<S::kKernel>([&](int tap) POOLD_LAMBDA {
      if (!kMasked || 2 * tap + 1 == S::kKernel) return;  // the middle of three is always inside
      taps[tap] = Op::kIdempotent ? hn::IfThenElse(masks_.inside[tap], taps[tap], Op::Identity())
                                  : hn::IfThenElseZero(masks_.inside[tap], taps[tap]);
    });
    V result = CombineAll<Op, S::kKernel>(taps);
    if constexpr (kAverages) {
      probes_[0] = hn::Add(probes_[0], result);
      if (divides_) result = hn::Div(result, divisors_);
    }
    Op::Store(result, place.dst);
  }

 private:
  using D = typename Op::D;
  static constexpr bool kWatchesInputs = std::is_same_v<Op, HopefulMaxOp>;
  static constexpr bool kAverages = std::is_same_v<Op, SumOp<float>>;
  static constexpr int kFirstTapProbe = kCare == Care::kNone ? -1 : 0;
  static constexpr bool kCarries = S::kEven && S::kKernel == 3 && !kMasked;

  // Reduces one column. Unless `kProbe` is -1, it is added up as well: a NaN survives any sum.
  template <int kProbe, class Loader>
  HWY_INLINE V Down(const std::byte* from, Loader loader) {
    V rows[S::kRows];
    Unrolled<S::kRows>([&](int row) POOLD_LAMBDA {
      rows[row] = !kMasked || Op::kIdempotent || rows_.inside[row]
                      ? loader.Load(from + rows_.offsets[row])
                      : Op::Identity();
    });
    if constexpr (kWatchesInputs && kProbe >= 0) {
      if (kSkipsSomeTaps && kCare != Care::kNone)
        probes_[1 - kProbe] = hn::Add(probes_[1 - kProbe], rows[0]);
      for (int row = S::kRows % 2; row < S::kRows; row += 2) {
        KeepInRegister(rows[row]);
        KeepInRegister(rows[row + 1]);
        probes_[kProbe] = hn::Add(probes_[kProbe], hn::Add(rows[row], rows[row + 1]));
      }
    }
    return CombineAll<Op, S::kRows>(rows);
  }

  // GCC would load a vector again for its second use, and loads are what limits these loops.
  static HWY_INLINE void KeepInRegister([[maybe_unused]] V& v) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
    asm("" : "+v"(v.raw));
#endif
  }

  const StencilRows rows_;
  const int64_t tap_step_;
  const bool divides_;
  const bool after_pad_;
  const TapMasks<S, Op> masks_;
  V divisors_;
  V carry_;
  V probes_[2];
};

// Takes each window's taps in order, so the first maximum and the last NaN win.
template <class S, class Values, Care kCare>
class WinnerBody {
 public:
  using Op = Values;
  static constexpr int64_t kBytes = Op::kBytes;
  static constexpr bool kMasked = kCare == Care::kMasks;

  static constexpr bool kSkipsSomeTaps = false;

  HWY_INLINE explicit WinnerBody(const StencilArgs& args)
      : rows_(*args.rows),
        tap_step_(args.tap_step),
        dst_(args.dst),
        winners_(args.winners),
        keeps_values_(args.keeps_values),
        masks_(*args.span),
        lanes_(hn::Mul(hn::Iota(DI(), 0), hn::Set(DI(), static_cast<int32_t>(args.numbers.lane)))) {
    for (int row = 0; row < S::kRows; ++row) {
      for (int tap = 0; tap < S::kKernel; ++tap) {
        positions_[row][tap] = static_cast<int32_t>(rows_.positions[row] + tap * args.numbers.tap);
      }
    }
  }

  static HWY_INLINE bool Trusted() { return true; }

  template <class Loader>
  static HWY_INLINE void Start(Place /*place*/, bool /*of_span*/, Loader /*loader*/) {}

  template <class Loader>
  HWY_INLINE void Step(Place place, Loader loader) {
    V best = Op::Identity();
    // In a window of -inf, nothing beats the first tap inside.
    auto winner = hn::Set(DI(), positions_[0][0]);
    if (kMasked)
      winner = hn::IfThenElse(hn::RebindMask(DI(), masks_.inside[0]), winner,
                              hn::Set(DI(), positions_[0][1]));
    Unrolled<S::kRows>([&](int row) POOLD_LAMBDA {
      const std::byte* const from = place.src + rows_.offsets[row];
      V taps[S::kKernel];
      if constexpr (S::kEven) {
        Deinterleave<S, Op>(
            [&](int v) POOLD_LAMBDA { return loader.Load(from + InterleavedOffset<S, Op>(v)); },
            taps);
      }
      Unrolled<S::kKernel>([&](int tap) POOLD_LAMBDA {
        const V v = S::kEven ? taps[tap] : loader.Load(from + tap * tap_step_);
        if (!kMasked && row == 0 && tap == 0) return static_cast<void>(best = v);
        auto wins = hn::Or(hn::Gt(v, best), hn::IsNaN(v));
        if (kMasked) wins = hn::And(wins, masks_.inside[tap]);
        best = hn::IfThenElse(wins, v, best);
        // As floats, the selects of value and position share one mask.
        winner = hn::BitCast(
            DI(), hn::IfThenElse(wins, hn::BitCast(D(), hn::Set(DI(), positions_[row][tap])),
                                 hn::BitCast(D(), winner)));
      });
    });
    if (keeps_values_) Op::Store(best, place.dst);
    StoreWinners(hn::Add(winner, lanes_), place.position, winners_ + (place.dst - dst_) * 2);
  }

 private:
  using V = typename Op::V;
  using D = typename Op::D;
  using DI = hn::RebindToSigned<D>;
  static_assert(sizeof(typename Op::T) == 4);

  static HWY_INLINE void StoreWinners(hn::Vec<DI> positions, int64_t origin, std::byte* to) {
    using Offsets = Vectors<int64_t, kBytes>;
    const typename Offsets::D d;
    const hn::Half<DI> half;
    Offsets::Store(hn::Add(hn::PromoteTo(d, hn::LowerHalf(half, positions)), hn::Set(d, origin)),
                   to);
    Offsets::Store(hn::Add(hn::PromoteTo(d, hn::UpperHalf(half, positions)), hn::Set(d, origin)),
                   to + kBytes);
  }

  const StencilRows rows_;
  const int64_t tap_step_;
  const std::byte* const dst_;
  std::byte* const winners_;
  const bool keeps_values_;
  const TapMasks<S, Op> masks_;
  const hn::Vec<DI> lanes_;
  int32_t positions_[S::kRows][S::kKernel];
};

#endif  // HWY_TARGET != HWY_SCALAR

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
