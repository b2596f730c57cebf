// A plan as phases of independent tasks, which any scheduler can run.
#ifndef POOLD_CORE_PROGRAM_H_
#define POOLD_CORE_PROGRAM_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/operands.h"
#include "core/problem.h"

namespace poold {

class Reduction;

// Immutable. The tasks of a phase may run in any order or at once, after those of the phase before.
class Program {
 public:
  // Each thread keeps this much scratch; larger needs are served task by task.
  static constexpr int64_t kKeptScratchBytes = 1 << 20;

  // A stream passes `held_input_bytes`, to get tasks that need no more of x at once where their
  // windows allow.
  static absl::StatusOr<std::shared_ptr<const Program>> Create(
      const PoolSpec& spec, const TensorDesc& x,
      int64_t held_input_bytes = std::numeric_limits<int64_t>::max());

  const Problem& problem() const { return problem_; }

  // An empty tensor has no phases.
  int phases() const { return static_cast<int>(phases_.size()); }
  int64_t tasks(int phase) const { return phases_[phase].tasks; }

  // Fails only on a bad max_unpool index. Throws std::bad_alloc.
  absl::Status RunTask(int phase, int64_t task, const Operands& operands) const;
  // Runs every task on this thread.
  absl::Status RunAll(const Operands& operands) const;

  // The first phase of max, average or lp, for streams. If there is a second, it writes all of y.
  TaskRows rows() const;
  TaskRow RowAt(int64_t index) const;

  int64_t workspace_bytes() const { return workspace_bytes_; }
  // What each running task takes.
  int64_t scratch_bytes() const { return scratch_bytes_; }
  // A rough time on one thread, as the bytes that memory would move meanwhile.
  double work() const { return work_; }

 private:
  struct Phase {
    int64_t tasks;
    std::function<absl::Status(int64_t task, const Operands& operands, std::byte* scratch)> run;
  };

  explicit Program(Problem problem) : problem_(std::move(problem)) {}
  void AddReduction(int64_t held_input_bytes);
  void AddGradient();
  void AddUnpool();

  Problem problem_;
  std::shared_ptr<const Reduction> reduction_;
  std::vector<Phase> phases_;
  int64_t workspace_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
  double work_ = 0;
};

}  // namespace poold

#endif  // POOLD_CORE_PROGRAM_H_
