// The reductions themselves: how two vectors combine. Every loop is a template on one of these.
#if defined(POOLD_CORE_KERNELS_OPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_OPS_INL_H_
#undef POOLD_CORE_KERNELS_OPS_INL_H_
#else
#define POOLD_CORE_KERNELS_OPS_INL_H_
#endif

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/kernels/elements.h"
#include "core/kernels/kernels.h"
#include "hwy/cache_control.h"
#include "hwy/highway.h"

// A lambda gets the target's instructions only if it is told to.
#undef POOLD_LAMBDA
#define POOLD_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Lane, int64_t kVectorBytes>
struct Vectors {
  using T = Lane;
  using D = hn::CappedTag<T, kVectorBytes / sizeof(T)>;
  using V = hn::Vec<D>;
  static constexpr int64_t kBytes = kVectorBytes;
  static constexpr bool kHopeful = false;
  // The bytes that a fold stores for each byte that it loads.
  static constexpr int64_t kGrowth = 1;

  // The intrinsics for part of a float vector expect alignment. The copy costs no instruction.
  static constexpr bool kNeedsCopy = std::is_floating_point_v<T> && kBytes < 16;

  static HWY_INLINE V Load(const std::byte* from) {
    if constexpr (kNeedsCopy) {
      alignas(kBytes) T lanes[kBytes / sizeof(T)];
      std::memcpy(lanes, from, kBytes);
      return hn::LoadU(D(), lanes);
    }
    return hn::LoadU(D(), reinterpret_cast<const T*>(from));
  }
  static HWY_INLINE void Store(V v, std::byte* to) {
    if constexpr (kNeedsCopy) {
      alignas(kBytes) T lanes[kBytes / sizeof(T)];
      hn::StoreU(v, D(), lanes);
      std::memcpy(to, lanes, kBytes);
    } else {
      hn::StoreU(v, D(), reinterpret_cast<T*>(to));
    }
  }
  // Past the caches. Requires a whole aligned vector.
  static HWY_INLINE void Stream(V v, std::byte* to) {
    hn::Stream(v, D(), reinterpret_cast<T*>(to));
  }
};

template <typename T>
inline constexpr int64_t kFullBytes = hn::MaxLanes(hn::ScalableTag<T>()) * sizeof(T);

// Keeps NaN, which Highway's Max does not.
template <typename T, int64_t kVectorBytes = kFullBytes<T>>
struct MaxOp : Vectors<T, kVectorBytes> {
  using typename Vectors<T, kVectorBytes>::D;
  using typename Vectors<T, kVectorBytes>::V;
  using Half = MaxOp<T, kVectorBytes / 2>;
  static constexpr bool kIdempotent = true;
  static constexpr bool kCompensated = false;
  static constexpr T kIdentity = std::is_floating_point_v<T> ? -std::numeric_limits<T>::infinity()
                                                             : std::numeric_limits<T>::lowest();
  // There Max gives its second operand if either is NaN.
  static constexpr bool kX86 = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4;

  static HWY_INLINE V Identity() { return hn::Set(D(), kIdentity); }
  // `v` where `mask` is all ones, and the identity where it is zero.
  static HWY_INLINE V Keep(V mask, V v) {
    return hn::IfThenElse(hn::MaskFromVec(mask), v, Identity());
  }

  static HWY_INLINE V Combine(V a, V b) {
    if constexpr (!std::is_floating_point_v<T>) {
      return hn::Max(a, b);
    } else if constexpr (kX86) {
      return hn::Or(hn::Max(a, b), hn::VecFromMask(D(), hn::IsNaN(a)));
#if HWY_TARGET == HWY_NEON
    } else if constexpr (kVectorBytes == 16 && sizeof(T) == 4) {
      return V(vmaxq_f32(a.raw, b.raw));  // unlike the instruction that Highway picks
    } else if constexpr (kVectorBytes == 16) {
      return V(vmaxq_f64(a.raw, b.raw));
#endif
    } else {
      return hn::Or(hn::Max(a, b), hn::VecFromMask(D(), hn::Or(hn::IsNaN(a), hn::IsNaN(b))));
    }
  }

