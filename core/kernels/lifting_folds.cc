// Folds that lift as they load, so that a tile's first pass reads the elements themselves.
#include "core/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/lifting_folds.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/convert-inl.h"
#include "core/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

// Loads one `Element` for each lane of `D`.
template <typename Element, class D>
HWY_INLINE auto LoadElements(const std::byte* from) {
  return Vectors<Element, hn::MaxLanes(D()) * sizeof(Element)>::Load(from);
}

// Adds 8-bit integers up in `Partial` lanes, and stores the totals as `Sum`s.
template <typename Element, typename Partial, typename Sum, int64_t kLanes>
struct ByteSumOp : SumOp<Partial, kLanes * sizeof(Partial)> {
  using Base = SumOp<Partial, kLanes * sizeof(Partial)>;
  using typename Base::D;
  using typename Base::V;
  using Single = ByteSumOp<Element, Partial, Sum, 1>;
  static constexpr int64_t kBytes = kLanes * sizeof(Sum);
  static constexpr int64_t kGrowth = sizeof(Sum);

  static HWY_INLINE V Load(const std::byte* from) {
    return hn::PromoteTo(D(), LoadElements<Element, D>(from));
  }
  static HWY_INLINE void Store(V v, std::byte* to) {
    Partial lanes[kLanes];
    hn::StoreU(v, D(), lanes);
    for (int64_t i = 0; i < kLanes; ++i) Put(to, i, static_cast<Sum>(lanes[i]));
  }
};

template <typename Element, int64_t kLanes>
struct HalfSumOp : SumOp<float, kLanes * sizeof(float)> {
  using typename SumOp<float, kLanes * sizeof(float)>::D;
  using Single = HalfSumOp<Element, 1>;
  static constexpr int64_t kGrowth = 2;

  static HWY_INLINE hn::Vec<D> Load(const std::byte* from) {
    const auto bits = LoadElements<uint16_t, D>(from);
    if constexpr (std::is_same_v<Element, Float16>) {
      return hn::PromoteTo(D(), hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
    } else {
      return hn::BitCast(D(), hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
    }
  }
};

template <typename Element, int64_t kLanes>
struct HalfKeyOp : MaxOp<int16_t, kLanes * sizeof(int16_t)> {
  using Single = HalfKeyOp<Element, 1>;
  static HWY_INLINE auto Load(const std::byte* from) {
    return HalfMaxOp<Element, kLanes * sizeof(int16_t)>::Load(from);
  }
};

// Runs shorter than a vector are rare, and go lane by lane.
template <class Op>
void FoldElements(const Runs& runs, TapLoop rows, TapLoop taps) {
  if (runs.bytes < Op::kBytes) return FoldElements<typename Op::Single>(runs, rows, taps);
  if (taps.count == 0) return FoldSmallWindow<Op, 1, 0>(runs, 0, 0);
  if (taps.count == 1) std::swap(rows, taps);
  const auto is = [&](int64_t r, int64_t t) { return rows.count == r && taps.count == t; };
  if (is(1, 2)) return FoldSmallWindow<Op, 1, 2>(runs, 0, taps.step);
  if (is(1, 3)) return FoldSmallWindow<Op, 1, 3>(runs, 0, taps.step);
  if (is(2, 2)) return FoldSmallWindow<Op, 2, 2>(runs, rows.step, taps.step);
  if (runs.bytes > 3 * Op::kBytes) return FoldAnyWindow<Op, 4>(runs, rows, taps);
  FoldAnyWindow<Op, 1>(runs, rows, taps);
}

template <typename T>
inline constexpr int64_t kLanesOf = kFullBytes<T> / sizeof(T);

// 16 bits hold the sum of this many bytes.
constexpr int64_t kMostShortTaps = 128;

template <typename Element>
void FoldBytesToFloats(const Runs& runs, TapLoop rows, TapLoop taps) {
  const auto fold = rows.count * taps.count <= kMostShortTaps
                        ? FoldElements<ByteSumOp<Element, int16_t, float, kLanesOf<int16_t>>>
                        : FoldElements<ByteSumOp<Element, int32_t, float, kLanesOf<int32_t>>>;
  fold(runs, rows, taps);
}

#endif  // HWY_TARGET != HWY_SCALAR

}  // namespace

FoldLoop ChooseLiftingSum([[maybe_unused]] DataType dtype, [[maybe_unused]] Accumulator lane) {
  return VisitType(dtype, [&]<typename T>(T /*unused*/) -> FoldLoop {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(T) == 1) {
      if (lane == Accumulator::kFloat) return FoldBytesToFloats<T>;
      if (lane == Accumulator::kInt16)
        return FoldElements<ByteSumOp<T, int16_t, int16_t, kLanesOf<int16_t>>>;
    } else if constexpr (std::is_same_v<T, BFloat16> || (kIsHalf<T> && kHasFmaAndFloat16)) {
      if (lane == Accumulator::kFloat) return FoldElements<HalfSumOp<T, kLanesOf<float>>>;
    }
#endif
    return nullptr;
  });
}

FoldLoop ChooseLiftingMax([[maybe_unused]] DataType dtype) {
  return VisitType(dtype, [&]<typename T>(T /*unused*/) -> FoldLoop {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (kIsHalf<T>) return FoldElements<HalfKeyOp<T, kLanesOf<int16_t>>>;
#endif
    return nullptr;
  });
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseLiftingSum);
FoldLoop LiftingSum(DataType dtype, Accumulator lane) {
  return HWY_DYNAMIC_DISPATCH(ChooseLiftingSum)(dtype, lane);
}

HWY_EXPORT(ChooseLiftingMax);
FoldLoop LiftingMax(DataType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseLiftingMax)(dtype); }

}  // namespace poold::kernels
#endif
