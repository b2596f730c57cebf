// The loops whose vectors run along contiguous runs while the taps lie whole runs apart: fold and
// scan. A run's last vector overlaps the one before, and a short run takes narrower vectors, so
// they touch no byte outside their runs.
#if defined(POOLD_CORE_KERNELS_FOLD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef POOLD_CORE_KERNELS_FOLD_INL_H_
#undef POOLD_CORE_KERNELS_FOLD_INL_H_
#else
#define POOLD_CORE_KERNELS_FOLD_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/kernels/ops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

// Calls `body(src, dst)` for each run. Takes `runs` by value, as stores could alias a reference.
template <class Body>
HWY_INLINE void ForEachRun(const Runs runs, Body body) {
  for (int64_t i = 0; i < runs.outer.count; ++i) {
    const std::byte* src = runs.src + i * runs.outer.src_step;
    std::byte* dst = runs.dst + i * runs.outer.dst_step;
    for (int64_t j = runs.inner.count; j > 0; --j) {
      body(src, dst);
      src += runs.inner.src_step;
      dst += runs.inner.dst_step;
    }
  }
}

// The offset in src of what goes to `at` in dst.
template <class Op>
constexpr int64_t SourceOf(int64_t at) {
  return at >> std::countr_zero(uint64_t{Op::kGrowth});
}

// `kWidth` vectors side by side, which share the cost of a loop whose length is not known.
template <class Op, int kWidth>
class Block {
 public:
  explicit Block(int64_t run_bytes)
      : bytes_(std::min(run_bytes, kWidth * Op::kBytes)), last_(run_bytes - bytes_) {}

  // Calls `body(i, offset)` for each vector.
  template <class Body>
  HWY_INLINE void ForEachVector(Body body) const {
#pragma GCC unroll 4
    for (int i = 0; i < kWidth; ++i) body(i, i < kWidth - 1 ? i * Op::kBytes : bytes_ - Op::kBytes);
  }

  // A scan walks down a column of blocks, which no hardware prefetcher expects.
  HWY_INLINE void PrefetchNext(const std::byte* block) const {
    PrefetchLines<kWidth * Op::kBytes>(block + kWidth * Op::kBytes);
  }

  // Calls `body(src, dst)` for each block of each run.
  template <class Body>
  HWY_INLINE void Cover(const Runs& runs, Body body) const {
    ForEachRun(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
      for (int64_t at = 0;; at = std::min(at + bytes_, last_)) {
        body(src + SourceOf<Op>(at), dst + at);
        if (at == last_) break;
      }
    });
  }

 private:
  int64_t bytes_;
  int64_t last_;
};

// Most unaligned loads of a wide vector cost double, so adjacent lanes come from shifting two loads
// that lie 16 bytes apart.
template <class Op, int kTaps>
inline constexpr bool kCanShift = Op::kBytes > 16 && Op::kGrowth == 1 && kTaps > 2 &&
                                  (kTaps - 1) * sizeof(typename Op::T) <= 16;

template <class Op, int kTaps>
HWY_INLINE typename Op::V FoldAdjacent(const std::byte* from) {
  const typename Op::V low = Op::Load(from);
  const typename Op::V high = Op::Load(from + 16);
  typename Op::V taps[kTaps]{low};
  Unrolled<kTaps - 1>([&](auto i) POOLD_LAMBDA {
    constexpr int kShift = (i + 1) * sizeof(typename Op::T);
    if constexpr (kShift == 16) {
      taps[i + 1] = high;
    } else {
#if HWY_TARGET != HWY_SCALAR
      taps[i + 1] = hn::CombineShiftRightBytes<kShift>(typename Op::D(), high, low);
#endif
    }
  });
  return CombineAll<Op, kTaps>(taps);
}

template <class Op, int kRows, int kTaps>
HWY_NOINLINE void FoldSmallWindow(const Runs& runs, int64_t row_step, int64_t tap_step) {
  struct Row {
    HWY_INLINE typename Op::V Load(const std::byte* from) const {
      return FoldFixed<Op, kTaps>(from, step);
    }
    int64_t step;
  };
  const int64_t last = runs.bytes - Op::kBytes;
  if (kRows == 1 && last > 0 && last <= Op::kBytes) {
    return ForEachRun(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
      Op::Store(Row{tap_step}.Load(src), dst);
      Op::Store(Row{tap_step}.Load(src + SourceOf<Op>(last)), dst + last);
    });
  }
  ForEachRun(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
    int64_t at = 0;
    if constexpr (kRows == 1 && kCanShift<Op, kTaps>) {
      constexpr int64_t kLane = sizeof(typename Op::T);
      const int64_t end = tap_step == kLane ? last + (kTaps - 1) * kLane - 16 : 0;
      for (; at < end; at += Op::kBytes) Op::Store(FoldAdjacent<Op, kTaps>(src + at), dst + at);
    }
    for (; at < last; at += Op::kBytes) {
      Op::Store(FoldFixed<Op, kRows>(src + SourceOf<Op>(at), row_step, Row{tap_step}), dst + at);
    }
    Op::Store(FoldFixed<Op, kRows>(src + SourceOf<Op>(last), row_step, Row{tap_step}), dst + last);
  });
}

