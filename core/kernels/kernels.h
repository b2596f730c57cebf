// What the planner can ask of the SIMD code. Types end here: a kernel is a function pointer over
// bytes, and it knows nothing of layouts, padding or threads.
//
// Pooling is three steps: *lift* elements into accumulators, reduce those one axis at a time, and
// *finish* them into results. Lifting and finishing are skipped where they would change nothing.
#ifndef POOLD_CORE_KERNELS_KERNELS_H_
#define POOLD_CORE_KERNELS_KERNELS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/axis.h"
#include "poold/tensor.h"

namespace poold::kernels {

inline constexpr int64_t kMaxVectorBytes = 64;
// Vectors shift cheaply within blocks of this many bytes.
inline constexpr int64_t kShiftBlock = 16;

// All steps are in bytes.
struct Loop {
  int64_t count = 1;
  int64_t src_step = 0;
  int64_t dst_step = 0;
};

struct TapLoop {
  int64_t count = 1;
  int64_t step = 0;
};

// The runs that a kernel works on: `outer.count * inner.count` of them, `bytes` long in `dst`.
struct Runs {
  const std::byte* src;
  std::byte* dst;
  Loop outer;
  Loop inner;
  int64_t bytes;
};

// Each lane of each run becomes the reduction of that lane at `rows.count * taps.count` offsets.
using FoldLoop = void (*)(const Runs& runs, TapLoop rows, TapLoop taps);

// Sliding windows along an axis whose positions are whole runs apart.
struct ScanAxis {
  int64_t in;
  int64_t out;
  int64_t start;  // of the first window; negative in the padding
  int64_t kernel;
  int64_t stride;
  int64_t src_step;
  int64_t dst_step;
};

inline constexpr int64_t kMostAdjacentTaps = 32;

struct StencilJob;
struct StencilShape;
// Returns false if it met what only a safer arithmetic gets right.
using Stencil = bool (*)(const StencilJob& job);
// Returns null if there is none of that shape.
using StencilFinder = Stencil (*)(const StencilShape& shape);

// The loops of one reduction (max or sum) on one accumulator type. Sources and destinations must
// not overlap. A loop may read up to `src_end` where it has one, and otherwise only its taps.
struct Reducer {
  int64_t lane_bytes;
  int64_t vector_bytes;
  std::array<std::byte, 16> identity;
  bool idempotent;  // whether a tap may count twice
  bool hopeful;     // whether it may lose a NaN, which a NanWatch then sees

  FoldLoop fold;
  // The same for a long window of wide runs. Requires at least four taps and one vector.
  void (*fold_long)(const Runs& runs, TapLoop taps);
  // The same for every window of an axis, at a cost that does not depend on the kernel. `suffixes`
  // is scratch: min(kernel, in) times the lesser of four vectors and two runs.
  void (*scan)(const Runs& runs, const ScanAxis& axis, std::byte* suffixes);
  // Folds rows of pixels that are at most 16 bytes wide, keeping one pixel in `stride`. Null where
  // there are no vectors.
  void (*decimate)(const Runs& runs, TapLoop taps, int64_t pixel_bytes, int64_t stride,
                   const std::byte* src_end);
  // Folds 2, 3 or 5 taps along rows that follow each other in runs of at least a vector. Tap t
  // counts where `masks[t]` is all ones; these repeat after `period` bytes, a whole number of
  // vectors, and have one vector more. The middle tap always counts, and the others may be read
  // anyway.
  void (*fold_masked)(const Runs& runs, TapLoop taps, const std::byte* masks, int64_t period);
  // Folds 6 to 32 adjacent lanes at once, reading up to a vector more. Null for sums.
  void (*fold_adjacent)(const Runs& runs, int64_t taps);
  // Lane i of each run becomes the reduction of the adjacent lanes `windows[i]`, of which there are
  // at most `longest`. Null where there are no vectors.
  void (*across)(const Runs& runs, std::span<const Taps> windows, int64_t longest,
                 const std::byte* src_end);
};

// One contiguous run to lift or finish.
struct MapArgs {
  const std::byte* src;  // finishing may overwrite it
  std::byte* dst;
  int64_t count;
  // lp: the exponent. Lifting for an integer average: the magnitude at which sums stop being exact.
  double parameter = 0;
  // Finishing an average: one divisor per element (float for lanes of up to 4 bytes, else double),
  // or null for `divisor` throughout.
  const std::byte* divisors = nullptr;
  double divisor = 1;
  // Max with indices. Lifting: the first element's distance from the tile's origin. Finishing: the
  // origin's offset in the tensor, and where the winners' offsets go, as int64.
  int64_t position = 0;
  std::byte* winners = nullptr;
};

// Returns false if range or precision may have been lost; the tile must then be redone more safely.
using Map = bool (*)(const MapArgs& args);

// One way to compute an operation on one element type.
struct Arithmetic {
  Map lift = nullptr;
  const Reducer* reducer = nullptr;
  Map finish = nullptr;
  // Turns accumulators into those of the safer arithmetic that backs this one up.
  Map promote = nullptr;
  // The time of lifting an element, as the bytes that memory moves meanwhile.
  int64_t lift_cost = 0;
  StencilFinder stencils = nullptr;
  bool prefers_stencils = false;  // since the alternative is much slower than the general passes
  // Does the work of `lift` and of the reducer's `fold` at once.
  FoldLoop lifting_fold = nullptr;
};

// Rewrites int64 offsets, below 2^52, as the sum of their mixed-radix digits times `weight`.
struct Digit {
  double place;
  double weight;
};
using Renumber = void (*)(std::byte* offsets, int64_t count, std::span<const Digit> digits);

enum class Accumulator { kInt16, kFloat, kDouble, kWide };

// Each returns kernels for the best instruction set of this CPU.
const Reducer* MaxReducer(DataType lane);
// Null but for float32 and float64, and where a NanWatch sees nothing.
const Reducer* HopefulMaxReducer(DataType lane);
const Reducer* SumReducer(Accumulator lane);  // not kWide
Arithmetic MaxArithmetic(DataType dtype);
// `key_bytes` is 4, 8 or 16, and at least twice the element size. Half of those bytes, less one
// bit, hold the position.
Arithmetic WinnerArithmetic(DataType dtype, int64_t key_bytes);
Arithmetic AverageArithmetic(DataType dtype, Accumulator lane);
// kFloat requires p to be at least 1.
Arithmetic LpArithmetic(DataType dtype, Accumulator lane, double p);
Renumber RenumberKernel();
// These take elements, not accumulators, and are null for the rarer types.
FoldLoop LiftingMax(DataType dtype);
FoldLoop LiftingSum(DataType dtype, Accumulator lane);
StencilFinder MaxStencils(DataType dtype);
StencilFinder HopefulMaxStencils(DataType dtype);
StencilFinder Float32SumStencils();
StencilFinder Float32WinnerStencils(bool hopeful);

const char* TargetName();

// Scalar reducers, for what no vector lane can hold.
const Reducer* Int128MaxReducer();
const Reducer* Int128SumReducer();
const Reducer* LongDoubleSumReducer();
const Reducer* LogSumReducer();  // on long doubles that hold base-2 logarithms

}  // namespace poold::kernels

#endif  // POOLD_CORE_KERNELS_KERNELS_H_
