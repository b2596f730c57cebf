// Tensors that arrive as lists of numbers, not as bytes.
#ifndef POOLD_PROTO_NUMBERS_H_
#define POOLD_PROTO_NUMBERS_H_

#include <cmath>
#include <limits>
#include <span>

#include "core/buffer_pool.h"
#include "core/errors.h"
#include "core/kernels/elements.h"
#include "proto/codec.h"

namespace poold {

// Floats may round, but not to infinity; integers must be exact.
template <typename T, typename Number>
bool CanHold(Number number) {
  if constexpr (kernels::kIsFloat<T>) {
    const auto value = static_cast<double>(number);
    return !std::isfinite(value) || std::isfinite(static_cast<double>(static_cast<T>(value)));
  } else if constexpr (std::is_integral_v<Number>) {
    return std::in_range<T>(number);
  } else {
    return number == std::floor(number) &&
           number >= static_cast<Number>(std::numeric_limits<T>::min()) &&
           number < std::ldexp(1.0, std::numeric_limits<T>::digits);
  }
}

// `list` names the numbers within the tensor `field`.
template <typename Number>
absl::StatusOr<ReceivedTensor> TensorFromNumbers(TensorDesc desc, std::span<const Number> numbers,
                                                 absl::string_view field, absl::string_view list) {
  POOLD_RETURN_IF_ERROR(CheckedBytes(desc, field).status());
  if (desc.elements() != std::ssize(numbers)) {
    return Invalid("%s.%s has %d numbers, but the shape %s needs %d; fix one of them", field, list,
                   numbers.size(), FormatDims(desc.shape), desc.elements());
  }
  const std::shared_ptr<std::byte> data = BufferPool::Default().Allocate(desc.bytes());
  POOLD_RETURN_IF_ERROR(VisitType(desc.dtype, [&]<typename T>(T /*unused*/) {
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      if (!CanHold<T>(numbers[i])) {
        return Invalid("%s.%s[%d] is %.17g, which %s cannot hold; fix the number or the type",
                       field, list, i, static_cast<double>(numbers[i]), Name(desc.dtype));
      }
      using Via = std::conditional_t<kernels::kIsFloat<T>, double, Number>;
      kernels::Put(data.get(), i, static_cast<T>(static_cast<Via>(numbers[i])));
    }
    return absl::OkStatus();
  }));
  const Rope bytes(Bytes(data.get(), desc.bytes()));
  return ReceivedTensor{std::move(desc), bytes, data};
}

}  // namespace poold

#endif  // POOLD_PROTO_NUMBERS_H_