  static HWY_INLINE V Combine(V a, V b, V c) {
    if constexpr (std::is_floating_point_v<T> && kX86) {
      // One comparison tests both a and b for NaN.
      const V larger = hn::Max(a, b);
      return hn::Or(hn::Max(larger, c), hn::VecFromMask(D(), hn::Not(hn::Le(a, larger))));
    } else {
      return Combine(Combine(a, b), c);
    }
  }
};

// The bare instruction, which may lose a NaN but tells a NanWatch so.
template <typename T, int64_t kVectorBytes = kFullBytes<T>>
struct HopefulMaxOp : MaxOp<T, kVectorBytes> {
  using typename MaxOp<T, kVectorBytes>::V;
  using Half = HopefulMaxOp<T, kVectorBytes / 2>;
  static constexpr bool kHopeful = true;

  static HWY_INLINE V Combine(V a, V b) { return hn::Max(a, b); }
  static HWY_INLINE V Combine(V a, V b, V c) { return hn::Max(hn::Max(a, b), c); }
};

// Loads 16-bit floats as integer keys that sort like them, and stores keys as floats again.
template <typename Float, int64_t kVectorBytes = kFullBytes<int16_t>>
struct HalfMaxOp : MaxOp<int16_t, kVectorBytes> {
  using Keys = MaxOp<int16_t, kVectorBytes>;
  using typename Keys::D;
  using typename Keys::V;

  // Reverses the order of the negative ones; its own inverse.
  static HWY_INLINE V Mirror(V v) {
    return hn::Xor(v, hn::And(hn::BroadcastSignBit(v), hn::Set(D(), 0x7FFF)));
  }
  // Makes -inf the lowest key, and wraps negative NaNs round to the top.
  static HWY_INLINE V Shift() { return hn::Set(D(), 0x7FFF - kInfinityBits<Float>); }

  static HWY_INLINE V KeysOf(V v) { return hn::Sub(Mirror(v), Shift()); }
  static HWY_INLINE V Load(const std::byte* from) { return KeysOf(Keys::Load(from)); }
  static HWY_INLINE V FloatsOf(V keys) { return Mirror(hn::Add(keys, Shift())); }
  static HWY_INLINE void Store(V keys, std::byte* to) { Keys::Store(FloatsOf(keys), to); }
  static HWY_INLINE void Stream(V keys, std::byte* to) { Keys::Stream(FloatsOf(keys), to); }
};

template <typename T, int64_t kVectorBytes = kFullBytes<T>>
struct SumOp : Vectors<T, kVectorBytes> {
  using typename Vectors<T, kVectorBytes>::D;
  using typename Vectors<T, kVectorBytes>::V;
  using Half = SumOp<T, kVectorBytes / 2>;
  static constexpr bool kIdempotent = false;
  static constexpr bool kCompensated = std::is_same_v<T, float>;
  static constexpr T kIdentity = 0;

  static HWY_INLINE V Identity() { return hn::Zero(D()); }
  static HWY_INLINE V Keep(V mask, V v) { return hn::And(mask, v); }
  static HWY_INLINE V Combine(V a, V b) { return hn::Add(a, b); }
  static HWY_INLINE V Combine(V a, V b, V c) { return hn::Add(hn::Add(a, b), c); }
};

// A reduction of any length. A float sum carries what rounding lost (Kahan's method), so its error
// does not grow with the length; an infinity turns it into NaN, and the tile is redone in doubles.
template <class Op>
class Total {
 public:
  using V = typename Op::V;

  HWY_INLINE Total() : value_(Op::Identity()), excess_(Op::Identity()) {}

  // Requires that nothing has been added.
  HWY_INLINE void Reset(V v) { value_ = v; }

  HWY_INLINE void Add(V v) {
    if constexpr (Op::kCompensated) {
      const V term = hn::Sub(v, excess_);
      const V sum = hn::Add(value_, term);
      excess_ = hn::Sub(hn::Sub(sum, value_), term);
      value_ = sum;
    } else {
      value_ = Op::Combine(v, value_);
    }
  }

  HWY_INLINE void Add(V a, V b) {
    if constexpr (Op::kCompensated) {
      Add(hn::Add(a, b));
    } else {
      value_ = Op::Combine(a, b, value_);
    }
  }

  HWY_INLINE V value() const { return value_; }

 private:
  V value_;
  V excess_;
};

