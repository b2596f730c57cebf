// One row of a stencil whose taps share vectors, as in a channels-first plane. Each column is
// loaded once, and its neighbours come from shuffles.
#if defined(POOLD_CORE_KERNELS_STENCIL_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_STENCIL_LANES_INL_H_
#undef POOLD_CORE_KERNELS_STENCIL_LANES_INL_H_
#else
#define POOLD_CORE_KERNELS_STENCIL_LANES_INL_H_
#endif

#include "core/kernels/stencil_bodies-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

template <class Op>
HWY_INLINE void Deinterleave(typename Op::V low, typename Op::V high, typename Op::V& even,
                             typename Op::V& odd) {
  const typename Op::D d;
#if HWY_TARGET == HWY_AVX2
  // Moving whole blocks first is cheaper than what Highway does.
  if constexpr (std::is_same_v<typename Op::T, float>) {
    const auto lower = hn::ConcatLowerLower(d, high, low);
    const auto upper = hn::ConcatUpperUpper(d, high, low);
    even.raw = _mm256_shuffle_ps(lower.raw, upper.raw, 0x88);
    odd.raw = _mm256_shuffle_ps(lower.raw, upper.raw, 0xDD);
    return;
  }
#endif
  even = hn::ConcatEven(d, high, low);
  odd = hn::ConcatOdd(d, high, low);
}

// Moves lanes by whole taps, given for each block of `v` the block before or after it.
template <class Op, Spacing kSpacing>
struct Shifter {
  using V = typename Op::V;
  static constexpr int kLane = sizeof(typename Op::T);
  explicit Shifter(int64_t /*tap_bytes*/) {}

  template <int kTaps>
  static HWY_INLINE V Earlier(V before, V v) {
    return hn::CombineShiftRightBytes<kShiftBlock - kTaps * kLane>(typename Op::D(), v, before);
  }
  template <int kTaps>
  static HWY_INLINE V Later(V v, V after) {
    return hn::CombineShiftRightBytes<kTaps * kLane>(typename Op::D(), after, v);
  }
};

// The distance is not a constant, so it selects the bytes and then rotates them.
template <class Op>
class Shifter<Op, Spacing::kNarrow> {
 public:
  using V = typename Op::V;
  HWY_INLINE explicit Shifter(int64_t tap_bytes)
      : earlier_(Rotation(kShiftBlock - tap_bytes)), later_(Rotation(tap_bytes)) {}

  template <int kTaps>
  HWY_INLINE V Earlier(V before, V v) const {
    return Shift(earlier_, before, v);
  }
  template <int kTaps>
  HWY_INLINE V Later(V v, V after) const {
    return Shift(later_, v, after);
  }

 private:
  using Bytes = hn::Repartition<int8_t, typename Op::D>;
  struct Move {
    hn::Mask<Bytes> from_high;
    hn::Vec<Bytes> sources;
  };

  static HWY_INLINE Move Rotation(int64_t bytes) {
    const auto within = hn::Set(Bytes(), kShiftBlock - 1);
    const auto places = hn::And(hn::Iota(Bytes(), 0), within);
    const auto distance = hn::Set(Bytes(), static_cast<int8_t>(bytes));
    return {hn::Lt(places, distance), hn::And(hn::Add(places, distance), within)};
  }
  static HWY_INLINE V Shift(const Move& move, V low, V high) {
    const auto both =
        hn::IfThenElse(move.from_high, hn::BitCast(Bytes(), high), hn::BitCast(Bytes(), low));
    return hn::BitCast(typename Op::D(), hn::TableLookupBytes(both, move.sources));
  }

  const Move earlier_;
  const Move later_;
};

// With a stride of 2, `kSteps` may be the row's number of steps; 0 is any.
template <StencilShape kShape, class Body, int kSteps>
class LaneRow {
 public:
  using Op = typename Body::Op;
  static constexpr int64_t kBytes = Op::kBytes;

  HWY_INLINE explicit LaneRow(const StencilJob& job)
      : out_(job.lanes.out),
        last_((job.steps - 1) * kBytes),
        has_head_(kCenter > 0 && job.lanes.center > 0),
        head_(hn::Not(FirstBytes<Op>(kBytes - job.lanes.center))),
        tail_(FirstBytes<Op>(job.lanes.in - last_ * kShape.stride)),
        far_tail_(FirstBytes<Op>(job.lanes.in - last_ * kShape.stride - kBytes)),
        shifter_(job.lanes.tap) {}

