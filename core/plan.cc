#include "poold/plan.h"

#include <mutex>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "absl/cleanup/cleanup.h"
#include "core/buffer_pool.h"
#include "core/errors.h"
#include "core/kernels/kernels.h"
#include "core/program.h"
#include "tbb/parallel_for.h"
#include "tbb/task_arena.h"

namespace poold {
namespace {

// Below this, waking a second thread costs more than it saves.
constexpr double kLeastParallelWork = 384 << 10;

absl::Status CheckSizes(const Problem& problem, const Buffers& buffers) {
  const Operation op = problem.spec.op;
  const int64_t pooled = op == Operation::kMaxGrad ? problem.IndicesDesc().elements() : 0;
  const struct {
    const char* field;
    size_t given;
    int64_t needed;
  } sizes[] = {
      {"x", buffers.x.size(), problem.x.bytes()},
      {"indices", buffers.indices.size(),
       op == Operation::kMaxUnpool ? problem.x.elements() * 8 : 0},
      {"grad", buffers.grad.size(), pooled * SizeOf(problem.x.dtype)},
      {"y", buffers.y.size(), problem.y.bytes()},
      {"y_indices", buffers.y_indices.size(), problem.ResultIndicesBytes()},
  };
  for (const auto& [field, given, needed] : sizes) {
    if (static_cast<int64_t>(given) != needed) {
      return Invalid("the buffer %s has %d bytes, but the plan needs %d", field, given, needed);
    }
  }
  return absl::OkStatus();
}

// ThreadSanitizer cannot see a oneTBB that was built without it fork or join, so it is told.
#ifdef __SANITIZE_THREAD__
void HappensBefore(void* event) { __tsan_release(event); }
void HappensAfter(void* event) { __tsan_acquire(event); }
#else
void HappensBefore(void* /*event*/) {}
void HappensAfter(void* /*event*/) {}
#endif

absl::Status RunPhase(const Program& program, int phase, const Operands& operands) {
  std::mutex mutex;
  absl::Status first_error;
  int64_t failed_task = program.tasks(phase);
  char fork = 0;
  char join = 0;
  HappensBefore(&fork);
  tbb::parallel_for(int64_t{0}, program.tasks(phase), [&](int64_t task) {
    HappensAfter(&fork);
    const absl::Cleanup ended = [&] { HappensBefore(&join); };
    absl::Status status = program.RunTask(phase, task, operands);
    if (status.ok()) return;
    const std::lock_guard lock(mutex);
    if (task >= failed_task) return;
    failed_task = task;
    first_error = std::move(status);
  });
  HappensAfter(&join);
  return first_error;
}

}  // namespace

absl::StatusOr<Plan> Plan::Create(const PoolSpec& spec, const TensorDesc& x) {
  POOLD_ASSIGN_OR_RETURN(auto program, Program::Create(spec, x));
  return Plan(std::move(program));
}

const TensorDesc& Plan::output() const { return program_->problem().y; }

absl::Status Plan::Run(const Buffers& buffers) const {
  const Program& program = *program_;
  POOLD_RETURN_IF_ERROR(CheckSizes(program.problem(), buffers));
  std::shared_ptr<std::byte> workspace;
  if (program.workspace_bytes() > 0)
    workspace = BufferPool::Default().Allocate(program.workspace_bytes());
  const Operands operands{.x = Rope(buffers.x),
                          .indices = Rope(buffers.indices),
                          .grad = Rope(buffers.grad),
                          .y = buffers.y.data(),
                          .y_indices = buffers.y_indices.data(),
                          .workspace = workspace.get()};
  if (program.work() < kLeastParallelWork || tbb::this_task_arena::max_concurrency() == 1) {
    return program.RunAll(operands);
  }
  for (int phase = 0; phase < program.phases(); ++phase) {
    POOLD_RETURN_IF_ERROR(RunPhase(program, phase, operands));
  }
  return absl::OkStatus();
}

absl::StatusOr<Result> Pool(const Request& request) {
  POOLD_ASSIGN_OR_RETURN(const Plan plan, Plan::Create(request.spec, request.x.desc));
  const Problem& problem = plan.program().problem();
  POOLD_RETURN_IF_ERROR(problem.CheckRequest(request));
  Result result{Tensor(problem.y)};
  if (ReturnsIndices(request.spec)) result.indices = Tensor(problem.IndicesDesc());
  POOLD_RETURN_IF_ERROR(plan.Run({.x = request.x.data,
                                  .indices = request.indices ? request.indices->data : Bytes(),
                                  .grad = request.grad ? request.grad->data : Bytes(),
                                  .y = result.y.data(),
                                  .y_indices = result.indices.value_or(Tensor()).data()}));
  return result;
}

std::string SimdTarget() { return kernels::TargetName(); }

}  // namespace poold