template <class Op, int kWidth>
HWY_NOINLINE void FoldAnyWindow(const Runs& runs, TapLoop rows, TapLoop taps) {
  const Block<Op, kWidth> block(runs.bytes);
  const auto load = [](const std::byte* from, int64_t at)
                        POOLD_LAMBDA { return Op::Load(from + SourceOf<Op>(at)); };
  block.Cover(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
    Total<Op> totals[kWidth];
    for (int64_t row = 0; row < rows.count; ++row) {
      const std::byte* tap = src + row * rows.step;
      for (int64_t left = taps.count; left > 0;) {
        // Compensation is slow, so it takes a few taps at a time.
        const int64_t rest = Op::kCompensated ? std::max<int64_t>(left - 8, 0) : 0;
        typename Op::V parts[kWidth];
        block.ForEachVector([&](int i, int64_t at) POOLD_LAMBDA { parts[i] = load(tap, at); });
        for (--left, tap += taps.step; left > rest + 1; left -= 2, tap += 2 * taps.step) {
          block.ForEachVector([&](int i, int64_t at) POOLD_LAMBDA {
            parts[i] = Op::Combine(load(tap, at), load(tap + taps.step, at), parts[i]);
          });
        }
        if (left > rest) {
          block.ForEachVector([&](int i, int64_t at) POOLD_LAMBDA {
            parts[i] = Op::Combine(load(tap, at), parts[i]);
          });
          --left;
          tap += taps.step;
        }
        const bool first = row == 0 && taps.count - left <= (Op::kCompensated ? 8 : taps.count);
        block.ForEachVector([&](int i, int64_t /*at*/) POOLD_LAMBDA {
          first ? totals[i].Reset(parts[i]) : totals[i].Add(parts[i]);
        });
      }
    }
    block.ForEachVector([&](int i, int64_t at)
                            POOLD_LAMBDA { Op::Store(totals[i].value(), dst + at); });
  });
}

// Walking down a long window block by block would take each cache line from another page. This
// reads it as a few streams instead, and keeps the totals of a stretch of the run in memory.
template <class Op>
HWY_NOINLINE void FoldLongWindow(const Runs& runs, TapLoop taps) {
  constexpr int64_t kStreams = 4;
  constexpr int64_t kStretch = 8 << 10;
  const int64_t length = taps.count / kStreams;
  const int64_t apart = length * taps.step;
  const int64_t last = runs.bytes - Op::kBytes;
  typename Op::V parts[kStretch / Op::kBytes];
  alignas(Total<Op>) std::byte storage[kStretch / Op::kBytes * sizeof(Total<Op>)];
  auto* const totals = reinterpret_cast<Total<Op>*>(storage);
  ForEachRun(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
    for (int64_t begin = 0; begin < last + Op::kBytes; begin += kStretch) {
      const auto each = [&](auto body) POOLD_LAMBDA {
        const int64_t end = std::min(begin + kStretch - Op::kBytes, last);
        int i = 0;
        for (int64_t at = begin; at < end; at += Op::kBytes) body(i++, at);
        body(i, end);
      };
      const std::byte* from = src;
      const auto fold = [&](int64_t at)
                            POOLD_LAMBDA { return FoldFixed<Op, kStreams>(from + at, apart); };
      each([&](int i, int64_t at)
               POOLD_LAMBDA { (new (totals + i) Total<Op>())->Reset(fold(at)); });
      // Compensation is slow, so it takes three steps at a time.
      for (int64_t left = length - 1; left > 0; --left) {
        from += taps.step;
        const bool starts = left % 3 == 0 || left == length - 1;
        if (left % 3 != 1 && starts) {
          each([&](int i, int64_t at) POOLD_LAMBDA { parts[i] = fold(at); });
        } else if (left % 3 != 1) {
          each([&](int i, int64_t at) POOLD_LAMBDA { parts[i] = Op::Combine(fold(at), parts[i]); });
        } else {
          each([&](int i, int64_t at) POOLD_LAMBDA {
            starts ? totals[i].Add(fold(at)) : totals[i].Add(fold(at), parts[i]);
          });
        }
      }
      each([&](int i, int64_t at) POOLD_LAMBDA {
        for (int64_t tap = length * kStreams; tap < taps.count; ++tap)
          totals[i].Add(Op::Load(src + tap * taps.step + at));
        Op::Store(totals[i].value(), dst + at);
      });
    }
  });
}

template <class Op>
inline constexpr bool kCanHalve = Op::kBytes > int64_t{sizeof(typename Op::T)};

