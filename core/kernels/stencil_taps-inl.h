// How a stencil gets the taps of one row into vectors, one lane per window.
#if defined(POOLD_CORE_KERNELS_STENCIL_TAPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_STENCIL_TAPS_INL_H_
#undef POOLD_CORE_KERNELS_STENCIL_TAPS_INL_H_
#else
#define POOLD_CORE_KERNELS_STENCIL_TAPS_INL_H_
#endif

#include "core/kernels/ops-inl.h"
#include "core/kernels/stencil.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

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

// Takes every other lane of two vectors. `InOrder` is its own inverse.
template <class Op>
struct EveryOther {
  using V = typename Op::V;
  static constexpr bool kSwaps = false;
  static HWY_INLINE V Even(V low, V high) { return hn::ConcatEven(typename Op::D(), high, low); }
  static HWY_INLINE V Odd(V low, V high) { return hn::ConcatOdd(typename Op::D(), high, low); }
  static HWY_INLINE V InOrder(V v) { return v; }
};

#if HWY_TARGET == HWY_AVX2
// AVX2 crosses its 16-byte blocks slowly, so floats keep their middle quarters swapped until they
// are results.
template <class Op>
requires std::is_same_v<typename Op::T, float>
struct EveryOther<Op> {
  using V = typename Op::V;
  static constexpr bool kSwaps = true;
  // GCC would load a vector again for its second shuffle.
  static HWY_INLINE void Hold(V& low, V& high) { asm("" : "+x"(low.raw), "+x"(high.raw)); }
  static HWY_INLINE V Even(V low, V high) { return V{_mm256_shuffle_ps(low.raw, high.raw, 0x88)}; }
  static HWY_INLINE V Odd(V low, V high) { return V{_mm256_shuffle_ps(low.raw, high.raw, 0xDD)}; }
  static HWY_INLINE V InOrder(V v) {
    return V{_mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(v.raw), 0xD8))};
  }
};
#endif

// Lanes may be reduced with those of other rows between `Load` and `Arrange`.
template <class S, class Op, bool kMasked>
class RowTaps {
 public:
  using V = typename Op::V;
  using Pick = EveryOther<Op>;
  static constexpr bool kShufflesAsItLoads = S::kEven && S::kKernel == 3 && Pick::kSwaps;

  HWY_INLINE RowTaps(const StencilBlock& block, const StencilSpan& span) {
    Unrolled<S::kKernel>([&](int tap) POOLD_LAMBDA {
      inside_[tap] = InOrder(Vectors<typename Op::T, Op::kBytes>::Load(span.inside[tap]));
      offsets_[tap] = kMasked && S::kKernel == 3 ? span.taps[tap] : tap * block.tap_step;
    });
  }

  // With even lanes, two whole vectors hold the last two taps. A third tap is the last of the
  // window before, so it adds a single lane.
  template <class Loader>
  HWY_INLINE void Load(const std::byte* from, Loader loader, V* v) const {
    if constexpr (S::kEven) {
      const std::byte* const pair = from + (S::kKernel - 2) * sizeof(typename Op::T);
      v[S::kKernel - 2] = loader.Load(pair);
      v[S::kKernel - 1] = loader.Load(pair + Op::kBytes);
      if constexpr (kShufflesAsItLoads) {
        Pick::Hold(v[1], v[2]);
        v[0] = Pick::Even(loader.Load(from), loader.Load(from + Op::kBytes));
      } else if constexpr (S::kKernel == 3) {
        v[0] = loader.Repeat(from);
      }
    } else {
      Unrolled<S::kKernel>([&](int tap)
                               POOLD_LAMBDA { v[tap] = loader.Load(from + offsets_[tap]); });
    }
  }

  // Turns what was loaded into taps, with the identity for those outside.
  HWY_INLINE void Arrange(V* v) const {
    if constexpr (S::kEven) {
      const V low = v[S::kKernel - 2];
      const V high = v[S::kKernel - 1];
      v[S::kKernel - 2] = Pick::Even(low, high);
      v[S::kKernel - 1] = Pick::Odd(low, high);
      if constexpr (S::kKernel == 3 && !kShufflesAsItLoads) v[0] = ShiftIn<Op>(v[0], v[2]);
    }
    Unrolled<S::kKernel>([&](int tap) POOLD_LAMBDA {
      // A middle tap is always inside.
      if (kMasked && 2 * tap + 1 != S::kKernel) v[tap] = Op::Keep(inside_[tap], v[tap]);
    });
  }

  // Puts what was made of the taps in the order of the windows.
  static HWY_INLINE V InOrder(V v) { return S::kEven ? Pick::InOrder(v) : v; }

  HWY_INLINE V first_inside() const { return inside_[0]; }

 private:
  int64_t offsets_[S::kKernel];
  V inside_[S::kKernel];
};

#endif  // HWY_TARGET != HWY_SCALAR

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_TAPS_INL_H_
