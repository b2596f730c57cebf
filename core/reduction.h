// Max, average and lp as independent tasks: each lifts, reduces and finishes its tiles.
#ifndef POOLD_CORE_REDUCTION_H_
#define POOLD_CORE_REDUCTION_H_

#include <cstdint>
#include <optional>

#include "core/numbering.h"
#include "core/operands.h"
#include "core/strategy.h"
#include "core/tile_reducer.h"
#include "core/tiling.h"

namespace poold {

// Immutable. For max_grad it finds the winners alone, as offsets in x.
class Reduction {
 public:
  // Where results go; either may be null.
  struct Outputs {
    std::byte* y;
    std::byte* winners;
    int64_t first;
  };

  Reduction(const Problem& problem, int64_t held_input_bytes);

  int64_t tasks() const { return tiling_.tasks(); }
  void RunTask(int64_t index, const Rope& x, const Outputs& outputs, std::byte* workspace,
               std::byte* scratch) const;
  TaskRows rows() const { return tiling_.Rows(space_); }
  TaskRow RowAt(int64_t index) const { return tiling_.RowAt(space_, index); }

  // These follow all the tasks, if windows were sliced.
  int64_t merges() const { return sliced() ? tiling_.output_boxes() : 0; }
  void RunMerge(int64_t index, const Outputs& outputs, std::byte* workspace,
                std::byte* scratch) const;

  int64_t workspace_bytes() const;
  int64_t scratch_bytes() const { return scratch_bytes_; }
  double work() const;

 private:
  // An arithmetic with its passes and the offsets of its buffers in scratch.
  struct Pipeline {
    kernels::Arithmetic arithmetic;
    Passes passes;
    Sizes tile{};
    ReducerScratch reducer_scratch{};
    Footprint lifted_size{};
    int64_t lifted = 0;
    int64_t reduced = 0;
    int64_t divisors = 0;
    int64_t discarded = 0;
  };
  class Runner;

  Pipeline PipelineOf(kernels::Arithmetic arithmetic) const;
  Pipeline WinnerPipeline(DataType dtype);
  int64_t LayOutScratch(Pipeline& pipeline) const;
  Region InputOf(const Task& task, const Rope& x, std::byte* scratch) const;
  Region Partials(const Box& outputs, int64_t slice, std::byte* workspace) const;
  bool sliced() const { return tiling_.slices() > 1; }
  const Pipeline& last_resort() const { return safe_ ? *safe_ : fast_; }

  const Space space_;
  const int64_t element_bytes_;
  const bool finds_winners_;
  const bool divides_;
  const Strategy strategy_;
  const Tiling tiling_;
  Pipeline fast_;
  std::optional<Pipeline> safe_;

  Digits digits_;
  kernels::Renumber renumber_ = nullptr;
  Footprint gathered_size_;
  int64_t gathered_ = 0;  // where scratch takes a task's input that lies in several pieces
  int64_t scratch_bytes_ = 0;
};

}  // namespace poold

#endif  // POOLD_CORE_REDUCTION_H_
