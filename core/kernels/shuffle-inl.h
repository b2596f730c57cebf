// The loops whose taps lie within one vector, as along the rows of a channels-first plane:
// fold_masked, fold_adjacent, decimate and across. Lanes beyond the taps are read where the source
// has them, and ignored.
#if defined(POOLD_CORE_KERNELS_SHUFFLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_SHUFFLE_INL_H_
#undef POOLD_CORE_KERNELS_SHUFFLE_INL_H_
#else
#define POOLD_CORE_KERNELS_SHUFFLE_INL_H_
#endif

#include "core/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

template <class Op>
auto SixteenBytesOf() {
  if constexpr (Op::kBytes > 16) {
    return SixteenBytesOf<typename Op::Half>();
  } else {
    return Op();
  }
}

// The window that starts at each lane. `kTaps` is `taps.count`, or 0 for any.
template <class Op, int kTaps, class Loader>
HWY_INLINE typename Op::V DenseWindows(const std::byte* from, TapLoop taps, Loader loader) {
  if constexpr (kTaps > 0) {
    return FoldFixed<Op, kTaps>(from, taps.step, loader);
  } else {
    Total<Op> total;
    int64_t left = taps.count;
    for (; left > 1; left -= 2, from += 2 * taps.step) {
      total.Add(loader.Load(from), loader.Load(from + taps.step));
    }
    if (left > 0) total.Add(loader.Load(from));
    return total.value();
  }
}

template <class Op, int kTaps>
HWY_NOINLINE void FoldMaskedTaps(const Runs& runs, int64_t step, const std::byte* masks,
                                 int64_t period) {
  const auto fold = [&](const std::byte* from, const std::byte* mask, std::byte* to) POOLD_LAMBDA {
    typename Op::V taps[kTaps];
    Unrolled<kTaps>([&](int tap) POOLD_LAMBDA {
      taps[tap] = Op::Load(from + tap * step);
      if (2 * tap + 1 != kTaps)
        taps[tap] = Op::Keep(Op::Load(mask + tap * (period + Op::kBytes)), taps[tap]);
    });
    Op::Store(CombineAll<Op, kTaps>(taps), to);
  };
  const int64_t last = runs.bytes - Op::kBytes;
  ForEachRun(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
    for (int64_t start = 0; start < last; start += period) {
      for (int64_t at = 0, end = std::min(period, last - start); at < end; at += Op::kBytes) {
        fold(src + start + at, masks + at, dst + start + at);
      }
    }
    fold(src + last, masks + last % period, dst + last);
  });
}

template <class Op>
void FoldMasked(const Runs& runs, TapLoop taps, const std::byte* masks, int64_t period) {
  const auto loop = taps.count == 2   ? FoldMaskedTaps<Op, 2>
                    : taps.count == 3 ? FoldMaskedTaps<Op, 3>
                                      : FoldMaskedTaps<Op, 5>;
  loop(runs, taps.step, masks, period);
}

// Takes one vector after another, whose lanes are windows of `kFrom` lanes, and doubles those until
// they have `kTo`. Its answers lag by `kLag` bytes.
template <class Op, int kFrom, int kTo>
class Doubler {
  using Rest = Doubler<Op, 2 * kFrom, kTo>;
  static constexpr int64_t kShift = kFrom * sizeof(typename Op::T);
  static constexpr int kHeld = CeilDiv(kShift, Op::kBytes);

 public:
  using V = typename Op::V;
  static constexpr int64_t kLag = kHeld * Op::kBytes + Rest::kLag;

  HWY_INLINE Doubler() {
    Unrolled<kHeld>([&](int i) POOLD_LAMBDA { held_[i] = Op::Identity(); });
  }

  HWY_INLINE V Take(V v) {
    const V earlier = held_[0];
    Unrolled<kHeld - 1>([&](int i) POOLD_LAMBDA { held_[i] = held_[i + 1]; });
    held_[kHeld - 1] = v;
    V later = Straddle<Op, std::clamp(kShift, kShiftBlock, Op::kBytes)>(earlier, v);
    if constexpr (kShift < kShiftBlock)
      later = hn::CombineShiftRightBytes<kShift>(typename Op::D(), later, earlier);
    return rest_.Take(Op::Combine(earlier, later));
  }

 private:
  V held_[kHeld];
  Rest rest_;
};

template <class Op, int kTo>
struct Doubler<Op, kTo, kTo> {
  static constexpr int64_t kLag = 0;
  static HWY_INLINE typename Op::V Take(typename Op::V v) { return v; }
};

