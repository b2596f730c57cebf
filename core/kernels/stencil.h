// The arguments of the stencil kernels, which pool the commonest windows (2x2, 3x3, 5x5 and 2x2x2)
// in one pass, with no scratch. They walk down columns one vector wide, keep the rows that windows
// share in registers, and mask the taps outside a row.
#ifndef POOLD_CORE_KERNELS_STENCIL_H_
#define POOLD_CORE_KERNELS_STENCIL_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/kernels.h"

namespace poold::kernels {

inline constexpr int kMostStencilTaps = 5;

struct StencilShape {
  int kernel;  // of height and width, as is the stride
  int stride;
  int depth;        // taps of an unpadded depth axis, or 1
  bool even_lanes;  // pixels are single lanes, so that a stride of 2 takes every other one

  // Windows that overlap are taken in pairs, which load the rows they share once.
  constexpr int LongRowBand() const { return kernel > stride ? 2 : 1; }
  bool operator==(const StencilShape&) const = default;
};

// A stretch of a row whose vectors all have the same taps inside it.
struct StencilSpan {
  // All ones in the lanes where a tap is inside.
  alignas(kMaxVectorBytes) std::byte inside[kMostStencilTaps][kMaxVectorBytes];
  alignas(kMaxVectorBytes) float divisors[kMaxVectorBytes / sizeof(float)];
  int64_t src;  // offsets from the start of the row
  int64_t dst;
  int64_t position;  // the same as `src`, as an index
  int64_t bytes;     // the last vector overlaps the one before; only a whole row is less than one
  int64_t pixels;    // how often it repeats, `bytes` further in dst and twice that in src
  // From `src`. Of three taps, one that is outside in every lane takes the place of the middle one.
  int64_t taps[kMostStencilTaps];
  Range read;   // what one vector's loads reach, masked ones included
  bool masked;  // whether any tap is outside
};

// Max with indices: how an index grows with each step.
struct Numbers {
  int64_t plane;
  int64_t depth;
  int64_t row;
  int64_t pixel;  // of dst, as is the lane
  int64_t lane;
  int64_t tap;
};

// Where a stencil with a stride of 2 prefetches. Each step down a column fetches at `next` and
// `apart` from there, and moves `next` on. After each column, `next` and `other` change places.
struct Lookahead {
  const std::byte* next;
  const std::byte* other;
  int64_t apart;
};

// Some output rows of some planes, few enough that their inputs stay in the first-level cache.
struct StencilBlock {
  const std::byte* src;  // at the first row of the first window, inside the plane or not
  std::byte* dst;
  int64_t position;  // the index of the element at `src`
  Loop planes;
  int64_t src_step;  // from row to row
  int64_t dst_step;
  int64_t tap_step;
  int64_t depth_step;

  // The first window's rows that are outside the plane, of those it shares with the next.
  int above;
  int below;
  // The windows whose last row is inside, and those that follow them.
  int64_t whole;
  int64_t overhanging;

  // Long rows are streams of their own. The block then has one plane and LongRowBand() windows.
  bool long_rows;
  mutable Lookahead lookahead;
  // Long rows and a stride of 1 prefetch this far past each load and store instead.
  int64_t src_ahead;
  int64_t dst_ahead;

  // Nothing outside these is read.
  const std::byte* src_begin;
  const std::byte* src_end;
  // The same as bounds on a column's loads in its first row.
  const std::byte* lowest;
  const std::byte* highest;
  // A row shorter than a vector may spill into those after it, if the first ends by here.
  const std::byte* dst_highest;

  bool divides;      // a float sum, by the span's divisors
  bool counts_rows;  // and by the window's rows too

  // Max with indices: where the winners go, in step with dst.
  std::byte* winners;
  bool keeps_values;  // if not, `dst` only marks the place
  Numbers numbers;
};

}  // namespace poold::kernels

#endif  // POOLD_CORE_KERNELS_STENCIL_H_
