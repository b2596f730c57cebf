// Chooses the order in which axes are reduced and the method for each.
#ifndef POOLD_CORE_PASSES_H_
#define POOLD_CORE_PASSES_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/kernels/stencil.h"
#include "core/space.h"

namespace poold {

enum class Method {
  kFold,       // visits every tap; vectors run along the axes inside this one
  kFoldPlane,  // the same for height and width at once, where that saves a trip through scratch
  kStencil,    // this axis and those inside it at once, for the commonest small windows
  kScan,       // van Herk's method, for windows much longer than their stride
  kSlide,      // narrow pixels: vectors run along the padded row itself
  kMasked,     // the same for short rows that keep their width: all run as one, with masks for pads
  kAcross,     // single lanes and long strides: each window is reduced across a vector's lanes
};

// One step in growing a long window from short ones: `count` windows of the step before, `distance`
// taps apart. If `extends`, it is instead that window and the one tap of the row just after it.
struct Level {
  int64_t count;
  int64_t distance;
  bool extends = false;
};

struct Pass {
  Dim dim;
  Method method;
  std::vector<Level> levels{};               // kSlide only; the last one applies the stride
  bool at_once = false;                      // the reducer takes all the levels in one pass
  double loads = 0;                          // an estimate, in vector loads per output lane
  int roundings = 0;                         // a bound on a float sum's error, in units of 2^-24
  kernels::FoldLoop lifting_fold = nullptr;  // for a first fold that reads the elements themselves
  kernels::Stencil stencil = nullptr;
  kernels::StencilShape shape{};
  Sizes index_steps{};    // how a stencil numbers its winners
  bool finishes = false;  // a stencil that writes the results themselves
  // A stencil whose input, or output, lies beyond the caches.
  bool prefetches = false;
  bool streams = false;
};

using Passes = absl::InlinedVector<Pass, kMaxSpatialAxes>;

// Returns at least one pass.
Passes ChoosePasses(const Space& space, const kernels::Arithmetic& arithmetic);

inline bool IsOneStencil(const Passes& passes) {
  return passes.size() == 1 && passes[0].method == Method::kStencil;
}

// The size of a tile of `outputs` after `pass`, given its size `before`.
inline Sizes SizeAfter(const Pass& pass, Sizes before, const Sizes& outputs) {
  const bool to_width = pass.method == Method::kFoldPlane || pass.method == Method::kStencil;
  for (int dim = pass.dim; dim <= (to_width ? kWidth : pass.dim); ++dim) before[dim] = outputs[dim];
  return before;
}

}  // namespace poold

#endif  // POOLD_CORE_PASSES_H_
