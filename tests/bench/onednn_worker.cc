// onednn-worker: times oneDNN for kernels.py. OMP_NUM_THREADS sets its threads.
#include <iostream>

#include "core/errors.h"
#include "tests/bench/onednn_pool.h"
#include "tests/bench/worker.h"

namespace poold::bench {
namespace {

absl::StatusOr<Call> Prepare(const Fixture& fixture) {
  POOLD_ASSIGN_OR_RETURN(const OneDnnPool::Factory make,
                         OneDnnPool::Choose(fixture.workload.spec, fixture.inputs.x.view()));
  return Call([pool = std::shared_ptr(make()), buffers = fixture.buffers()] {
    pool->Run(buffers.x.data(), buffers.y.data());
  });
}

}  // namespace
}  // namespace poold::bench

int main() {
  const absl::Status status =
      poold::bench::RunWorker({.name = "onednn", .prepare = poold::bench::Prepare});
  if (!status.ok()) std::cerr << "onednn-worker: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
