// The floor: what it costs merely to read a job's inputs and write its outputs.
#ifndef POOLD_TESTS_BENCH_FLOOR_H_
#define POOLD_TESTS_BENCH_FLOOR_H_

#include "poold/plan.h"
#include "tests/bench/timing.h"

namespace poold::bench {

// Returns a call that reads each input byte once and writes each output byte once, interleaved in
// proportion. It is the quickest, in a trial, of plain and streaming stores, on the calling thread
// and on its whole arena. Requires buffers aligned as a Tensor's are.
Call MakeFloor(const Buffers& buffers);

}  // namespace poold::bench

#endif  // POOLD_TESTS_BENCH_FLOOR_H_