// `kHalved` says that runs are known to be shorter than two vectors.
template <class Op, bool kHalved = false>
void Fold(const Runs& runs, TapLoop rows, TapLoop taps) {
  if constexpr (kCanHalve<Op>) {
    if (runs.bytes < Op::kBytes) return Fold<typename Op::Half, true>(runs, rows, taps);
  }
  if (taps.count == 0) return FoldSmallWindow<Op, 1, 0>(runs, 0, 0);
  if (taps.count == 1) std::swap(rows, taps);
  if (rows.count == 1) {
    if (taps.count == 1) return FoldSmallWindow<Op, 1, 1>(runs, 0, 0);
    if (taps.count == 2) return FoldSmallWindow<Op, 1, 2>(runs, 0, taps.step);
    if (taps.count == 3) return FoldSmallWindow<Op, 1, 3>(runs, 0, taps.step);
  }
  if constexpr (Op::kBytes >= 16 && kCanHalve<Op>) {
    const auto is = [&](int64_t r, int64_t t) { return rows.count == r && taps.count == t; };
    if (is(1, 4)) return FoldSmallWindow<Op, 1, 4>(runs, 0, taps.step);
    if (is(1, 5)) return FoldSmallWindow<Op, 1, 5>(runs, 0, taps.step);
    if (is(2, 2)) return FoldSmallWindow<Op, 2, 2>(runs, rows.step, taps.step);
    if (is(3, 3)) return FoldSmallWindow<Op, 3, 3>(runs, rows.step, taps.step);
  }
  if constexpr (!kHalved) {
    const int64_t vectors = CeilDiv(runs.bytes, Op::kBytes);
    if (vectors == 4 || vectors > 6) return FoldAnyWindow<Op, 4>(runs, rows, taps);
    if (vectors > 2) return FoldAnyWindow<Op, 3>(runs, rows, taps);
  }
  FoldAnyWindow<Op, 2>(runs, rows, taps);
}

// Van Herk's method. Each window is a suffix that ends at a pivot and a prefix that starts there;
// the pivot moves on once the windows have passed it. Nothing is subtracted, so sums stay exact.
template <class Op, int kWidth>
HWY_NOINLINE void ScanBlocks(const Runs& runs, const ScanAxis axis, std::byte* suffixes) {
  const Block<Op, kWidth> block(runs.bytes);
  const auto suffix = [&](int64_t length, int i) POOLD_LAMBDA {
    return suffixes + ((length - 1) * kWidth + i) * Op::kBytes;
  };
  block.Cover(runs, [&](const std::byte* src, std::byte* dst) POOLD_LAMBDA {
    int64_t start = axis.start;
    for (int64_t o = 0; o < axis.out;) {
      const int64_t pivot = std::min(axis.in, start + axis.kernel);
      const int64_t longest = pivot - std::max<int64_t>(start, 0);
      Total<Op> tails[kWidth];
      for (int64_t length = 1; length <= longest; ++length) {
        block.PrefetchNext(src + (pivot - length) * axis.src_step);
        block.ForEachVector([&](int i, int64_t at) POOLD_LAMBDA {
          tails[i].Add(Op::Load(src + (pivot - length) * axis.src_step + at));
          Op::Store(tails[i].value(), suffix(length, i));
        });
      }
      Total<Op> heads[kWidth];
      for (int64_t next = pivot; o < axis.out && start < pivot; ++o, start += axis.stride) {
        for (const int64_t end = std::min(axis.in, start + axis.kernel); next < end; ++next) {
          block.PrefetchNext(src + next * axis.src_step);
          block.ForEachVector([&](int i, int64_t at) POOLD_LAMBDA {
            heads[i].Add(Op::Load(src + next * axis.src_step + at));
          });
        }
        const int64_t length = pivot - std::max<int64_t>(start, 0);
        block.ForEachVector([&](int i, int64_t at) POOLD_LAMBDA {
          Op::Store(Op::Combine(Op::Load(suffix(length, i)), heads[i].value()),
                    dst + o * axis.dst_step + at);
        });
      }
    }
  });
}

// Requires every window to have a tap.
template <class Op, bool kHalved = false>
void Scan(const Runs& runs, const ScanAxis& axis, std::byte* suffixes) {
  if constexpr (kCanHalve<Op>) {
    if (runs.bytes < Op::kBytes) return Scan<typename Op::Half, true>(runs, axis, suffixes);
  }
  if constexpr (!kHalved) {
    const int64_t vectors = CeilDiv(runs.bytes, Op::kBytes);
    if (vectors == 4 || vectors > 6) return ScanBlocks<Op, 4>(runs, axis, suffixes);
    if (vectors > 2) return ScanBlocks<Op, 3>(runs, axis, suffixes);
  }
  ScanBlocks<Op, 2>(runs, axis, suffixes);
}

// A reducer with the two loops that need no shuffles.
template <class Op>
Reducer BasicReducer() {
  Reducer reducer{.lane_bytes = sizeof(typename Op::T),
                  .vector_bytes = Op::kBytes,
                  .idempotent = Op::kIdempotent,
                  .hopeful = Op::kHopeful,
                  .fold = Fold<Op>,
                  .fold_long = FoldLongWindow<Op>,
                  .scan = Scan<Op>};
  std::memcpy(reducer.identity.data(), &Op::kIdentity, sizeof(Op::kIdentity));
  return reducer;
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // POOLD_CORE_KERNELS_FOLD_INL_H_
