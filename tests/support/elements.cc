#include "tests/support/elements.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace poold::test {
namespace {

static_assert(std::numeric_limits<Real>::digits >= 64);

template <typename T>
struct HalfFormat {
  static constexpr int kMantissaBits = std::is_same_v<T, Float16> ? 10 : 7;
  static constexpr int kLeastExponent = std::is_same_v<T, Float16> ? -14 : -126;
  static constexpr int kUnit = 1 << kMantissaBits;
  static constexpr int kSign = 0x8000;
  static constexpr int kInfinity = kSign - kUnit;

  static float Decode(int bits) {
    if (bits >= kSign) return -Decode(bits - kSign);
    if (bits >= kInfinity) return bits == kInfinity ? INFINITY : NAN;
    const int binade = std::max(bits / kUnit - 1, 0);
    return std::ldexp(static_cast<float>(bits - binade * kUnit),
                      binade + kLeastExponent - kMantissaBits);
  }

  static int Encode(Real value) {
    if (std::signbit(value)) return kSign + Encode(-value);
    if (std::isnan(value)) return kInfinity + 1;
    if (value >= 0x1p128L) return kInfinity;
    const int exponent = value == 0 ? kLeastExponent : std::max(std::ilogb(value), kLeastExponent);
    const auto units = static_cast<int>(std::lrint(std::scalbn(value, kMantissaBits - exponent)));
    return std::min((exponent - kLeastExponent) * kUnit + units, kInfinity);
  }
};

template <typename T>
Real Widen(T value) {
  if constexpr (std::is_class_v<T>) {
    static const auto kTable = [] {
      std::array<float, 0x10000> table{};
      for (int bits = 0; bits < 0x10000; ++bits) table[bits] = HalfFormat<T>::Decode(bits);
      return table;
    }();
    return kTable[value.bits];
  } else {
    return value;
  }
}

}  // namespace

Real Load(DataType dtype, const std::byte* data, int64_t i) {
  return VisitType(dtype, [&](auto element) {
    std::memcpy(&element, data + i * sizeof(element), sizeof(element));
    return Widen(element);
  });
}

void Store(DataType dtype, std::byte* data, int64_t i, Real value) {
  VisitType(dtype, [&]<typename T>(T element) {
    if constexpr (std::is_class_v<T>) {
      element.bits = HalfFormat<T>::Encode(value);
    } else {
      element = static_cast<T>(value);
    }
    std::memcpy(data + i * sizeof(T), &element, sizeof(T));
  });
}

Real Highest(DataType dtype) {
  return VisitType(dtype, []<typename T>(T /*unused*/) -> Real {
    if constexpr (std::is_class_v<T>) {
      return HalfFormat<T>::Decode(HalfFormat<T>::kInfinity - 1);
    } else {
      return std::numeric_limits<T>::max();
    }
  });
}

Real Lowest(DataType dtype) {
  if (dtype == DataType::kUint8 || dtype == DataType::kUint16) return 0;
  return -Highest(dtype) - (IsFloat(dtype) ? 0 : 1);
}

Real Tiniest(DataType dtype) {
  const std::array<std::byte, 8> lowest_bit = {std::byte{1}};
  return Load(dtype, lowest_bit.data(), 0);
}

Tensor MakeTensor(DataType dtype, Dims shape, const Reals& values) {
  Tensor tensor({dtype, std::move(shape)});
  std::byte* data = tensor.data().data();
  const int64_t count = tensor.desc().elements();
  for (int64_t i = 0; i < count; ++i) Store(dtype, data, i, values[i % values.size()]);
  return tensor;
}

Reals ValuesOf(const Tensor& tensor) {
  Reals values(tensor.desc().elements());
  const std::byte* data = tensor.data().data();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = Load(tensor.dtype(), data, i);
  return values;
}

}  // namespace poold::test
