// The loops whose taps lie within one vector, as along the rows of a channels-first plane:
// decimate and across. Lanes beyond the taps are read where the source has them, and ignored.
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

template <class Op, int64_t kBytes>
struct Narrowed : Narrowed<typename Op::Half, kBytes> {};
template <class Op>
struct Narrowed<Op, Op::kBytes> {
  using Type = Op;
};

// Loads what there is before `end`.
template <class Op>
struct GuardedLoader {
  HWY_INLINE typename Op::V Load(const std::byte* from) const {
    if (HWY_LIKELY(end - from >= Op::kBytes)) return Op::Load(from);
    std::byte copy[Op::kBytes] = {};
    if (from < end) std::memcpy(copy, from, end - from);
    return Op::Load(copy);
  }
  const std::byte* end;
};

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

template <class Op, class Picker, int kTaps>
HWY_NOINLINE void DecimateRows(const Runs& runs, const TapLoop taps, int64_t pixel_bytes,
                               int64_t stride, const std::byte* src_end) {
  const Picker picker(pixel_bytes, stride);
  const auto step = [&](const std::byte* from, auto loader) POOLD_LAMBDA {
    const auto low = DenseWindows<Op, kTaps>(from, taps, loader);
    if constexpr (Picker::kVectors == 1) return picker.Pick(low, low);
    return picker.Pick(low, DenseWindows<Op, kTaps>(from + Op::kBytes, taps, loader));
  };
  const int64_t dst_step = picker.pixels() * pixel_bytes;
  const int64_t src_step = dst_step * stride;
  const int64_t steps = CeilDiv(runs.bytes, dst_step);
  const int64_t read = (taps.count - 1) * taps.step + Picker::kVectors * Op::kBytes;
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
          Op::Store(step(from, GuardedLoader<Op>{src_end}), last);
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
  if (stride == 2 && pixel_bytes == sizeof(typename Op::T)) {
    return DecimateWith<Op, EvenLanePicker<Op>>(runs, taps, pixel_bytes, stride, src_end);
  }
  if constexpr (sizeof(typename Op::T) < 4) {
    using Narrow = typename Narrowed<Op, 16>::Type;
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

template <class Op>
HWY_INLINE typename Op::T ReduceWindow(const std::byte* from, int64_t bytes,
                                       GuardedLoader<Op> guarded) {
  constexpr int64_t kLane = sizeof(typename Op::T);
  constexpr int64_t kStretch = 8 * Op::kBytes;
  // The last 1 to kBytes bytes come first, so that there is always something to start from.
  int64_t left = std::max<int64_t>(bytes - 1, 0) / Op::kBytes * Op::kBytes;
  auto result = hn::IfThenElse(hn::FirstN(typename Op::D(), (bytes - left) / kLane),
                               guarded.Load(from + left), Op::Identity());
  if ((left & (4 * Op::kBytes)) != 0) {
    result = Op::Combine(result, FoldFixed<Op, 4>(from, Op::kBytes));
    from += 4 * Op::kBytes;
  }
  if ((left & (2 * Op::kBytes)) != 0) {
    result = Op::Combine(Op::Load(from), Op::Load(from + Op::kBytes), result);
    from += 2 * Op::kBytes;
  }
  if ((left & Op::kBytes) != 0) {
    result = Op::Combine(Op::Load(from), result);
    from += Op::kBytes;
  }
  if (left >= kStretch) {
    Total<Op> total;
    for (; left >= kStretch; left -= kStretch, from += kStretch) {
      total.Add(FoldFixed<Op, 8>(from, Op::kBytes));
    }
    result = Op::Combine(result, total.value());
  }
  return ReduceLanes<Op>(result);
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
  const auto reduce = [&](const std::byte* src, Taps window, std::byte* dst) POOLD_LAMBDA {
    const T result =
        ReduceWindow<Op>(src + window.first * sizeof(T), window.count * sizeof(T), {src_end});
    std::memcpy(dst, &result, sizeof(T));
  };
  if (windows.size() == 1) {
    // The compiler lifts this window's mask and branches out of the loop.
    const Taps window = windows[0];
    return ForEachRun(
        runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA { reduce(src, window, dst); });
  }
  ForEachRun(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
    for (const Taps window : windows) {
      reduce(src, window, dst);
      dst += sizeof(T);
    }
  });
}

#endif  // HWY_TARGET != HWY_SCALAR

template <class Op>
const Reducer* VectorReducer() {
  static const Reducer reducer = [] {
    Reducer all = BasicReducer<Op>();
#if HWY_TARGET != HWY_SCALAR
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
