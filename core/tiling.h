// Cuts the output into tasks, which threads take, and tasks into tiles, whose scratch stays in the
// cache. The cuts depend on the problem alone, so the number of threads cannot change a result.
#ifndef POOLD_CORE_TILING_H_
#define POOLD_CORE_TILING_H_

#include <algorithm>
#include <cstdint>

#include "core/operands.h"
#include "core/passes.h"
#include "core/space.h"

namespace poold {

struct Task {
  Box outputs;
  Box inputs;
  int64_t slice;  // which share of the outputs' windows `inputs` is
};

class Tiling {
 public:
  // Sizes are per element, the output's with its index. For streams, tasks that read more of x than
  // `held_input_bytes` are cut further if their windows allow.
  Tiling(const Space& space, int64_t input_bytes, int64_t lane_bytes, int64_t output_bytes,
         int64_t held_input_bytes);

  // Tasks are numbered in the order of their inputs in memory.
  int64_t tasks() const { return output_boxes() * slices(); }
  Task TaskAt(const Space& space, int64_t index) const;

  // A window too large for one task is shared out; the slices' results are then combined, in order.
  int64_t slices() const { return Volume(slices_); }
  int64_t slices(Dim dim) const { return slices_[dim]; }
  int64_t output_boxes() const { return Volume(counts_); }
  Box OutputBoxAt(const Space& space, int64_t index) const;

  TaskRows Rows(const Space& space) const;
  TaskRow RowAt(const Space& space, int64_t index) const;

  // Bounds on sizes.
  const Sizes& task_outputs() const { return task_; }
  Sizes SlicedInputs(const Space& space, const Sizes& outputs) const;
  Sizes TileSize(const Space& space, const Passes& passes,
                 const kernels::Arithmetic& arithmetic) const;

 private:
  void CutTasks(const Space& space, int64_t input_bytes, int64_t output_bytes,
                int64_t held_input_bytes);
  void SliceWindows(const Space& space, int64_t lane_bytes);
  Range OutputsAt(const Space& space, int dim, int64_t index) const;

  Sizes task_;

  Sizes counts_;
  Sizes slices_{1, 1, 1, 1, 1};
};

// Part `index` of `count`. A width is cut evenly, so that no row is left narrower than a vector.
inline Range PartOf(int dim, Range whole, int64_t size, int64_t count, int64_t index) {
  if (count == 1) return whole;
  if (dim != kWidth)
    return {whole.begin + index * size, std::min(whole.begin + (index + 1) * size, whole.end)};
  const auto cut = [&](int64_t i) {
    return whole.begin + i * (whole.size() / count) + std::min(i, whole.size() % count);
  };
  return {cut(index), cut(index + 1)};
}

// Calls `visit(tile)` for the tiles of `size` in `outputs`, until it returns false.
template <class Visit>
bool AllTiles(const Space& space, const Box& outputs, const Sizes& size, Visit visit) {
  // Fastest first. Where depth windows overlap, the next tile finds most of its input in the cache.
  const auto order = space.axes[kDepth].extent() > space.axes[kDepth].stride
                         ? std::array{kDepth, kInner, kWidth, kHeight, kOuter}
                         : std::array{kInner, kWidth, kHeight, kDepth, kOuter};
  Sizes counts;
  Sizes index{};
  Box tile;
  for (int dim = 0; dim < kDims; ++dim) {
    counts[dim] = outputs[dim].size() <= size[dim] ? 1 : CeilDiv(outputs[dim].size(), size[dim]);
    tile[dim] = PartOf(dim, outputs[dim], size[dim], counts[dim], 0);
  }
  while (visit(tile)) {
    const bool more = std::any_of(order.begin(), order.end(), [&](Dim dim) {
      if (++index[dim] == counts[dim]) index[dim] = 0;
      tile[dim] = PartOf(dim, outputs[dim], size[dim], counts[dim], index[dim]);
      return index[dim] != 0;
    });
    if (!more) return true;
  }
  return false;
}

}  // namespace poold

#endif  // POOLD_CORE_TILING_H_
