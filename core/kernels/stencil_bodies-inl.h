// What a stencil makes of its taps: their reduction, or the winner among them. A body turns a
// window's rows into a Column, and writes a result from the window's columns.
#if defined(POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#undef POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#else
#define POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
#endif

#include "core/kernels/ops-inl.h"
#include "core/kernels/stencil.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

template <class Op, int kCount>
struct Column {
  // On Arm, an implicit constructor would lack the target's instructions.
  HWY_INLINE Column() {}  // NOLINT(modernize-use-equals-default)
  typename Op::V parts[kCount];
};

// Returns the column of `part(i)`.
template <class Op, int kCount, class Part>
HWY_INLINE Column<Op, kCount> ColumnOf(Part part) {
  Column<Op, kCount> column;
  Unrolled<kCount>([&](int i) POOLD_LAMBDA { column.parts[i] = part(i); });
  return column;
}

// Memory serves several streams faster than one, so the chunk after the one that is being read is
// fetched as four.
class Lookahead {
 public:
  HWY_INLINE Lookahead(const std::byte* reached, int64_t step) : step_((step + 3) / 4) {
    const auto into = static_cast<int64_t>(reinterpret_cast<uintptr_t>(reached) % kChunkBytes);
    next_ = reached - into + kChunkBytes + into / 4;
  }
  HWY_INLINE void Fetch() {
    Unrolled<4>([&](int i) POOLD_LAMBDA { hwy::Prefetch(next_ + i * kChunkBytes / 4); });
    next_ += step_;
  }

 private:
  static constexpr int64_t kChunkBytes = 64 << 10;
  const int64_t step_;
  const std::byte* next_;
};

template <class Op>
HWY_INLINE hn::Mask<typename Op::D> FirstBytes(int64_t bytes) {
  return hn::FirstN(typename Op::D(),
                    std::clamp<int64_t>(bytes, 0, Op::kBytes) / sizeof(typename Op::T));
}

// Where one vector of results goes.
struct Target {
  std::byte* dst;
  int64_t bytes;     // less than a vector only at the end of a row
  int64_t position;  // what the first lane's indices count from
  bool streams;
};

template <StencilShape kShape, class Reduction>
class ReducingBody {
 public:
  using Op = Reduction;
  using V = typename Op::V;
  static constexpr int kRows = kShape.depth * kShape.height;
  static constexpr bool kReduces = true;
  static constexpr bool kSums = std::is_same_v<Op, SumOp<float>>;
  static constexpr int kMostTaps = kMostStencilTaps;
  static constexpr int kParts = 1;
  using Part = Column<Op, kParts>;

  HWY_INLINE explicit ReducingBody(const StencilJob& job)
      : divides_(job.divides), probe_(hn::Zero(D())) {}

  HWY_INLINE void StartBand(const StencilJob& job, const StencilGroup& band) {
    if constexpr (kSums) {
      Unrolled<kRows>([&](int row)
                          POOLD_LAMBDA { weights_[row] = hn::Set(D(), band.weights[row]); });
      band_divisor_ = band.divisor;
      Unrolled<kWide ? 0 : StencilLanes::kPlaces>([&](int place) POOLD_LAMBDA {
        divisors_[place] =
            hn::Mul(hn::Load(D(), job.lanes.divisors[place]), hn::Set(D(), band.divisor));
      });
    }
  }
  HWY_INLINE void StartPixels(const StencilGroup& group) {
    if constexpr (kSums) {
      last_weight_ = hn::Set(D(), group.weights[kShape.width - 1]);
      divisor_ = hn::Set(D(), group.divisor * band_divisor_);
    }
  }
  HWY_INLINE void Enter([[maybe_unused]] StencilLanes::Place place) {
    if constexpr (kSums) divisor_ = divisors_[place];
  }

  template <class Loader>
  HWY_INLINE Part Down(const std::byte* const* rows, int64_t at, Loader loader) const {
    const auto loaded =
        ColumnOf<Op, kRows>([&](int row) POOLD_LAMBDA { return loader.Load(rows[row] + at); });
    return ColumnOf<Op, 1>([&](int /*part*/) POOLD_LAMBDA {
      if constexpr (kSums) {
        constexpr int kCenter = CenterOf(kShape.height);
        V sum = loaded.parts[kCenter];
        Unrolled<kRows>([&](int row) POOLD_LAMBDA {
          if (row != kCenter) sum = hn::MulAdd(loaded.parts[row], weights_[row], sum);
        });
        return sum;
      } else {
        return CombineAll<Op, kRows>(loaded.parts);
      }
    });
  }

  // Of wide pixels, only a window's last new column can be a repeat.
  HWY_INLINE void WeighLast([[maybe_unused]] Part& column) const {
    if constexpr (kSums) column.parts[0] = hn::Mul(column.parts[0], last_weight_);
  }

  HWY_INLINE void Write(const Part* columns, Target to) {
    const auto taps =
        ColumnOf<Op, kShape.width>([&](int tap) POOLD_LAMBDA { return columns[tap].parts[0]; });
    Finish(CombineAll<Op, kShape.width>(taps.parts), divides_, divisor_, to);
  }
  HWY_INLINE void Finish(V result, [[maybe_unused]] bool divides, [[maybe_unused]] const V& divisor,
                         Target to) {
    if constexpr (kSums) {
      probe_ = hn::Add(probe_, result);
      if (divides) result = hn::Div(result, divisor);
    }
    StorePart<Op>(result, to.dst, to.bytes, to.streams);
  }

