// Pooling in this process: plan once, then run any number of times.
#ifndef POOLD_PLAN_H_
#define POOLD_PLAN_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "poold/shape.h"
#include "poold/spec.h"

namespace poold {

class Program;

// The memory of one run. Nothing needs alignment, and outputs may overlap nothing else.
struct Buffers {
  std::span<const std::byte> x{};
  std::span<const std::byte> indices{};  // max_unpool only
  std::span<const std::byte> grad{};     // max_grad only
  std::span<std::byte> y{};
  std::span<std::byte> y_indices{};  // int64, shaped like y, if ReturnsIndices(spec)
};

// A validated pooling problem with its kernels chosen. Immutable, so threads may share one.
class Plan {
 public:
  // Returns INVALID_ARGUMENT if `spec` cannot apply to `x`, and RESOURCE_EXHAUSTED if a tensor
  // would have over 2^44 elements.
  static absl::StatusOr<Plan> Create(const PoolSpec& spec, const TensorDesc& x);

  const TensorDesc& output() const;

  // Blocks until the outputs are filled, using the calling thread's oneTBB arena unless the job is
  // small. The bits do not depend on the number of threads. Touches nothing outside `buffers`.
  // Returns INVALID_ARGUMENT for a buffer of the wrong size or a bad max_unpool index.
  absl::Status Run(const Buffers& buffers) const;

  // The plan as tasks, for poold's own scheduler.
  const Program& program() const { return *program_; }

 private:
  explicit Plan(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const Program> program_;
};

// Plans, allocates the result and runs.
absl::StatusOr<Result> Pool(const Request& request);

// The instruction set that new plans use, such as "AVX2", "AVX3" (AVX-512) or "NEON".
std::string SimdTarget();

}  // namespace poold

#endif  // POOLD_PLAN_H_