  // Calls `write(columns, offset)` for each vector of results. `loader` is for the row's ends.
  template <class Loader, class Write>
  HWY_INLINE void Run(Body& body, const std::byte* const* rows, Loader loader, Write write) const {
    const auto edge = [&](int64_t at, Mask inside) POOLD_LAMBDA {
      const Part column = body.Down(rows, at, loader);
      return Each([&](int i) POOLD_LAMBDA {
        return hn::IfThenElse(inside, column.parts[i], Op::Identity());
      });
    };
    const Part outside = Each([](int /*part*/) POOLD_LAMBDA { return Op::Identity(); });
    Part before = HWY_UNLIKELY(has_head_) ? edge(-kBytes, head_) : outside;
    int64_t at = 0;
    body.Enter(StencilLanes::kFirst);
    const auto emit = [&](const Part* columns) POOLD_LAMBDA {
      write(columns, at);
      body.Enter(StencilLanes::kMiddle);
      at += kBytes;
    };

    if constexpr (kShape.stride == 2) {
      const auto step = [&](const Part& low, const Part& high) POOLD_LAMBDA {
        Part columns[kShape.width];
        Part& odd = columns[kCenter + 1];
        Unrolled<Body::kParts>([&](int i) POOLD_LAMBDA {
          Deinterleave<Op>(low.parts[i], high.parts[i], columns[kCenter].parts[i], odd.parts[i]);
        });
        if constexpr (kCenter > 0) columns[0] = Earlier<1>(BlocksBefore(before, odd), odd);
        before = odd;
        emit(columns);
      };
      const auto inner_step = [&](int /*number*/) POOLD_LAMBDA {
        step(body.Down(rows, 2 * at, Op()), body.Down(rows, 2 * at + kBytes, Op()));
      };
      Unrolled<kSteps - 1>(inner_step);
      while (kSteps == 0 && at < last_) inner_step(0);
      body.Enter(StencilLanes::kLast);
      step(edge(2 * at, tail_), edge(2 * at + kBytes, far_tail_));
    } else {
      Part middle = last_ == 0 ? edge(0, tail_) : body.Down(rows, 0, Op());
      before = BlocksBefore(before, middle);
      const auto step = [&](const Part& next) POOLD_LAMBDA {
        Part columns[kShape.width];
        columns[kCenter] = middle;
        Unrolled<kCenter>(
            [&](auto tap) POOLD_LAMBDA { columns[tap] = Earlier<kCenter - tap>(before, middle); });
        Unrolled<kShape.width - 1 - kCenter>([&](auto tap) POOLD_LAMBDA {
          columns[kCenter + 1 + tap] = Each([&](int i) POOLD_LAMBDA {
            return shifter_.template Later<tap + 1>(
                middle.parts[i], Straddle<Op, kShiftBlock>(middle.parts[i], next.parts[i]));
          });
        });
        before = BlocksBefore(middle, next);
        middle = next;
        emit(columns);
      };
      while (at + kBytes < last_) step(body.Down(rows, at + kBytes, Op()));
      if (HWY_LIKELY(last_ > 0)) {
        body.Enter(StencilLanes::kNextToLast);
        step(edge(last_, tail_));
      }
      body.Enter(StencilLanes::kLast);
      if (HWY_LIKELY(at < out_)) step(outside);
    }
  }

 private:
  using D = typename Op::D;
  using Mask = hn::Mask<D>;
  using Part = typename Body::Part;
  static constexpr int kCenter = CenterOf(kShape.width);

  template <class Make>
  static HWY_INLINE Part Each(Make make) {
    return ColumnOf<Op, Body::kParts>(make);
  }
  static HWY_INLINE Part BlocksBefore(const Part& earlier, const Part& column) {
    return Each([&](int i) POOLD_LAMBDA {
      return Straddle<Op, kBytes - kShiftBlock>(earlier.parts[i], column.parts[i]);
    });
  }
  template <int kTaps>
  HWY_INLINE Part Earlier(const Part& before, const Part& column) const {
    return Each([&](int i) POOLD_LAMBDA {
      return shifter_.template Earlier<kTaps>(before.parts[i], column.parts[i]);
    });
  }

  const int64_t out_;
  const int64_t last_;  // the offset, in dst, of the last step that loads
  const bool has_head_;
  const Mask head_;
  const Mask tail_;
  const Mask far_tail_;
  const Shifter<Op, kShape.spacing> shifter_;
};

#endif  // HWY_TARGET != HWY_SCALAR

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_LANES_INL_H_
