// What a stencil does down one column: reduce the windows, or find their winners.
#if defined(POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#undef POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#else
#define POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#endif

#include "core/kernels/stencil-inl.h"
#include "core/kernels/stencil_taps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

template <class Op>
HWY_INLINE void StorePart(typename Op::V v, std::byte* to, int64_t bytes) {
  if (bytes >= Op::kBytes) return Op::Store(v, to);
  std::byte whole[Op::kBytes];
  Op::Store(v, whole);
  std::memcpy(to, whole, std::max<int64_t>(bytes, 0));
}

// The divisors of each window down a column: the span's, times the rows inside if those count.
template <class S, class Op>
class ColumnDivisors {
 public:
  using V = typename Op::V;

  HWY_INLINE ColumnDivisors(const StencilBlock& block, const StencilSpan& span)
      : row_(block.counts_rows ? hn::Load(D(), span.divisors) : hn::Zero(D())),
        whole_(block.counts_rows ? Rows(S::kKernel) : hn::Load(D(), span.divisors)),
        first_(hn::Sub(whole_, Rows(block.above))),
        first_below_(Rows(block.below)) {}

  HWY_INLINE void StartColumn() {
    next_ = first_;
    below_ = first_below_;
  }
  HWY_INLINE void NextWindow(bool overhangs) {
    if (overhangs) below_ = hn::Add(below_, row_);
    value = overhangs ? hn::Sub(next_, below_) : next_;
    next_ = S::kKernel < 5 ? whole_ : hn::Min(whole_, hn::Add(next_, row_));
  }

  V value;

 private:
  using D = typename Op::D;
  HWY_INLINE V Rows(int count) const {
    return hn::Mul(row_, hn::Set(D(), static_cast<float>(count)));
  }

  const V row_;
  const V whole_;
  const V first_;
  const V first_below_;
  V next_;  // without the rows above the plane
  V below_;
};

struct NoDivisors {
  NoDivisors(const StencilBlock& /*block*/, const StencilSpan& /*span*/) {}
  static void StartColumn() {}
  static void NextWindow(bool /*overhangs*/) {}
};

template <class S, class Reduction, bool kHasMasks>
class ReducingBody {
 public:
  using Op = Reduction;
  using V = typename Op::V;
  static constexpr int64_t kBytes = Op::kBytes;
  static constexpr bool kMasked = kHasMasks;
  static constexpr bool kPairs = S::kKernel < 5;
  using Taps = RowTaps<S, Op, kMasked>;

  // Even lanes are reduced down first, so that a window takes its shuffles once.
  static constexpr bool kDownFirst = S::kEven && !Taps::kShufflesAsItLoads;
  static constexpr int kParts = kDownFirst ? S::kKernel : 1;
  struct Partial {
    // On Arm, an implicit constructor would lack the target's instructions.
    HWY_INLINE Partial() {}  // NOLINT(modernize-use-equals-default)
    V parts[kParts];
  };

  HWY_INLINE ReducingBody(const StencilBlock& block, const StencilSpan& span)
      : bytes_(span.bytes), divides_(block.divides), taps_(block, span), divisors_(block, span) {}

  static HWY_INLINE void Prefetch(const std::byte* dst) {
    if (S::kStride == 1) hwy::Prefetch(dst);
  }
  HWY_INLINE void StartColumn() { divisors_.StartColumn(); }
  HWY_INLINE void NextWindow(bool overhangs) { divisors_.NextWindow(overhangs); }

  HWY_INLINE bool Trusted() const {
    if constexpr (kAverages) {
      const auto written = hn::FirstN(D(), std::min(bytes_, kBytes) / sizeof(float));
      return hn::AllTrue(D(), hn::IsFinite(hn::IfThenElseZero(written, probe_)));
    }
    return true;
  }

  template <class Loader>
  HWY_INLINE Partial Row(const std::byte* from, int /*depth*/, int /*row*/, Loader loader) const {
    V loaded[S::kKernel];
    taps_.Load(from, loader, loaded);
    Partial row;
    Unrolled<kParts>([&](int i)
                         POOLD_LAMBDA { row.parts[i] = kDownFirst ? loaded[i] : Across(loaded); });
    return row;
  }

  static HWY_INLINE Partial Outside() {
    Partial row;
    Unrolled<kParts>([&](int i) POOLD_LAMBDA { row.parts[i] = Op::Identity(); });
    return row;
  }

  template <int kCount>
  static HWY_INLINE Partial Merge(const Partial* rows) {
    Partial merged;
    Unrolled<kParts>([&](int i) POOLD_LAMBDA {
      V column[kCount];
      Unrolled<kCount>([&](int row) POOLD_LAMBDA { column[row] = rows[row].parts[i]; });
      merged.parts[i] = CombineAll<Op, kCount>(column);
    });
    return merged;
  }

  HWY_INLINE void Write(Partial window, std::byte* to, int64_t /*position*/, int64_t bytes) {
    V result = window.parts[0];
    if constexpr (kDownFirst) result = Across(window.parts);
    result = Taps::InOrder(result);
    if constexpr (kAverages) {
      probe_ = hn::Add(probe_, result);
      if (divides_) result = hn::Div(result, divisors_.value);
    }
    StorePart<Op>(result, to, bytes);
  }

