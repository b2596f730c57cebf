// Unaligned access to single elements. Lifting and finishing are plain loops over these, which the
// compiler vectorizes for each instruction set.
#ifndef POOLD_CORE_KERNELS_ELEMENTS_H_
#define POOLD_CORE_KERNELS_ELEMENTS_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "poold/float16.h"

namespace poold::kernels {

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <typename T>
inline constexpr bool kIsFloat = kIsHalf<T> || std::is_floating_point_v<T>;

template <typename T>
inline constexpr int64_t kInfinityBits = std::is_same_v<T, Float16>    ? 0x7C00
                                         : std::is_same_v<T, BFloat16> ? 0x7F80
                                         : std::is_same_v<T, float>    ? 0x7F800000
                                                                       : 0x7FF0000000000000;

template <size_t kBytes>
using SignedOfSize =
    std::conditional_t<kBytes <= 2, int16_t, std::conditional_t<kBytes == 4, int32_t, int64_t>>;

template <typename T>
[[gnu::always_inline]] inline T Get(const std::byte* array, int64_t i) {
  T value;
  if constexpr (kIsHalf<T>) {
    value.bits = Get<uint16_t>(array, i);
  } else {
    std::memcpy(&value, array + i * int64_t{sizeof(T)}, sizeof(T));
  }
  return value;
}

template <typename T>
[[gnu::always_inline]] inline void Put(std::byte* array, int64_t i, T value) {
  if constexpr (kIsHalf<T>) {
    Put(array, i, value.bits);
  } else {
    std::memcpy(array + i * int64_t{sizeof(T)}, &value, sizeof(T));
  }
}

// Converts between any two of the element and accumulator types.
template <typename To, typename From>
[[gnu::always_inline]] inline To Convert(From value) {
  if constexpr (kIsHalf<From>) {
    return static_cast<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To> && std::is_same_v<From, long double>) {
    return To(static_cast<double>(value));
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  }
}

}  // namespace poold::kernels

#endif  // POOLD_CORE_KERNELS_ELEMENTS_H_