template <class Op>
HWY_INLINE void StorePart(typename Op::V v, std::byte* to, int64_t bytes, bool streams = false) {
  if (streams) return Op::Stream(v, to);
  if (bytes >= Op::kBytes) return Op::Store(v, to);
  std::byte whole[Op::kBytes];
  Op::Store(v, whole);
  std::memcpy(to, whole, std::max<int64_t>(bytes, 0));
}

// Loads what lies between `begin` and `end`, and zeros for the rest.
template <class Op>
struct GuardedLoader {
  HWY_INLINE typename Op::V Load(const std::byte* from) const {
    if (HWY_LIKELY(from >= begin && end - from >= Op::kBytes)) return Op::Load(from);
    std::byte copy[Op::kBytes];
    CopyPart(from, copy);
    return Op::Load(copy);
  }
  HWY_NOINLINE void CopyPart(const std::byte* from, std::byte* copy) const {
    const int64_t first = std::clamp<int64_t>(begin - from, 0, Op::kBytes);
    const int64_t last = std::clamp<int64_t>(end - from, first, Op::kBytes);
    std::memset(copy, 0, Op::kBytes);
    std::memcpy(copy + first, from + first, last - first);
  }

  const std::byte* begin;
  const std::byte* end;
};

// Calls `body(i)` for each i below `kCount`. A loop would be unrolled too late for the arrays that
// it indexes to become registers.
template <int kCount, class Body>
HWY_INLINE void Unrolled([[maybe_unused]] Body body) {
  if constexpr (kCount > 0) {
    Unrolled<kCount - 1>(body);
    body(std::integral_constant<int, kCount - 1>());
  }
}

#if HWY_TARGET != HWY_SCALAR

// The vector that starts `kOffset` bytes into `low` and goes on in `high`, in whole blocks.
template <class Op, int64_t kOffset>
HWY_INLINE typename Op::V Straddle(typename Op::V low, typename Op::V high) {
  const typename Op::D d;
  if constexpr (kOffset == 0) {
    return low;
  } else if constexpr (kOffset == Op::kBytes) {
    return high;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  } else if constexpr (Op::kBytes == 64) {
    const hn::Repartition<uint64_t, typename Op::D> words;
    return hn::BitCast(
        d, hn::Vec512<uint64_t>{_mm512_alignr_epi64(hn::BitCast(words, high).raw,
                                                    hn::BitCast(words, low).raw, kOffset / 8)});
#endif
  } else {
    static_assert(2 * kOffset == Op::kBytes);
    return hn::ConcatLowerUpper(d, high, low);
  }
}

#endif  // HWY_TARGET != HWY_SCALAR

// A single stream from beyond the caches is faster if it is fetched this far ahead.
inline constexpr int64_t kStreamAhead = 4096;

template <int64_t kBytes>
HWY_INLINE void PrefetchLines(const std::byte* from) {
  Unrolled<CeilDiv(kBytes, 64)>([&](int line) POOLD_LAMBDA { hwy::Prefetch(from + line * 64); });
}

template <class Op, int kCount>
HWY_INLINE typename Op::V CombineAll(const typename Op::V* v) {
  if constexpr (kCount == 1) return v[0];
  if constexpr (kCount == 2) return Op::Combine(v[0], v[1]);
  if constexpr (kCount > 2) return Op::Combine(v[0], v[1], CombineAll<Op, kCount - 2>(v + 2));
}

// Reduces `kCount` vectors that lie `step` bytes apart, as a tree.
template <class Op, int kCount, class Loader = Op>
HWY_INLINE typename Op::V FoldFixed(const std::byte* from, int64_t step, Loader loader = {}) {
  if constexpr (kCount == 0) {
    return Op::Identity();
  } else if constexpr (kCount == 1) {
    return loader.Load(from);
  } else if constexpr (kCount == 2) {
    return Op::Combine(loader.Load(from), loader.Load(from + step));
  } else if constexpr (kCount <= 5) {
    return Op::Combine(loader.Load(from), loader.Load(from + step),
                       FoldFixed<Op, kCount - 2>(from + 2 * step, step, loader));
  } else {
    return Op::Combine(FoldFixed<Op, kCount / 2>(from, step, loader),
                       FoldFixed<Op, kCount - kCount / 2>(from + kCount / 2 * step, step, loader));
  }
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_OPS_INL_H_
