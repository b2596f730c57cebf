// A problem as [outer][depth][height][width][inner], whatever its layout and rank. Channels-first
// has its channels in `outer` and channels-last in `inner`, so nothing past here knows of layouts.
#ifndef POOLD_CORE_SPACE_H_
#define POOLD_CORE_SPACE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/axis.h"
#include "core/problem.h"

namespace poold {

enum Dim { kOuter, kDepth, kHeight, kWidth, kInner, kDims };

using Sizes = std::array<int64_t, kDims>;
using Box = std::array<Range, kDims>;

inline int64_t Volume(const Sizes& s) { return s[0] * s[1] * s[2] * s[3] * s[4]; }

inline int64_t Dot(const Sizes& a, const Sizes& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4];
}

inline Sizes SizesOf(const Box& b) {
  return {b[0].size(), b[1].size(), b[2].size(), b[3].size(), b[4].size()};
}

inline Box BoxOf(const Sizes& s) {
  return {Range{0, s[0]}, {0, s[1]}, {0, s[2]}, {0, s[3]}, {0, s[4]}};
}

inline Sizes CornerOf(const Box& b) {
  return {b[0].begin, b[1].begin, b[2].begin, b[3].begin, b[4].begin};
}

// The steps of a dense array whose elements are `unit` apart.
inline Sizes DenseSteps(const Sizes& s, int64_t unit) {
  const int64_t row = unit * s[4] * s[3];
  return {row * s[2] * s[1], row * s[2], row, unit * s[4], unit};
}

// From the first element of a non-empty `box` to just past its last.
inline Range SpanOf(const Box& box, const Sizes& steps) {
  Range span{0, steps[kInner]};
  for (int dim = 0; dim < kDims; ++dim) {
    span.begin += box[dim].begin * steps[dim];
    span.end += (box[dim].end - 1) * steps[dim];
  }
  return span;
}

// Calls `visit(index, earlier, length)` for each contiguous run of a box of `size` in an array with
// `steps`; `earlier` is the number of elements in the runs before it.
template <class Visit>
void ForEachRun(Sizes size, const Sizes& steps, Visit visit) {
  int64_t length = 1;
  for (int dim = kInner; dim >= 0 && (size[dim] == 1 || steps[dim] == length * steps[kInner]);
       --dim) {
    length *= std::exchange(size[dim], 1);
  }
  int64_t earlier = 0;
  for (Sizes i{}; i[0] < size[0]; ++i[0]) {
    for (i[1] = 0; i[1] < size[1]; ++i[1]) {
      for (i[2] = 0; i[2] < size[2]; ++i[2]) {
        for (i[3] = 0; i[3] < size[3]; ++i[3], earlier += length) visit(i, earlier, length);
      }
    }
  }
}

// A box of memory. Steps are in bytes, and `inner` is always contiguous.
struct Region {
  std::byte* data;
  Sizes size;
  Sizes steps;
  // What may be read.
  const std::byte* begin = nullptr;
  const std::byte* end = nullptr;

  static Region Dense(std::byte* data, const Sizes& size, int64_t unit) {
    return {data, size, DenseSteps(size, unit), data, data + Volume(size) * unit};
  }
};

struct Footprint {
  int64_t elements = 0;
  bool keeps_gaps = false;
};

struct Space {
  // Drops taps that never reach the input and merges the axes that can be merged.
  // Requires a problem with at least one element.
  explicit Space(const Problem& problem);

  Box InputsOf(const Box& outputs) const;
  // A bound on the inputs of any box of `outputs`.
  Sizes InputSizes(const Sizes& outputs) const;

  // The elements that a copy of any box of up to `inputs` takes. Where the gaps between its rows
  // are small, it keeps them: one long run is faster than many short ones.
  Footprint FootprintOf(const Sizes& inputs) const;

  std::array<Axis, kDims> axes;
  Sizes in_steps;  // in elements
  Sizes out_steps;
  Sizes out;

  // An average divides by `fixed_divisor` times the taps on each of these axes.
  std::array<std::optional<Axis>, kDims> counted;
  double fixed_divisor = 1;
  double largest_divisor = 1;
  bool count_pads = false;
};

}  // namespace poold

#endif  // POOLD_CORE_SPACE_H_
