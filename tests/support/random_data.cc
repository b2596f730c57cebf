#include "tests/support/random_data.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/support/elements.h"

namespace poold::test {
namespace {

constexpr Real kInfinity = INFINITY;
constexpr Real kNan = NAN;

// A `rare` value stands out, so that the winner of a large window may lie anywhere in it.
Real RandomFloat(DataType dtype, Flavor flavor, bool rare, Random& random) {
  const Real fraction = random.Fraction();
  const Real sign = random.OneIn(2) ? 1 : -1;
  switch (flavor) {
    case Flavor::kPositive:
      return (rare ? 101 : 100) + fraction;
    case Flavor::kNegative:
      return (rare ? -1 : -2) - fraction;
    case Flavor::kTies:
      return rare ? 3 : random.Between(0, 2);
    case Flavor::kZeros:
      return random.Pick<Real>({-0.0L, 0.0L, -1});
    case Flavor::kSubnormal:
      return sign * Tiniest(dtype) * random.Between(0, rare ? 127 : 60);
    case Flavor::kSpecials:
      return sign * (rare ? random.Pick({kNan, kInfinity}) : fraction);
    case Flavor::kLowest:
      return rare ? Lowest(dtype) : -kInfinity;
    case Flavor::kExtremes:
      return (random.OneIn(4) ? -1 : 1) * Highest(dtype) * random.Pick<Real>({1, fraction});
    default:
      return sign * fraction + (rare ? 2 : 0);
  }
}

Real RandomInteger(DataType dtype, Flavor flavor, bool rare, Random& random) {
  const Real lowest = Lowest(dtype);
  const Real highest = Highest(dtype);
  switch (flavor) {
    case Flavor::kPositive:
      return highest - (rare ? 0 : random.Between(1, 9));
    case Flavor::kNegative:
      return lowest + (rare ? 10 : random.Between(0, 9));
    case Flavor::kTies:
      return rare ? 3 : random.Between(0, 2);
    case Flavor::kZeros:
    case Flavor::kSubnormal:
      return std::max<Real>(lowest, random.Between(-3, 2));
    case Flavor::kLowest:
      return lowest + (rare ? 1 : 0);
    case Flavor::kExtremes:
      return random.Pick({lowest, lowest + 1, highest - 1, highest});
    default:
      return lowest + (random.Bits() >> (64 - 8 * SizeOf(dtype)));
  }
}

}  // namespace

const char* FlavorName(Flavor flavor) {
  constexpr const char* kNames[] = {"uniform", "positive", "negative",  "ties",
                                    "ramp",    "zeros",    "subnormal", "specials",
                                    "lowest",  "extremes", "any bits"};
  return kNames[static_cast<int>(flavor) - 1];
}

Tensor RandomTensor(const TensorDesc& desc, Flavor flavor, Random& random) {
  Tensor tensor(desc);
  const int64_t count = desc.elements();
  if (count == 0) return tensor;
  const std::span<std::byte> data = tensor.data();
  if (flavor == Flavor::kAnyBits) {
    for (std::byte& byte : data) byte = static_cast<std::byte>(random.Bits());
    return tensor;
  }
  const auto draw = [&](bool rare) {
    return (IsFloat(desc.dtype) ? RandomFloat : RandomInteger)(desc.dtype, flavor, rare, random);
  };
  // Copying from a palette is much quicker than rounding each element.
  const int64_t colors = std::min<int64_t>(4 * count, 4096);
  Reals values(colors);
  for (Real& value : values) value = draw(false);
  if (flavor == Flavor::kRamp) {
    std::sort(values.begin(), values.end());
    if (random.OneIn(2)) std::reverse(values.begin(), values.end());
  }
  const Tensor palette = MakeTensor(desc.dtype, {colors}, values);
  const std::byte* source = palette.data().data();
  const int64_t size = SizeOf(desc.dtype);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t color =
        flavor == Flavor::kRamp ? i * colors / count : random.Between(0, colors - 1);
    std::memcpy(data.data() + i * size, source + color * size, size);
  }
  for (auto rare = random.Pick<int64_t>({1, 5, 1 + count / 200, std::min<int64_t>(count / 4, 500)});
       rare > 0; --rare) {
    const int64_t offset = random.Between(0, count - 1);
    Store(desc.dtype, data.data(), offset, draw(true));
  }
  return tensor;
}

}  // namespace poold::test
