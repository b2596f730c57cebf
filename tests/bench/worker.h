// The C++ side of the conversation that kernels.py holds with each contender's process.
//
// A question is the line "SECONDS DIRECTORY". The directory holds workload.jsonl. When it is new,
// the worker prepares that workload and leaves its results there as NAME.y and NAME.y_indices. The
// answer is a line with the median microseconds, or "unsupported REASON".
#ifndef POOLD_TESTS_BENCH_WORKER_H_
#define POOLD_TESTS_BENCH_WORKER_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "tests/bench/fixture.h"
#include "tests/bench/timing.h"

namespace poold::bench {

struct Contender {
  std::string name;
  // Returns UNIMPLEMENTED for a workload that the contender does not support.
  std::function<absl::StatusOr<Call>(const Fixture&)> prepare;
  // The floor computes nothing, so it has no results to leave.
  bool saves_results = true;
  // Also leaves the files x, indices, grad and shape.json, for the peers that run in Python.
  bool saves_inputs = false;
  bool nan = false;
};

// Answers the questions on standard input until it ends.
absl::Status RunWorker(const Contender& contender);

}  // namespace poold::bench

#endif  // POOLD_TESTS_BENCH_WORKER_H_
