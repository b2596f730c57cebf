#include "core/program.h"

#include "core/buffer_pool.h"
#include "core/errors.h"
#include "core/gradient.h"
#include "core/reduction.h"
#include "core/unpool.h"

namespace poold {
namespace {

// Leaves the planner's own arithmetic room below 2^63, and offsets exact as doubles.
constexpr int64_t kMostElements = int64_t{1} << 44;
// The time of placing one element, in the units of Program::work.
constexpr double kScatterCost = 32;

std::byte* ThreadScratch() {
  struct alignas(kernels::kMaxVectorBytes) Scratch {
    std::byte bytes[Program::kKeptScratchBytes];
  };
  thread_local const auto scratch = std::make_unique_for_overwrite<Scratch>();
  return scratch->bytes;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Program>> Program::Create(const PoolSpec& spec,
                                                               const TensorDesc& x,
                                                               int64_t held_input_bytes) {
  POOLD_ASSIGN_OR_RETURN(Problem problem, Problem::Create(spec, x));
  if (std::max({x.elements(), problem.y.elements(), problem.IndicesDesc().elements()}) >
      kMostElements) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "x.shape is %s and the pooled shape %s; no tensor may pass 2^44 elements, so split it",
        FormatDims(x.shape),
        FormatDims(spec.op == Operation::kMaxUnpool ? problem.y.shape : problem.pooled_shape)));
  }
  std::shared_ptr<Program> program(new Program(std::move(problem)));
  if (x.elements() == 0) return program;
  if (spec.op == Operation::kMaxUnpool) {
    program->AddUnpool();
  } else {
    program->AddReduction(held_input_bytes);
    if (spec.op == Operation::kMaxGrad) program->AddGradient();
  }
  std::erase_if(program->phases_, [](const Phase& phase) { return phase.tasks == 0; });
  return program;
}

void Program::AddReduction(int64_t held_input_bytes) {
  reduction_ = std::make_shared<const Reduction>(problem_, held_input_bytes);
  const Reduction* reduction = reduction_.get();
  workspace_bytes_ = reduction->workspace_bytes();
  scratch_bytes_ = reduction->scratch_bytes();
  work_ = reduction->work();
  // max_grad keeps the winners after the reduction's own workspace.
  const auto outputs = [for_gradient = problem_.spec.op == Operation::kMaxGrad,
                        winners = workspace_bytes_](const Operands& operands) {
    return for_gradient ? Reduction::Outputs{nullptr, operands.workspace + winners, 0}
                        : Reduction::Outputs{operands.y, operands.y_indices, operands.first_output};
  };
  phases_.push_back(
      {reduction->tasks(), [=](int64_t task, const Operands& operands, std::byte* scratch) {
         reduction->RunTask(task, operands.x, outputs(operands), operands.workspace, scratch);
         return absl::OkStatus();
       }});
  phases_.push_back(
      {reduction->merges(), [=](int64_t task, const Operands& operands, std::byte* scratch) {
         reduction->RunMerge(task, outputs(operands), operands.workspace, scratch);
         return absl::OkStatus();
       }});
}

void Program::AddGradient() {
  const Gradient gradient(problem_);
  phases_.push_back(
      {gradient.tasks(), [gradient, winners = workspace_bytes_](
                             int64_t task, const Operands& operands, std::byte* scratch) {
         gradient.RunTask(task, operands, operands.workspace + winners, scratch);
         return absl::OkStatus();
       }});
  const TensorDesc winners = problem_.IndicesDesc();
  workspace_bytes_ += winners.bytes();
  scratch_bytes_ = std::max(scratch_bytes_, gradient.scratch_bytes());
  work_ += static_cast<double>(winners.elements()) * kScatterCost +
           static_cast<double>(problem_.y.bytes());
}

void Program::AddUnpool() {
  const Unpool unpool(problem_);
  phases_.push_back({unpool.tasks(), [=](int64_t task, const Operands& operands, std::byte*) {
                       return unpool.RunTask(task, operands);
                     }});
  phases_.push_back({unpool.repairs(), [=](int64_t task, const Operands& operands, std::byte*) {
                       return unpool.RunRepair(task, operands);
                     }});
  workspace_bytes_ = unpool.workspace_bytes();
  work_ = static_cast<double>(problem_.x.elements()) * kScatterCost +
          static_cast<double>(problem_.y.bytes());
}

TaskRows Program::rows() const { return reduction_ ? reduction_->rows() : TaskRows{}; }

TaskRow Program::RowAt(int64_t index) const { return reduction_->RowAt(index); }

absl::Status Program::RunTask(int phase, int64_t task, const Operands& operands) const {
  if (scratch_bytes_ <= kKeptScratchBytes)
    return phases_[phase].run(task, operands, ThreadScratch());
  return phases_[phase].run(task, operands, BufferPool::Default().Allocate(scratch_bytes_).get());
}

absl::Status Program::RunAll(const Operands& operands) const {
  for (int phase = 0; phase < phases(); ++phase) {
    for (int64_t task = 0; task < tasks(phase); ++task) {
      POOLD_RETURN_IF_ERROR(RunTask(phase, task, operands));
    }
  }
  return absl::OkStatus();
}

}  // namespace poold
