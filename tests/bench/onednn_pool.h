// Pooling by oneDNN at its best, for the kernel benchmark and for the baseline server.
#ifndef POOLD_TESTS_BENCH_ONEDNN_POOL_H_
#define POOLD_TESTS_BENCH_ONEDNN_POOL_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "poold/spec.h"

namespace poold::bench {

// Ready-made primitives with their scratch memory, for one caller at a time.
class OneDnnPool {
 public:
  using Factory = std::function<std::unique_ptr<OneDnnPool>()>;

  // Times oneDNN's ways to do the job on `x` (as it lies, reordered to a layout that oneDNN
  // prefers and back, or as a reduction), and returns a maker of the quickest. Requires `x` to
  // fill its shape. Returns UNIMPLEMENTED if oneDNN has none, or would compute something else.
  static absl::StatusOr<Factory> Choose(const PoolSpec& spec, const TensorView& x);

  virtual ~OneDnnPool() = default;

  // Both tensors are dense and in the spec's layout.
  virtual void Run(const void* x, void* y) = 0;
};

}  // namespace poold::bench

#endif  // POOLD_TESTS_BENCH_ONEDNN_POOL_H_