// Covers each window with two of `kHalf` lanes, one at either end.
template <class Op, int kHalf>
HWY_NOINLINE void FoldHalves(const Runs& runs, int64_t taps) {
  constexpr int64_t kLane = sizeof(typename Op::T);
  constexpr int64_t kLag = Doubler<Op, 2, kHalf>::kLag;
  const int64_t bytes = runs.bytes;
  const int64_t second = (taps - kHalf) * kLane;
  const int64_t last_read = (bytes + (kHalf - 2) * kLane - 1) / Op::kBytes * Op::kBytes;
  ForEachRun(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
    Doubler<Op, 2, kHalf> doubler;
    const auto take = [&](int64_t at) POOLD_LAMBDA {
      const std::byte* const from = src + std::min(at, last_read);
      return doubler.Take(Op::Combine(Op::Load(from), Op::Load(from + kLane),
                                      FoldFixed<Op, 2>(from + second, kLane)));
    };
    for (int64_t at = 0; at < kLag; at += Op::kBytes) take(at);
    int64_t at = 0;
    for (; at + Op::kBytes <= bytes; at += Op::kBytes) Op::Store(take(at + kLag), dst + at);
    if (at < bytes) StorePart<Op>(take(at + kLag), dst + at, bytes - at);
  });
}

template <class Op>
void FoldAdjacentLanes(const Runs& runs, int64_t taps) {
  (taps <= 8 ? FoldHalves<Op, 4> : taps <= 16 ? FoldHalves<Op, 8> : FoldHalves<Op, 16>)(runs, taps);
}

// A picker computes dense windows for `kVectors` vectors and packs the `pixels()` that are wanted.
template <class Op>
struct EvenLanePicker {
  static constexpr int kVectors = 2;
  EvenLanePicker(int64_t /*pixel_bytes*/, int64_t /*stride*/) {}
  static constexpr int64_t pixels() { return Op::kBytes / sizeof(typename Op::T); }
  HWY_INLINE typename Op::V Pick(typename Op::V low, typename Op::V high) const {
    return hn::ConcatEven(typename Op::D(), high, low);
  }
};

// Moves `Unit`s: bytes within a 16-byte vector, or 32-bit words within a vector of any size.
template <class Op, typename Unit>
class TablePicker {
 public:
  static constexpr int kVectors = 1;
  HWY_INLINE TablePicker(int64_t pixel_bytes, int64_t stride)
      : pixels_((Op::kBytes - pixel_bytes) / pixel_bytes / stride + 1) {
    const int64_t units = pixel_bytes / sizeof(Unit);
    Unit sources[Op::kBytes / sizeof(Unit)] = {};
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      for (int64_t i = 0; i < units; ++i) {
        sources[pixel * units + i] = static_cast<Unit>(pixel * stride * units + i);
      }
    }
    table_ = hn::LoadU(DU(), sources);
  }
  int64_t pixels() const { return pixels_; }
  HWY_INLINE typename Op::V Pick(typename Op::V v, typename Op::V /*unused*/) const {
    if constexpr (sizeof(Unit) == 1) {
      return hn::BitCast(typename Op::D(), hn::TableLookupBytes(hn::BitCast(DU(), v), table_));
    } else {
      return hn::BitCast(typename Op::D(), hn::TableLookupLanes(hn::BitCast(DU(), v),
                                                                hn::IndicesFromVec(DU(), table_)));
    }
  }

 private:
  using DU = hn::Repartition<Unit, typename Op::D>;
  int64_t pixels_;
  hn::Vec<DU> table_;
};

// Windows of `kLanes` adjacent lanes that tile the row need each lane just once.
template <class Op, int kLanes>
struct TilingPicker : EvenLanePicker<Op> {
  using EvenLanePicker<Op>::EvenLanePicker;
  static constexpr int kVectors = kLanes;

  static HWY_INLINE typename Op::V Windows(const std::byte* from, Op /*unused*/) {
    const typename Op::D d;
    const auto* const lanes = reinterpret_cast<const typename Op::T*>(from);
    typename Op::V taps[kLanes];
    if constexpr (kLanes == 2) {
      taps[0] = hn::ConcatEven(d, Op::Load(from + Op::kBytes), Op::Load(from));
      taps[1] = hn::ConcatOdd(d, Op::Load(from + Op::kBytes), Op::Load(from));
    } else if constexpr (kLanes == 3) {
      hn::LoadInterleaved3(d, lanes, taps[0], taps[1], taps[2]);
    } else {
      hn::LoadInterleaved4(d, lanes, taps[0], taps[1], taps[2], taps[3]);
    }
    return CombineAll<Op, kLanes>(taps);
  }

  static HWY_INLINE typename Op::V Windows(const std::byte* from, GuardedLoader<Op> guarded) {
    std::byte copy[kLanes * Op::kBytes];
    for (int i = 0; i < kLanes; ++i) guarded.CopyPart(from + i * Op::kBytes, copy + i * Op::kBytes);
    return Windows(copy, Op());
  }
};

// In place of a count of taps, for a TilingPicker.
inline constexpr int kTiling = -1;

