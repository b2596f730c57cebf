#include "poold/tensor.h"

#include <functional>
#include <numeric>

#include "core/buffer_pool.h"
#include "core/errors.h"
#include "poold/names.h"

namespace poold {

int64_t TensorDesc::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

absl::StatusOr<int64_t> CheckedBytes(const TensorDesc& desc, absl::string_view field) {
  POOLD_RETURN_IF_ERROR(CheckEnum(desc.dtype, field, ".dtype"));
  // Empty axes are left out and elements taken as 8 bytes, so that every stride fits, in this
  // tensor and in one of indices beside it.
  int64_t bound = sizeof(int64_t);
  for (size_t i = 0; i < desc.shape.size(); ++i) {
    const int64_t size = desc.shape[i];
    if (size < 0) return Invalid("%s.shape[%d] is %d; a size cannot be negative", field, i, size);
    if (size > 0 && __builtin_mul_overflow(bound, size, &bound)) {
      return Invalid("%s.shape is %s, whose size overflows 64 bits; use a smaller tensor", field,
                     FormatDims(desc.shape));
    }
  }
  return desc.bytes();
}

absl::Status CheckDataSize(const TensorDesc& desc, int64_t bytes, absl::string_view field) {
  POOLD_ASSIGN_OR_RETURN(const int64_t needed, CheckedBytes(desc, field));
  if (bytes == needed) return absl::OkStatus();
  return Invalid("%s.data has %d bytes, but %s of shape %s needs %d; fix the data, shape or dtype",
                 field, bytes, Name(desc.dtype), FormatDims(desc.shape), needed);
}

Tensor::Tensor(TensorDesc desc)
    : desc_(std::move(desc)), data_(BufferPool::Default().Allocate(desc_.bytes())) {}

}  // namespace poold
