// Element types and dense, row-major tensors.
#ifndef POOLD_TENSOR_H_
#define POOLD_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "poold/float16.h"

namespace poold {

// The numbers are those of poold.v1.DataType.
enum class DataType {
  kFloat16 = 1,
  kBFloat16,
  kFloat32,
  kFloat64,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kInt64,
};

// Returns `visit(T{})`, where T is the C++ type of one element.
template <typename Visitor>
constexpr auto VisitType(DataType dtype, Visitor visit) {
  // clang-format off
  switch (dtype) {
    case DataType::kFloat16: return visit(Float16{});
    case DataType::kBFloat16: return visit(BFloat16{});
    case DataType::kFloat32: return visit(float{});
    case DataType::kFloat64: return visit(double{});
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kUint8: return visit(uint8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kInt64: break;
  }
  // clang-format on
  return visit(int64_t{});
}

template <typename T>
consteval DataType DataTypeOf() {
  for (int i = 1; i <= static_cast<int>(DataType::kInt64); ++i) {
    const auto dtype = static_cast<DataType>(i);
    if (VisitType(dtype, [](auto v) { return std::is_same_v<decltype(v), T>; })) return dtype;
  }
  throw std::invalid_argument("not one of poold's element types");
}

constexpr int64_t SizeOf(DataType dtype) {
  return VisitType(dtype, [](auto v) { return int64_t{sizeof(v)}; });
}

constexpr bool IsFloat(DataType dtype) { return dtype <= DataType::kFloat64; }

using Dims = std::vector<int64_t>;

struct TensorDesc {
  DataType dtype{};
  Dims shape;

  // These two require a description that CheckedBytes accepts.
  int64_t elements() const;
  int64_t bytes() const { return elements() * SizeOf(dtype); }

  bool operator==(const TensorDesc&) const = default;
};

// Returns the size of the tensor's data, or INVALID_ARGUMENT naming `field` if the type is not
// set, a size is negative or the total overflows.
absl::StatusOr<int64_t> CheckedBytes(const TensorDesc& desc, absl::string_view field);

// Returns INVALID_ARGUMENT naming `field` unless `bytes` fill the tensor exactly.
absl::Status CheckDataSize(const TensorDesc& desc, int64_t bytes, absl::string_view field);

// A tensor in memory that someone else owns. The data needs no alignment.
struct TensorView {
  TensorDesc desc;
  std::span<const std::byte> data;
};

// Views a vector, array or span of elements as a tensor of `shape`.
template <std::ranges::contiguous_range Values>
TensorView View(const Values& values, Dims shape) {
  return {{DataTypeOf<std::ranges::range_value_t<Values>>(), std::move(shape)},
          std::as_bytes(std::span(std::data(values), std::size(values)))};
}

// A tensor that keeps its memory alive. Copies share that memory.
class Tensor {
 public:
  Tensor() = default;
  // Allocates uninitialized memory. Requires a description that CheckedBytes accepts.
  explicit Tensor(TensorDesc desc);
  // Requires `data` to hold desc.bytes() bytes, aligned for the element type.
  Tensor(TensorDesc desc, std::shared_ptr<std::byte> data)
      : desc_(std::move(desc)), data_(std::move(data)) {}

  const TensorDesc& desc() const { return desc_; }
  DataType dtype() const { return desc_.dtype; }
  const Dims& shape() const { return desc_.shape; }
  std::span<std::byte> data() const {
    return {data_.get(), data_ ? static_cast<size_t>(desc_.bytes()) : 0};
  }
  TensorView view() const { return {desc_, data()}; }

  // Throws std::invalid_argument if T is not the element type.
  template <typename T>
  std::span<T> values() const {
    if (desc_.dtype != DataTypeOf<T>()) throw std::invalid_argument("wrong element type");
    return {reinterpret_cast<T*>(data_.get()), data().size() / sizeof(T)};
  }

 private:
  TensorDesc desc_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace poold

#endif  // POOLD_TENSOR_H_
