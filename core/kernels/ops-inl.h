// The reductions themselves: how two vectors combine. Every loop is a template on one of these.
#if defined(POOLD_CORE_KERNELS_OPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_OPS_INL_H_
#undef POOLD_CORE_KERNELS_OPS_INL_H_
#else
#define POOLD_CORE_KERNELS_OPS_INL_H_
#endif

#include <limits>
#include <type_traits>

#include "core/kernels/kernels.h"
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

  static HWY_INLINE V Load(const std::byte* from) {
    return hn::LoadU(D(), reinterpret_cast<const T*>(from));
  }
  static HWY_INLINE void Store(V v, std::byte* to) { hn::StoreU(v, D(), reinterpret_cast<T*>(to)); }
};

template <typename T>
inline constexpr int64_t kFullBytes = hn::MaxLanes(hn::ScalableTag<T>()) * sizeof(T);

// Keeps NaN, which no Max instruction does on every target.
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

  static HWY_INLINE V Combine(V a, V b) {
    if constexpr (!std::is_floating_point_v<T>) {
      return hn::Max(a, b);
    } else if constexpr (kX86) {
      return hn::Or(hn::Max(a, b), hn::VecFromMask(D(), hn::IsNaN(a)));
    } else {
      return hn::Or(hn::Max(a, b), hn::VecFromMask(D(), hn::Or(hn::IsNaN(a), hn::IsNaN(b))));
    }
  }

  static HWY_INLINE V Combine(V a, V b, V c) {
    if constexpr (std::is_floating_point_v<T> && kX86) {
      // One comparison tests both a and b for NaN.
      const V larger = hn::Max(a, b);
      return hn::IfThenElse(hn::Le(a, larger), hn::Max(larger, c), hn::NaN(D()));
    } else {
      return Combine(Combine(a, b), c);
    }
  }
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

// Reduces `kCount` vectors that lie `step` bytes apart, as a tree.
template <class Op, int kCount, class Loader = Op>
HWY_INLINE typename Op::V FoldFixed(const std::byte* from, int64_t step, Loader loader = {}) {
  if constexpr (kCount == 1) {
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
