// Window geometry along one axis. Every padding, stride and dilation rule is decided here and in
// axis.cc; the rest of the core only sees the resulting taps.
#ifndef POOLD_CORE_AXIS_H_
#define POOLD_CORE_AXIS_H_

#include <algorithm>
#include <cstdint>

#include "absl/status/statusor.h"
#include "poold/spec.h"

namespace poold {

__extension__ using Int128 = __int128;

// Requires a >= 0 and b > 0. Strides and dilations are mostly 1, and division is slow.
constexpr int64_t CeilDiv(int64_t a, int64_t b) {
  return b == 1 ? a : a / b + (a % b != 0 ? 1 : 0);
}

// The coordinates from `begin` up to but excluding `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// The input coordinates that one output reads: first, first + dilation, ...
struct Taps {
  int64_t first;
  int64_t count;
};

// The default is an axis that pooling leaves as it is.
struct Axis {
  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel = 1;  // of an adaptive axis: at least the longest window
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  bool adaptive = false;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  // The coordinate of output o's first tap, in the padding or not. Not for adaptive axes.
  int64_t Start(int64_t o) const { return o * stride - pad_before; }
  bool IsIdentity() const { return !adaptive && kernel == 1 && stride == 1 && in == out; }

  // Returns the taps of output `o` that lie in `within`; there may be none.
  Taps TapsOf(int64_t o, Range within) const {
    const Taps all = adaptive ? AdaptiveTaps(o) : Taps{Start(o), kernel};
    const int64_t skipped =
        all.first < within.begin ? CeilDiv(within.begin - all.first, dilation) : 0;
    if (skipped >= all.count) return {within.begin, 0};
    const int64_t first = all.first + skipped * dilation;
    if (first >= within.end) return {within.begin, 0};
    return {first, std::min(all.count - skipped, CeilDiv(within.end - first, dilation))};
  }
  Taps TapsOf(int64_t o) const { return TapsOf(o, {0, in}); }

  // The number of taps of output `o` that lie in the input or its pads.
  int64_t PaddedCount(int64_t o) const { return TapsOf(o, {-pad_before, in + pad_after}).count; }

  // The part of the input that `outputs` may read. Requires at least one output.
  Range InputsOf(Range outputs) const;
  // The outputs that may read any of `inputs`.
  Range OutputsOf(Range inputs) const;
  // The outputs whose taps all lie in `inputs`; none on an adaptive axis.
  Range WholeWindowsIn(Range inputs) const;
  // How many neighbouring outputs share inputs with one output, in one direction.
  int64_t Overlap() const { return adaptive ? out / in : (extent() - 1) / stride; }

 private:
  Taps AdaptiveTaps(int64_t o) const;
};

// Each returns a validated axis of `in` elements, in which every window has an element. `index`
// says which spatial axis it is. They require lists of the right length.
absl::StatusOr<Axis> WindowAxis(const Window& window, size_t index, int64_t in);
absl::StatusOr<Axis> AdaptiveAxis(const AdaptiveWindow& window, size_t index, int64_t in);
Axis GlobalAxis(int64_t in);

// Returns the axis that `window` pools down to `pooled` elements, without the checks on windows.
absl::StatusOr<Axis> UnpoolAxis(const Window& window, size_t index, int64_t pooled);

// Refuses entries out of range, and pads that auto_pad would ignore.
absl::Status CheckWindowEntries(const Window& window);

}  // namespace poold

#endif  // POOLD_CORE_AXIS_H_
