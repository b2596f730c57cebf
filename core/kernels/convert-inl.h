// The one loop between elements and floating-point accumulators, shared by average and lp.
#if defined(POOLD_CORE_KERNELS_CONVERT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_CONVERT_INL_H_
#undef POOLD_CORE_KERNELS_CONVERT_INL_H_
#else
#define POOLD_CORE_KERNELS_CONVERT_INL_H_
#endif

#include <algorithm>
#include <cmath>

#include "core/kernels/elements.h"
#include "core/kernels/ops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

// Whether there are instructions for fused multiply-add and for float16. (Highway's portable
// conversions do not round to nearest.)
inline constexpr bool kHasFmaAndFloat16 =
    (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128);

// Converts between float16 and float, which compilers do not vectorize.
template <typename From, typename To>
HWY_INLINE void ConvertFloat16(const std::byte* src, std::byte* dst, int64_t count) {
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
  const hn::Rebind<uint16_t, decltype(wide)> bits;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    if constexpr (std::is_same_v<To, float>) {
      const auto v =
          hn::BitCast(narrow, hn::LoadU(bits, reinterpret_cast<const uint16_t*>(src) + i));
      hn::StoreU(hn::PromoteTo(wide, v), wide, reinterpret_cast<float*>(dst) + i);
    } else {
      const auto v = hn::DemoteTo(narrow, hn::LoadU(wide, reinterpret_cast<const float*>(src) + i));
      hn::StoreU(hn::BitCast(bits, v), bits, reinterpret_cast<uint16_t*>(dst) + i);
    }
  }
  for (; i < count; ++i) Put(dst, i, Convert<To>(Get<From>(src, i)));
}

// Stores `apply(v, i)` for each element v, taken as a `Value`. Returns whether all were `trusted`.
template <typename From, typename Value, typename To, class Apply, class Trusted>
HWY_INLINE bool MapElements(const std::byte* HWY_RESTRICT src, std::byte* HWY_RESTRICT dst,
                            int64_t count, Apply apply, Trusted trusted) {
  constexpr bool kFromHalf = std::is_same_v<From, Float16>;
  constexpr bool kToHalf = std::is_same_v<To, Float16> && std::is_same_v<Value, float>;
  if constexpr (kHasFmaAndFloat16 && (kFromHalf || kToHalf)) {
    constexpr int64_t kPiece = 512;
    HWY_ALIGN std::byte floats[kPiece * sizeof(float)];
    bool all = true;
    for (int64_t at = 0; at < count; at += kPiece) {
      const int64_t piece = std::min(kPiece, count - at);
      const auto shifted = [&](Value v, int64_t i) POOLD_LAMBDA { return apply(v, at + i); };
      if constexpr (kFromHalf) {
        ConvertFloat16<From, float>(src + at * sizeof(From), floats, piece);
        all &=
            MapElements<float, Value, To>(floats, dst + at * sizeof(To), piece, shifted, trusted);
      } else {
        all &= MapElements<From, Value, float>(src + at * sizeof(From), floats, piece, shifted,
                                               trusted);
        ConvertFloat16<float, To>(floats, dst + at * sizeof(To), piece);
      }
    }
    return all;
  } else {
    SignedOfSize<sizeof(Value)> doubts = 0;
    for (int64_t i = 0; i < count; ++i) {
      const auto v = Convert<Value>(Get<From>(src, i));
      doubts |= trusted(v) ? 0 : -1;
      Put(dst, i, Convert<To>(apply(v, i)));
    }
    return doubts == 0;
  }
}

struct Unchanged {
  template <typename T>
  HWY_INLINE T operator()(T v, int64_t /*unused*/) const {
    return v;
  }
};

struct Always {
  template <typename T>
  HWY_INLINE bool operator()(T /*unused*/) const {
    return true;
  }
};

struct Finite {
  template <typename T>
  HWY_INLINE bool operator()(T v) const {
    return std::abs(v) <= std::numeric_limits<T>::max();
  }
};

template <typename From, typename To, class Trusted = Always>
bool Widen(const MapArgs& args) {
  if constexpr (kHasFmaAndFloat16 && std::is_same_v<From, Float16> && std::is_same_v<To, float>) {
    ConvertFloat16<From, To>(args.src, args.dst, args.count);
    return true;
  }
  using Value = std::conditional_t<std::is_same_v<Trusted, Always>, To, From>;
  return MapElements<From, Value, To>(args.src, args.dst, args.count, Unchanged(), Trusted());
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_CONVERT_INL_H_
