// Seeded random numbers and tensor contents, the same on every platform.
#ifndef POOLD_TESTS_SUPPORT_RANDOM_DATA_H_
#define POOLD_TESTS_SUPPORT_RANDOM_DATA_H_

#include <cstdint>
#include <initializer_list>

#include "poold/tensor.h"

namespace poold::test {

// SplitMix64. The standard distributions differ between libraries, so a seed would not travel.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Bits() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31);
  }
  // Both ends included.
  int64_t Between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(Bits() % (most - least + 1));
  }
  // From 0 up to but excluding 1.
  double Fraction() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }
  bool OneIn(int64_t n) { return Between(1, n) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return std::data(choices)[Bits() % choices.size()];
  }
  template <typename Enum>
  Enum UpTo(Enum last) {
    return static_cast<Enum>(Between(1, static_cast<int>(last)));
  }

 private:
  uint64_t state_;
};

// Integer types get the nearest thing to each.
enum class Flavor {
  kUniform = 1,  // -1 to 1, or the whole integer range
  kPositive,     // far from zero, where sums drift
  kNegative,
  kTies,       // 0, 1 and 2
  kRamp,       // rising or falling through memory
  kZeros,      // -0.0, +0.0 and -1
  kSubnormal,  // both signs
  kSpecials,   // a few NaN and infinities
  kLowest,     // nearly all -inf, or the lowest integer
  kExtremes,   // near both ends of the finite range
  kAnyBits,
};

const char* FlavorName(Flavor flavor);

Tensor RandomTensor(const TensorDesc& desc, Flavor flavor, Random& random);

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_RANDOM_DATA_H_