template <class Op, class Picker, int kTaps>
HWY_NOINLINE void DecimateRows(const Runs& runs, const TapLoop taps, int64_t pixel_bytes,
                               int64_t stride, const std::byte* src_end) {
  const Picker picker(pixel_bytes, stride);
  const auto step = [&](const std::byte* from, auto loader) POOLD_LAMBDA {
    if constexpr (kTaps == kTiling) {
      return Picker::Windows(from, loader);
    } else {
      const auto low = DenseWindows<Op, kTaps>(from, taps, loader);
      if constexpr (Picker::kVectors == 1) return picker.Pick(low, low);
      return picker.Pick(low, DenseWindows<Op, kTaps>(from + Op::kBytes, taps, loader));
    }
  };
  const int64_t dst_step = picker.pixels() * pixel_bytes;
  const int64_t src_step = dst_step * stride;
  const int64_t steps = CeilDiv(runs.bytes, dst_step);
  const int64_t read =
      (kTaps == kTiling ? 0 : (taps.count - 1) * taps.step) + Picker::kVectors * Op::kBytes;
  const int64_t row_read = (steps - 1) * src_step + read;
  const int64_t row_written = (steps - 1) * dst_step + Op::kBytes;
  const Loop rows = runs.inner;
  // A row may spill into the next, which is written after it.
  const int64_t spill_step = rows.dst_step == runs.bytes ? runs.bytes : 0;
  for (int64_t i = 0; i < runs.outer.count; ++i) {
    const std::byte* src = runs.src + i * runs.outer.src_step;
    std::byte* dst = runs.dst + i * runs.outer.dst_step;
    int64_t room = runs.bytes + (rows.count - 1) * spill_step;
    for (int64_t row = rows.count; row > 0; --row) {
      const std::byte* from = src;
      int64_t at = 0;
      if (HWY_LIKELY(room >= row_written && src_end - src >= row_read)) {
        for (int64_t left = steps; left > 0; --left, from += src_step, at += dst_step) {
          PrefetchLines<Picker::kVectors * Op::kBytes>(from + kStreamAhead);
          Op::Store(step(from, Op()), dst + at);
        }
      } else {
        const int64_t bytes = runs.bytes;
        for (; at + Op::kBytes <= bytes && src_end - from >= read;
             from += src_step, at += dst_step) {
          Op::Store(step(from, Op()), dst + at);
        }
        for (; at < bytes; from += src_step, at += dst_step) {
          std::byte last[Op::kBytes];
          Op::Store(step(from, GuardedLoader<Op>{from, src_end}), last);
          std::memcpy(dst + at, last, std::min(dst_step, bytes - at));
        }
      }
      src += rows.src_step;
      dst += rows.dst_step;
      room -= spill_step;
    }
  }
}

template <class Op, class Picker>
void DecimateWith(const Runs& runs, TapLoop taps, int64_t pixel_bytes, int64_t stride,
                  const std::byte* src_end) {
  const auto loop = taps.count == 2   ? DecimateRows<Op, Picker, 2>
                    : taps.count == 3 ? DecimateRows<Op, Picker, 3>
                    : taps.count == 4 ? DecimateRows<Op, Picker, 4>
                                      : DecimateRows<Op, Picker, 0>;
  loop(runs, taps, pixel_bytes, stride, src_end);
}

template <class Op>
void Decimate(const Runs& runs, TapLoop taps, int64_t pixel_bytes, int64_t stride,
              const std::byte* src_end) {
  if (pixel_bytes == sizeof(typename Op::T)) {
    if (taps.count == stride && taps.step == pixel_bytes && stride <= 4) {
      const auto loop = stride == 2   ? DecimateRows<Op, TilingPicker<Op, 2>, kTiling>
                        : stride == 3 ? DecimateRows<Op, TilingPicker<Op, 3>, kTiling>
                                      : DecimateRows<Op, TilingPicker<Op, 4>, kTiling>;
      return loop(runs, taps, pixel_bytes, stride, src_end);
    }
    if (stride == 2)
      return DecimateWith<Op, EvenLanePicker<Op>>(runs, taps, pixel_bytes, stride, src_end);
  }
  if constexpr (sizeof(typename Op::T) < 4) {
    using Narrow = decltype(SixteenBytesOf<Op>());
    if (pixel_bytes % 4 != 0) {
      return DecimateWith<Narrow, TablePicker<Narrow, uint8_t>>(runs, taps, pixel_bytes, stride,
                                                                src_end);
    }
  }
  DecimateWith<Op, TablePicker<Op, uint32_t>>(runs, taps, pixel_bytes, stride, src_end);
}

