// The arguments of the stencil kernels, which pool the commonest windows (2x2, 3x3 and 2x2x2) in
// one pass, with no scratch, by masking the taps outside a row.
#ifndef POOLD_CORE_KERNELS_STENCIL_H_
#define POOLD_CORE_KERNELS_STENCIL_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/kernels/kernels.h"

namespace poold::kernels {

inline constexpr int kMostStencilTaps = 3;

struct StencilShape {
  int kernel;  // of height and width, as is the stride
  int stride;
  int depth;        // taps of an unpadded depth axis, or 1
  bool even_lanes;  // pixels are single lanes, so that a stride of 2 takes every other one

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
  int64_t bytes;     // at least one vector; the last overlaps the one before
  int64_t pixels;    // how often it repeats, `bytes` further in dst and twice that in src
  int64_t read;      // how far its loads reach from `src`, masked ones included
  bool masked;       // whether any tap is outside
  // But for the very first, if `after_pad`: even lanes need no mask to leave that one out.
  bool after_pad;
};

// The input rows of one output row, as offsets from its first tap.
struct StencilRows {
  // A row outside the plane stands in as the nearest inside, which a max may count twice.
  std::array<int64_t, 4> offsets;
  std::array<int64_t, 4> positions;  // the same, as indices
  std::array<bool, 4> inside;
  float divisor;
  bool masked;  // whether any is outside
};

// Max with indices: the index of the element at `src`, and how it grows with each step.
struct Numbers {
  int64_t first;
  int64_t outer;
  int64_t inner;
  int64_t pixel;  // of dst, as is the lane
  int64_t lane;
  int64_t tap;
};

// One span of output rows that all look alike.
struct StencilArgs {
  const std::byte* src;
  std::byte* dst;
  Loop outer;
  Loop inner;
  const StencilRows* rows;
  const StencilSpan* span;
  int64_t tap_step;

  // Nothing outside these is read.
  const std::byte* src_begin;
  const std::byte* src_end;
  // A window's first tap is mostly the last of the one before, so a hopeful max need not watch it
  // for NaN, unless this says so.
  bool watches_all;
  bool divides;  // a float sum, by the divisors of rows and span

  // Max with indices: where the winners go, in step with dst.
  std::byte* winners;
  bool keeps_values;  // if not, `dst` only marks the place
  Numbers numbers;
};

}  // namespace poold::kernels

#endif  // POOLD_CORE_KERNELS_STENCIL_H_
