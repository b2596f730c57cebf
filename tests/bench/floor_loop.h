// The vector loop of the floor.
#ifndef POOLD_TESTS_BENCH_FLOOR_LOOP_H_
#define POOLD_TESTS_BENCH_FLOOR_LOOP_H_

#include <cstddef>
#include <cstdint>

namespace poold::bench {

// The unit of reading and writing: four cache lines.
inline constexpr size_t kFloorBlock = 256;

// Memory for one thread to read and to write, starting on cache lines.
struct Traffic {
  const uint8_t* in;
  size_t in_bytes;
  uint8_t* out;
  size_t out_bytes;
};

// Returns a digest of all that it read, which keeps the reads from being optimized away.
// `far` suits memory beyond the caches: it reads the four quarters of `in` side by side, which
// keeps more lines on their way, and writes with streaming stores.
uint8_t Touch(const Traffic& traffic, bool far);

}  // namespace poold::bench

#endif  // POOLD_TESTS_BENCH_FLOOR_LOOP_H_
