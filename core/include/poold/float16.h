// The two 16-bit floating-point types. Conversions round once, to nearest with ties to even, and
// have no branches that would keep a loop from being vectorized.
#ifndef POOLD_FLOAT16_H_
#define POOLD_FLOAT16_H_

#include <bit>
#include <cstdint>

namespace poold {
namespace internal {

// Narrows toward the neighbour with an odd mantissa, which makes a second rounding harmless.
inline float NarrowToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  const double back = nearest;
  const bool inexact = back < value || back > value;
  const bool overshot = value < 0 ? back < value : back > value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - (overshot ? 1U : 0U)) |
                              (inexact ? 1U : 0U));
}

}  // namespace internal

// IEEE 754 binary16.
struct Float16 {
  Float16() = default;
  explicit Float16(double value) : Float16(internal::NarrowToOdd(value)) {}
  explicit Float16(float value) {
    const auto raw = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = raw & 0x7FFFFFFFU;
    // Adding one half leaves a subnormal result, rounded, in the low mantissa bits.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
    const uint32_t normal = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    const uint32_t finite = magnitude < 0x38800000U ? subnormal : normal;
    const uint32_t special = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
    bits = static_cast<uint16_t>(((raw >> 16) & 0x8000U) |
                                 (magnitude < 0x47800000U ? finite : special));
  }

  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7FFFU;
    const auto subnormal =
        std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    const uint32_t normal = (magnitude << 13) + (magnitude < 0x7C00U ? 0x38000000U : 0x70000000U);
    return std::bit_cast<float>(((bits & 0x8000U) << 16) |
                                (magnitude < 0x400U ? subnormal : normal));
  }
  explicit operator double() const { return static_cast<float>(*this); }

  uint16_t bits;
};

// The upper half of a float.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(double value) : BFloat16(internal::NarrowToOdd(value)) {}
  explicit BFloat16(float value) {
    const auto raw = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = raw + 0x7FFFU + ((raw >> 16) & 1U);
    bits = static_cast<uint16_t>((value != value ? 0x7FC00000U : rounded) >> 16);
  }

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  explicit operator double() const { return static_cast<float>(*this); }

  uint16_t bits;
};

}  // namespace poold

#endif  // POOLD_FLOAT16_H_
