// A stencil with strides of 1 on rows of a few vectors. Shuffles would bound it, so it loads each
// tap of a row, and keeps what the rows above add to the next results in registers.
#if defined(POOLD_CORE_KERNELS_STENCIL_SHORT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_STENCIL_SHORT_INL_H_
#undef POOLD_CORE_KERNELS_STENCIL_SHORT_INL_H_
#else
#define POOLD_CORE_KERNELS_STENCIL_SHORT_INL_H_
#endif

#include "core/kernels/stencil_bodies-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

// Walks down `kVectors` vectors side by side, at these offsets in a row. Of several, only the first
// may have taps before the row, and only the last after it.
template <StencilShape kShape, class Op, int kVectors>
class Descent {
 public:
  HWY_INLINE Descent(const StencilJob& job, const int64_t* offsets)
      : body_(job), job_(job), left_(offsets[0]), tap_(job.lanes.tap) {
    // Offsets that follow from others take no register.
    Unrolled<kVectors>([&](int i) POOLD_LAMBDA {
      offsets_[i] = i == 0 ? 0 : i == kVectors - 1 ? offsets[i] : offsets[1] + (i - 1) * Op::kBytes;
    });
    Unrolled<kTaps>([&](int tap) POOLD_LAMBDA {
      const int64_t at = job.lanes.center + (tap - kCenter) * tap_;
      const int64_t end = job.lanes.center + job.lanes.in;
      inside_[tap] = tap < kCenter ? hn::Not(FirstBytes<Op>(-at - offsets[0]))
                                   : FirstBytes<Op>(end - at - offsets[kVectors - 1]);
    });
  }

  // Writes `bytes` of each vector.
  template <class Loader>
  HWY_INLINE bool Run(int64_t bytes, Loader loader) {
    V divisors[kTaps][kVectors];  // by the window's rows inside
    if constexpr (Body::kSums) FillDivisors(divisors);
    const StencilRows rows = job_.rows;
    const StencilStep step = job_.row;
    const bool prefetches = job_.prefetch_bytes > 0;
    StencilStep plane{job_.lanes.center + left_, left_, 0};
    for (int64_t planes = job_.planes; planes > 0; --planes, plane += job_.plane) {
      const std::byte* src = job_.src + plane.src;
      std::byte* dst = job_.dst + plane.dst;
      // The last so many rows, combined.
      Column<Op, kVectors> above[kTaps - 1];
      Unrolled<kTaps - 1>([&](int rows_above) POOLD_LAMBDA {
        Unrolled<kVectors>([&](int i)
                               POOLD_LAMBDA { above[rows_above].parts[i] = Op::Identity(); });
      });
      int64_t row = 0;
      const auto take_row = [&](bool inside, bool writes) POOLD_LAMBDA {
        const int64_t taken = inside ? std::min<int64_t>(row + 1, kTaps)
                                     : std::min(rows.in, rows.in + kTaps - 1 - row);
        Unrolled<kVectors>([&](int i) POOLD_LAMBDA {
          const V across = inside ? Across(i, src, loader) : Op::Identity();
          const auto with = [&](V v) POOLD_LAMBDA { return inside ? Op::Combine(v, across) : v; };
          if (writes) {
            body_.Finish(with(above[kTaps - 2].parts[i]), true, divisors[taken - 1][i],
                         {dst + offsets_[i], bytes, 0, false});
          }
          Unrolled<kTaps - 2>([&](int n) POOLD_LAMBDA {
            above[kTaps - 2 - n].parts[i] = with(above[kTaps - 3 - n].parts[i]);
          });
          above[0].parts[i] = across;
        });
        src += step.src;
        dst += writes ? step.dst : 0;
        ++row;
      };
      // The first window ends in this row.
      const int64_t first = rows.start + kTaps - 1;
      while (row < std::min(first, rows.in)) take_row(true, false);
      while (row < rows.in) {
        if (HWY_UNLIKELY(prefetches)) Lookahead(src, 0).Fetch();
        take_row(true, true);
      }
      while (row < first + rows.out) take_row(false, row >= first);
    }
    return body_.Trusted(job_.lanes.out);
  }

 private:
  using Body = ReducingBody<kShape, Op>;
  using D = typename Op::D;
  using V = typename Op::V;
  static constexpr int kTaps = kShape.width;
  static constexpr int kCenter = CenterOf(kTaps);

  struct Ones {
    static HWY_INLINE V Load(const std::byte* /*from*/) { return hn::Set(D(), 1); }
  };

  template <class Loader>
  HWY_INLINE V Across(int vector, const std::byte* center, Loader loader) const {
    const auto taps = ColumnOf<Op, kTaps>([&](int tap) POOLD_LAMBDA {
      const V v = loader.Load(center + (tap - kCenter) * tap_ + offsets_[vector]);
      const bool masked = tap < kCenter ? vector == 0 : tap > kCenter && vector == kVectors - 1;
      return masked ? hn::IfThenElse(inside_[tap], v, Op::Identity()) : v;
    });
    return CombineAll<Op, kTaps>(taps.parts);
  }

  HWY_INLINE void FillDivisors(V (*divisors)[kVectors]) const {
    const StencilRows& rows = job_.rows;
    Unrolled<kVectors>([&](int i) POOLD_LAMBDA {
      const V columns = rows.counts_columns ? Across(i, job_.src, Ones()) : Ones::Load(nullptr);
      for (int taken = 1; taken <= kTaps; ++taken) {
        const float factor = rows.divisor * static_cast<float>(rows.counts_rows ? taken : 1);
        divisors[taken - 1][i] = hn::Mul(columns, hn::Set(D(), factor));
      }
    });
  }

  Body body_;
  const StencilJob& job_;
  const int64_t left_;
  const int64_t tap_;
  int64_t offsets_[kVectors];
  hn::Mask<D> inside_[kTaps];
};

template <StencilShape kShape, class Op>
HWY_NOINLINE bool DescendGuarded(const StencilJob& job, int64_t offset) {
  return Descent<kShape, Op, 1>(job, &offset)
      .Run(job.lanes.out, GuardedLoader<Op>{job.src_begin, job.src_end});
}

template <StencilShape kShape, class Op, int kVectors>
bool Descend(const StencilJob& job) {
  const int64_t* const offsets = job.rows.offsets;
  if (!job.guarded) return Descent<kShape, Op, kVectors>(job, offsets).Run(Op::kBytes, Op());
  bool trusted = true;
  for (int i = 0; i < kVectors; ++i) trusted &= DescendGuarded<kShape, Op>(job, offsets[i]);
  return trusted;
}

#endif  // HWY_TARGET != HWY_SCALAR

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_STENCIL_SHORT_INL_H_
