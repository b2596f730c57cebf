// The arguments of the stencil kernels, which pool the commonest small windows in one pass. They
// write one output row after another: first reducing a window's rows to a column, then neighbouring
// columns to a result, so that memory is read and written in order.
#ifndef POOLD_CORE_KERNELS_STENCIL_H_
#define POOLD_CORE_KERNELS_STENCIL_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/kernels/kernels.h"

namespace poold::kernels {

inline constexpr int kMostStencilTaps = 5;
inline constexpr int kMostStencilRows = 9;
inline constexpr int kMostShortVectors = 5;

// How far apart the taps along a row are.
enum class Spacing {
  kLane,    // in adjacent lanes
  kNarrow,  // at most kShiftBlock bytes
  kWide,    // in pixels of at least a vector
};

// The tap of each axis that must be inside the input for every window.
constexpr int64_t CenterOf(int64_t taps) { return (taps - 1) / 2; }

struct StencilShape {
  int depth;  // taps, as are the next two
  int height;
  int width;
  int stride;  // along the width; any stride or dilation will do on the other axes
  Spacing spacing;
  // If not 0, the vectors of a short row. Its height must have a stride and dilation of 1.
  int vectors = 0;

  // The columns that a window has in common with the next.
  constexpr int shared() const { return width - stride; }
  bool operator==(const StencilShape&) const = default;
};

// Neighbouring windows along one axis that have the same taps inside the input. A tap outside
// repeats the nearest one inside, with a weight of 0. A band of rows lists its depth taps too.
struct StencilGroup {
  int64_t count;
  int64_t src[kMostStencilRows];        // of the first window
  int32_t positions[kMostStencilRows];  // the same as indices
  float weights[kMostStencilRows];
  float divisor;  // this axis's factor of an average's
};

// From one plane, row or pixel of the output to the next.
struct StencilStep {
  int64_t src;
  int64_t dst;
  int64_t position;

  void operator+=(const StencilStep& other) {
    src += other.src;
    dst += other.dst;
    position += other.position;
  }
  StencilStep operator*(int64_t count) const {
    return {count * src, count * dst, count * position};
  }
  bool operator==(const StencilStep&) const = default;
};

// Where a row's vectors lie if its taps share vectors. Sizes are in bytes.
struct StencilLanes {
  // The output vectors that may have taps outside the row, and the rest.
  enum Place { kFirst, kMiddle, kNextToLast, kLast, kPlaces };

  int64_t center;   // the offset of the first window's center tap
  int64_t padding;  // before the row
  int64_t in;       // from `center` on
  int64_t out;
  int64_t tap;  // from tap to tap
  alignas(kMaxVectorBytes) float divisors[kPlaces][kMaxVectorBytes / sizeof(float)];
};

// The same for wide pixels.
struct StencilPixels {
  std::span<const StencilGroup> groups;
  StencilStep step;
  int64_t bytes;
  // Scratch for the shared columns, each rounded up to whole vectors.
  std::byte* ring;
  int64_t dilation;
  // The columns that the ring starts with, and how many there are in the input.
  int64_t start;
  int64_t in;
};

// Short rows have these in place of bands and of the lanes' divisors.
struct StencilRows {
  int64_t start;  // of the first window
  int64_t in;
  int64_t out;
  int64_t offsets[kMostShortVectors];
  float divisor;  // an average's, times the rows and columns inside if those count
  bool counts_rows;
  bool counts_columns;
};

struct StencilJob {
  const std::byte* src;
  std::byte* dst;
  int64_t position;  // the index of the element at `src`
  int64_t planes;
  StencilStep plane;
  std::span<const StencilGroup> bands;
  StencilStep row;
  // The vectors of a wide pixel; or those, or with a stride of 2 the pairs, that a row of lanes
  // loads from its center on.
  int64_t steps;
  StencilLanes lanes;
  StencilPixels pixels;
  StencilRows rows;

  // Rows of lanes read whole vectors, from one before their center if that is not their start, and
  // write whole vectors. If `guarded`, they are slower, but write no more than their results and
  // read nothing outside these bounds.
  bool guarded;
  const std::byte* src_begin;
  const std::byte* src_end;

  // For tensors beyond the caches: the input to prefetch for each vector written, or 0; and whether
  // results, which must then be whole aligned vectors, bypass the caches.
  int64_t prefetch_bytes;
  bool streams;

  bool divides;  // a float sum, by the divisors

  // Max with indices: where the winners go, in step with dst.
  std::byte* winners;
  bool keeps_values;  // if not, `dst` only marks the place
  int64_t lane_position;
  int64_t tap_position;

  void Advance(StencilStep step) {
    src += step.src;
    dst += step.dst;
    position += step.position;
    if (winners != nullptr) winners += 2 * step.dst;
  }
};

}  // namespace poold::kernels

#endif  // POOLD_CORE_KERNELS_STENCIL_H_
