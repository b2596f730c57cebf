// A tensor seen as batch x channels planes: where each element lies, and what its index is.
#ifndef POOLD_TESTS_SUPPORT_PLANES_H_
#define POOLD_TESTS_SUPPORT_PLANES_H_

#include <optional>

#include "poold/spec.h"

namespace poold::test {

// Below, `i` is the batch entry, `c` the channel and `q` the row-major position in the plane.
struct Planes {
  Layout layout;
  int64_t batch;
  int64_t channels;
  Dims spatial;
  int64_t size = 1;  // of one plane

  Planes(Layout layout, int64_t batch, int64_t channels, Dims spatial)
      : layout(layout), batch(batch), channels(channels), spatial(std::move(spatial)) {
    for (const int64_t n : this->spatial) size *= n;
  }
  Planes(Layout layout, const Dims& shape)
      : Planes(layout, shape[0], layout == Layout::kChannelsFirst ? shape[1] : shape.back(),
               layout == Layout::kChannelsFirst ? Dims(shape.begin() + 2, shape.end())
                                                : Dims(shape.begin() + 1, shape.end() - 1)) {}

  Dims Shape() const {
    Dims shape = spatial;
    shape.insert(layout == Layout::kChannelsFirst ? shape.begin() : shape.end(), channels);
    shape.insert(shape.begin(), batch);
    return shape;
  }

  int64_t Offset(int64_t i, int64_t c, int64_t q) const {
    return layout == Layout::kChannelsFirst ? (i * channels + c) * size + q
                                            : (i * size + q) * channels + c;
  }

  // Calls `visit(i, c, q)` for every element, one plane after another.
  template <typename Visitor>
  void ForEach(Visitor visit) const {
    for (int64_t plane = 0; plane < batch * channels; ++plane) {
      for (int64_t q = 0; q < size; ++q) visit(plane / channels, plane % channels, q);
    }
  }

  int64_t Index(IndexConvention convention, int64_t i, int64_t c, int64_t q) const {
    switch (convention) {
      case IndexConvention::kPerPlane:
        return q;
      case IndexConvention::kOnnxRowMajor:
        return (i * channels + c) * size + q;
      case IndexConvention::kOnnxColumnMajor:
        return (i * channels + c) * size + Transposed(q, spatial.rbegin(), spatial.rend());
      case IndexConvention::kTensorflow:
        return q * channels + c;
      case IndexConvention::kTensorflowWithBatch:
        break;
    }
    return (i * size + q) * channels + c;
  }

  // The `q` whose index in plane (i, c) is `index`, if there is one.
  std::optional<int64_t> Position(IndexConvention convention, int64_t i, int64_t c,
                                  int64_t index) const {
    if (index < 0) return std::nullopt;
    int64_t q = (convention >= IndexConvention::kTensorflow ? index / channels : index) % size;
    if (convention == IndexConvention::kOnnxColumnMajor) {
      q = Transposed(q, spatial.begin(), spatial.end());
    }
    if (Index(convention, i, c, q) != index) return std::nullopt;
    return q;
  }

 private:
  // Reverses the digits of `position`, whose bases run from the fastest axis to the slowest.
  template <typename Iterator>
  static int64_t Transposed(int64_t position, Iterator fastest, Iterator end) {
    int64_t reversed = 0;
    for (; fastest != end; ++fastest) {
      reversed = reversed * *fastest + position % *fastest;
      position /= *fastest;
    }
    return reversed;
  }
};

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_PLANES_H_