  // Only the first `bytes` of each vector count, since the rest may come from anywhere.
  HWY_INLINE bool Trusted([[maybe_unused]] int64_t bytes = Op::kBytes) const {
    if constexpr (kSums)
      return hn::AllTrue(D(), hn::IsFinite(hn::IfThenElseZero(FirstBytes<Op>(bytes), probe_)));
    return true;
  }

 private:
  using D = typename Op::D;
  static_assert(kSums || Op::kIdempotent);
  static constexpr bool kWide = kShape.spacing == Spacing::kWide;

  const bool divides_;
  float band_divisor_ = 1;
  V probe_;  // the sum of all sums, which is finite only if they are
  V weights_[kRows];
  V last_weight_;
  V divisors_[StencilLanes::kPlaces];
  V divisor_;
};

// Takes each window's taps in order, so the first maximum and the last NaN win.
template <StencilShape kShape, class Values>
class WinnerBody {
 public:
  using Op = Values;
  using V = typename Op::V;
  static_assert(sizeof(typename Op::T) == 4);
  static constexpr int kRows = kShape.depth * kShape.height;
  static constexpr bool kReduces = false;
  static constexpr int kMostTaps = 3;  // so that only one can lie before a row
  static constexpr int kParts = kRows;
  using Part = Column<Op, kParts>;

  HWY_INLINE explicit WinnerBody(const StencilJob& job)
      : dst_(job.dst),
        winners_(job.winners),
        keeps_values_(job.keeps_values),
        lanes_(hn::Mul(hn::Iota(DI(), 0), Positions(job.lane_position))) {
    Unrolled<kShape.width>([&](int tap)
                               POOLD_LAMBDA { taps_[tap] = Positions(tap * job.tap_position); });
    // In a window of -inf, nothing beats the first tap, so that must be one inside.
    const auto padded = hn::FirstN(DI(), CeilDiv(job.lanes.padding, 4 * kShape.stride));
    first_taps_ = hn::IfThenElseZero(padded, taps_[1]);
  }

  HWY_INLINE void StartBand(const StencilJob& /*job*/, const StencilGroup& band) {
    Unrolled<kRows>([&](int row) POOLD_LAMBDA {
      rows_[row] = hn::Add(lanes_, Positions(band.positions[row]));
    });
  }
  HWY_INLINE void StartPixels(const StencilGroup& group) {
    Unrolled<kShape.width>([&](int tap)
                               POOLD_LAMBDA { taps_[tap] = Positions(group.positions[tap]); });
  }
  HWY_INLINE void Enter(StencilLanes::Place place) {
    if (place == StencilLanes::kFirst) taps_[0] = first_taps_;
    if (place == StencilLanes::kMiddle) taps_[0] = hn::Zero(DI());
  }

  template <class Loader>
  HWY_INLINE Part Down(const std::byte* const* rows, int64_t at, Loader loader) const {
    return ColumnOf<Op, kRows>([&](int row) POOLD_LAMBDA { return loader.Load(rows[row] + at); });
  }
  static void WeighLast(Part& /*column*/) {}
  static bool Trusted() { return true; }

  HWY_INLINE void Write(const Part* columns, Target to) const {
    const auto best_of = [&](int row) POOLD_LAMBDA {
      Candidate best{columns[0].parts[row], taps_[0]};
      Unrolled<kShape.width - 1>([&](int i) POOLD_LAMBDA {
        best.Meet({columns[i + 1].parts[row], taps_[i + 1]});
      });
      return Candidate{best.value, hn::Add(best.position, rows_[row])};
    };
    Candidate best = best_of(0);
    Unrolled<kRows - 1>([&](int i) POOLD_LAMBDA { best.Meet(best_of(i + 1)); });

    if (keeps_values_) StorePart<Op>(best.value, to.dst, to.bytes, to.streams);
    using Offsets = Vectors<int64_t, Op::kBytes>;
    const typename Offsets::D d;
    const hn::Half<DI> half;
    const auto origin = hn::Set(d, to.position);
    std::byte* const winners = winners_ + (to.dst - dst_) * 2;
    StorePart<Offsets>(hn::Add(hn::PromoteTo(d, hn::LowerHalf(half, best.position)), origin),
                       winners, 2 * to.bytes, to.streams);
    StorePart<Offsets>(hn::Add(hn::PromoteTo(d, hn::UpperHalf(half, best.position)), origin),
                       winners + Op::kBytes, 2 * to.bytes - Op::kBytes, to.streams);
  }

 private:
  using D = typename Op::D;
  using DI = hn::RebindToSigned<D>;
  using VI = hn::Vec<DI>;

  struct Candidate {
    HWY_INLINE void Meet(Candidate rival) {
      auto wins = hn::Gt(rival.value, value);
      if constexpr (Op::kHopeful) {
        value = hn::Max(rival.value, value);  // the second of two zeros
      } else {
        wins = hn::Or(wins, hn::IsNaN(rival.value));
        value = hn::IfThenElse(wins, rival.value, value);
      }
      // As floats, the selects of value and position share one mask.
      position = hn::BitCast(
          DI(), hn::IfThenElse(wins, hn::BitCast(D(), rival.position), hn::BitCast(D(), position)));
    }

    V value;
    VI position;
  };

  static HWY_INLINE VI Positions(int64_t all) { return hn::Set(DI(), static_cast<int32_t>(all)); }

  const std::byte* const dst_;
  std::byte* const winners_;
  const bool keeps_values_;
  const VI lanes_;
  VI first_taps_;
  VI taps_[kShape.width];
  VI rows_[kRows];
};

#endif  // HWY_TARGET != HWY_SCALAR

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_BODIES_INL_H_