template <class Op>
HWY_INLINE typename Op::T ReduceLanes(typename Op::V v) {
  if constexpr (kCanHalve<Op>) {
    using Half = typename Op::Half;
    const typename Half::D half;
    return ReduceLanes<Half>(Half::Combine(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  } else {
    return hn::GetLane(v);
  }
}

// Reduces a window of `bytes` at each of `kStreams` places, which are `apart` in src and dst.
// Memory serves several streams faster than one.
template <class Op, int kStreams>
HWY_INLINE void ReduceWindows(const std::byte* from, int64_t bytes, std::byte* to, Loop apart,
                              GuardedLoader<Op> guarded) {
  using T = typename Op::T;
  constexpr int64_t kStretch = 8 * Op::kBytes;
  typename Op::V results[kStreams];
  // The last 1 to kBytes bytes come first, so that there is always something to start from.
  int64_t left = std::max<int64_t>(bytes - 1, 0) / Op::kBytes * Op::kBytes;
  const auto last = hn::FirstN(typename Op::D(), (bytes - left) / sizeof(T));
  const auto each = [&](auto body) POOLD_LAMBDA {
    Unrolled<kStreams>([&](int i) POOLD_LAMBDA { body(results[i], from + i * apart.src_step, i); });
  };
  each([&](auto& result, const std::byte* at, int) POOLD_LAMBDA {
    result = hn::IfThenElse(last, guarded.Load(at + left), Op::Identity());
  });
  const auto take = [&]<int kVectors>(std::integral_constant<int, kVectors>) POOLD_LAMBDA {
    if ((left & (kVectors * Op::kBytes)) == 0) return;
    each([&](auto& result, const std::byte* at, int) POOLD_LAMBDA {
      result = Op::Combine(FoldFixed<Op, kVectors>(at, Op::kBytes), result);
    });
    from += kVectors * Op::kBytes;
  };
  take(std::integral_constant<int, 1>());
  take(std::integral_constant<int, 2>());
  take(std::integral_constant<int, 4>());
  if (left >= kStretch) {
    // One long window makes its own four streams.
    const int64_t stretches = left / kStretch;
    const bool splits = kStreams == 1 && stretches >= 64;
    const int64_t quarter = 2 * Op::kBytes * (splits ? stretches : 1);
    Total<Op> totals[kStreams];
    for (int64_t n = stretches; n > 0; --n, from += splits ? 2 * Op::kBytes : kStretch) {
      each([&](auto&, const std::byte* at, int i) POOLD_LAMBDA {
        totals[i].Add(FoldFixed<Op, 4>(at, quarter), FoldFixed<Op, 4>(at + Op::kBytes, quarter));
      });
    }
    each([&](auto& result, const std::byte*, int i)
             POOLD_LAMBDA { result = Op::Combine(result, totals[i].value()); });
  }
  each([&](auto& result, const std::byte*, int i) POOLD_LAMBDA {
    const T value = ReduceLanes<Op>(result);
    std::memcpy(to + i * apart.dst_step, &value, sizeof(T));
  });
}

template <class Op>
void Across(const Runs& runs, std::span<const Taps> windows, int64_t longest,
            const std::byte* src_end) {
  using T = typename Op::T;
  if constexpr (Op::kBytes > 16) {
    if (longest * int64_t{sizeof(T)} < Op::kBytes) {
      return Across<typename Op::Half>(runs, windows, longest, src_end);
    }
  }
  constexpr int kStreams = 4;
  const Loop rows = runs.inner;
  const int64_t share = rows.count / kStreams;
  const auto reduce = [&]<int kCount>(std::integral_constant<int, kCount>,
                                      Range numbers) POOLD_LAMBDA {
    const Runs part{runs.src + numbers.begin * rows.src_step,
                    runs.dst + numbers.begin * rows.dst_step,
                    runs.outer,
                    {numbers.size(), rows.src_step, rows.dst_step}};
    ForEachRun(part, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
      for (const Taps window : windows) {
        ReduceWindows<Op, kCount>(src + window.first * sizeof(T), window.count * sizeof(T), dst,
                                  {kCount, share * rows.src_step, share * rows.dst_step},
                                  {src, src_end});
        dst += sizeof(T);
      }
    });
  };
  reduce(std::integral_constant<int, kStreams>(), {0, share});
  reduce(std::integral_constant<int, 1>(), {share * kStreams, rows.count});
}

#endif  // HWY_TARGET != HWY_SCALAR

template <class Op>
const Reducer* VectorReducer() {
  static const Reducer reducer = [] {
    Reducer all = BasicReducer<Op>();
#if HWY_TARGET != HWY_SCALAR
    all.fold_masked = FoldMasked<Op>;
    if constexpr (Op::kIdempotent) all.fold_adjacent = FoldAdjacentLanes<Op>;
    all.decimate = Decimate<Op>;
    all.across = Across<Op>;
#endif
    return all;
  }();
  return &reducer;
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_SHUFFLE_INL_H_
