// Seeded random valid requests, over every operation, type, layout, rank, window and option.
#ifndef POOLD_TESTS_SUPPORT_RANDOM_CASE_H_
#define POOLD_TESTS_SUPPORT_RANDOM_CASE_H_

#include <cstdint>
#include <optional>

#include "tests/support/case.h"
#include "tests/support/random_data.h"

namespace poold::test {

// Of the unpooled tensor.
enum class Size {
  kTiny,    // up to about 300 elements; now and then an empty batch or no channels
  kMedium,  // 500 to 40,000 elements
  kLarge,   // 0.3 to 4 MB, which spans many tiles
};

// What is left unset is drawn from the seed. A set `op` must take a set `dtype`.
struct CaseOptions {
  Size size = Size::kTiny;
  std::optional<Operation> op{};
  std::optional<DataType> dtype{};
  std::optional<Layout> layout{};
  std::optional<Flavor> flavor{};
  // One batch entry and one channel.
  bool single_plane = false;
  // Sliding windows that each cover much of their plane.
  bool vast_windows = false;
};

// The reference's work on the result is bounded: about 20 million taps at most.
Case RandomCase(uint64_t seed, const CaseOptions& options = {});

// Fills a valid request's tensors, unpool indices and gradients included.
Case RandomInputs(const PoolSpec& spec, const TensorDesc& x, Flavor flavor, Random& random);

// Returns `cases` times POOLD_TEST_ROUNDS, which is 1 by default.
int Rounds(int cases);

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_RANDOM_CASE_H_
