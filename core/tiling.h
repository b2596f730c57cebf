// Cuts the output into tasks, which threads take, and tasks into tiles, whose scratch stays in the
// cache. The cuts depend on the problem alone, so the number of threads cannot change a result.
#ifndef POOLD_CORE_TILING_H_
#define POOLD_CORE_TILING_H_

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
  struct Costs {
    int64_t input_bytes;   // per element
    int64_t output_bytes;  // per element, indices included
    int64_t lane_bytes;
    bool lifts;
    bool finishes;
    // For streams: tasks that read more of x than this are cut further if their windows allow.
    int64_t held_input_bytes;
  };

  Tiling(const Space& space, const Passes& passes, const Costs& costs);

  // Tasks are numbered in the order of their inputs in memory.
  int64_t tasks() const { return output_boxes() * slices(); }
  Task TaskAt(const Space& space, int64_t index) const;

  // A window too large for one task is shared out; the slices' results are then combined, in order.
  int64_t slices() const { return Volume(slices_); }
  int64_t output_boxes() const { return Volume(counts_); }
  Box OutputBoxAt(const Space& space, int64_t index) const;

  TaskRows Rows(const Space& space) const;
  TaskRow RowAt(const Space& space, int64_t index) const;

  // Bounds on sizes.
  const Sizes& task_outputs() const { return task_; }
  const Sizes& tile_outputs() const { return tile_; }
  Sizes SlicedInputs(const Space& space, const Sizes& outputs) const;

  // Calls `visit(tile)` for the tiles of a task's `outputs`.
  template <class Visit>
  void ForEachTile(const Box& outputs, Visit visit) const {
    const auto from = [&](int dim, int64_t begin) {
      return Range{begin, std::min(begin + tile_[dim], outputs[dim].end)};
    };
    Box tile;
    for (int dim = 0; dim < kDims; ++dim) tile[dim] = from(dim, outputs[dim].begin);
    for (int dim = 0; dim >= 0;) {
      visit(tile);
      for (dim = kInner; dim >= 0 && tile[dim].end == outputs[dim].end; --dim) {
        tile[dim] = from(dim, outputs[dim].begin);
      }
      if (dim >= 0) tile[dim] = from(dim, tile[dim].end);
    }
  }

 private:
  void CutTasks(const Space& space, const Costs& costs);
  void SliceWindows(const Space& space, const Costs& costs);
  void CutTiles(const Space& space, const Passes& passes, const Costs& costs);
  Range OutputsAt(const Space& space, int dim, int64_t index) const;

  Sizes task_;
  Sizes tile_;
  Sizes counts_;
  Sizes slices_{1, 1, 1, 1, 1};
};

}  // namespace poold

#endif  // POOLD_CORE_TILING_H_