 private:
  using D = typename Op::D;
  static constexpr bool kAverages = std::is_same_v<Op, SumOp<float>>;

  HWY_INLINE V Across(V* loaded) const {
    taps_.Arrange(loaded);
    return CombineAll<Op, S::kKernel>(loaded);
  }

  const int64_t bytes_;
  const bool divides_;
  const Taps taps_;
  std::conditional_t<kAverages, ColumnDivisors<S, Op>, NoDivisors> divisors_;
  V probe_ = hn::Zero(D());  // the sum of all sums, which is finite only if they are
};

// Takes each window's taps in order, so the first maximum and the last NaN win.
template <class S, class Values, bool kHasMasks>
class WinnerBody {
 public:
  using Op = Values;
  using V = typename Op::V;
  using D = typename Op::D;
  using DI = hn::RebindToSigned<D>;
  static_assert(sizeof(typename Op::T) == 4);
  static constexpr int64_t kBytes = Op::kBytes;
  static constexpr bool kMasked = kHasMasks;
  static constexpr bool kPairs = false;
  using Taps = RowTaps<S, Op, kMasked>;

  struct Partial {
    HWY_INLINE Partial() {}  // NOLINT(modernize-use-equals-default): as above
    HWY_INLINE Partial(V best, hn::Vec<DI> where) : value(best), position(where) {}
    V value;
    hn::Vec<DI> position;  // from the top of its own lane's column
  };

  HWY_INLINE WinnerBody(const StencilBlock& block, const StencilSpan& span)
      : numbers_(block.numbers),
        dst_(block.dst),
        winners_(block.winners),
        keeps_values_(block.keeps_values),
        taps_(block, span),
        lanes_(hn::Mul(hn::Iota(DI(), 0), Positions(numbers_.lane))),
        first_inside_(hn::Zero(DI())),
        top_(Positions(block.above * numbers_.row)) {
    if (kMasked)
      first_inside_ = hn::AndNot(hn::BitCast(DI(), taps_.first_inside()), Positions(numbers_.tap));
  }

  HWY_INLINE void Prefetch(const std::byte* dst) const {
    hwy::Prefetch(dst);
    PrefetchLines<2 * kBytes>(winners_ + (dst - dst_) * 2);
  }
  static void StartColumn() {}
  static void NextWindow(bool /*overhangs*/) {}
  static bool Trusted() { return true; }

  template <class Loader>
  HWY_INLINE Partial Row(const std::byte* from, int depth, int row, Loader loader) const {
    V values[S::kKernel];
    taps_.Load(from, loader, values);
    taps_.Arrange(values);
    Partial taps[S::kKernel];
    Unrolled<S::kKernel>([&](int tap) POOLD_LAMBDA {
      taps[tap] = {values[tap], tap == 0 ? first_inside_ : Positions(tap * numbers_.tap)};
    });
    const Partial best = Merge<S::kKernel>(taps);
    return {best.value,
            hn::Add(best.position, Positions(depth * numbers_.depth + row * numbers_.row))};
  }

  // In a window of -inf, nothing beats what stands in for the first tap inside.
  HWY_INLINE Partial Outside() const { return {Op::Identity(), hn::Add(top_, first_inside_)}; }

  template <int kCount>
  static HWY_INLINE Partial Merge(const Partial* rivals) {
    Partial best = rivals[0];
    Unrolled<kCount - 1>([&](int i) POOLD_LAMBDA {
      const Partial& rival = rivals[i + 1];
      const auto wins = hn::Or(hn::Gt(rival.value, best.value), hn::IsNaN(rival.value));
      best.value = hn::IfThenElse(wins, rival.value, best.value);
      // As floats, the selects of value and position share one mask.
      best.position = hn::BitCast(DI(), hn::IfThenElse(wins, hn::BitCast(D(), rival.position),
                                                       hn::BitCast(D(), best.position)));
    });
    return best;
  }

  HWY_INLINE void Write(Partial best, std::byte* to, int64_t position, int64_t bytes) const {
    if (keeps_values_) StorePart<Op>(Taps::InOrder(best.value), to, bytes);
    using Offsets = Vectors<int64_t, kBytes>;
    const typename Offsets::D d;
    const hn::Half<DI> half;
    const auto positions =
        hn::Add(hn::BitCast(DI(), Taps::InOrder(hn::BitCast(D(), best.position))), lanes_);
    const auto origin = hn::Set(d, position);
    std::byte* const winners = winners_ + (to - dst_) * 2;
    StorePart<Offsets>(hn::Add(hn::PromoteTo(d, hn::LowerHalf(half, positions)), origin), winners,
                       2 * bytes);
    StorePart<Offsets>(hn::Add(hn::PromoteTo(d, hn::UpperHalf(half, positions)), origin),
                       winners + kBytes, 2 * bytes - kBytes);
  }

 private:
  static HWY_INLINE hn::Vec<DI> Positions(int64_t all) {
    return hn::Set(DI(), static_cast<int32_t>(all));
  }

  const Numbers numbers_;
  const std::byte* const dst_;
  std::byte* const winners_;
  const bool keeps_values_;
  const Taps taps_;
  const hn::Vec<DI> lanes_;
  hn::Vec<DI> first_inside_;
  const hn::Vec<DI> top_;
};

#endif  // HWY_TARGET != HWY_SCALAR

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
