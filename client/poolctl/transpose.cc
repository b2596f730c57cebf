// The array moves in boxes that are long along its first axes and along its last ones, so that both
// files are accessed in runs of kilobytes.
#include "client/poolctl/transpose.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "client/poolctl/terminal.h"
#include "core/errors.h"

namespace poold::ctl {
namespace {

constexpr double kBoxBytes = 16e6;
constexpr int64_t kCachedElements = 4096;

Dims Reversed(const Dims& dims) { return {dims.rbegin(), dims.rend()}; }

int64_t Volume(const Dims& extents) {
  return std::reduce(extents.begin(), extents.end(), int64_t{1}, std::multiplies<>());
}

Dims RowMajorStrides(const Dims& shape) {
  Dims strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies<>());
  return strides;
}

int64_t Offset(const Dims& position, const Dims& strides) {
  return std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
}

// Moves `position` on by `steps`, in row-major order. Returns false once it is back at zero.
bool Advance(Dims& position, const Dims& steps, const Dims& limits) {
  for (size_t i = position.size(); i-- > 0;) {
    position[i] += steps[i];
    if (position[i] < limits[i]) return true;
    position[i] = 0;
  }
  return false;
}

// Returns the extents of the largest contiguous piece of a row-major array within `most` elements.
Dims RunExtents(const Dims& shape, int64_t most) {
  Dims extents(shape.size());
  for (size_t i = shape.size(); i-- > 0;) {
    extents[i] = std::min(shape[i], most);
    most /= extents[i];
  }
  return extents;
}

// Calls `move(array offset, box offset, length)`, in elements, for each contiguous run of a box
// in a row-major array.
absl::Status ForEachRun(const Dims& shape, const Dims& origin, const Dims& extents,
                        const std::function<absl::Status(int64_t, int64_t, int64_t)>& move) {
  Dims run(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 0;) {
    run[i] = extents[i];
    if (extents[i] < shape[i]) break;
  }
  const Dims strides = RowMajorStrides(shape);
  const int64_t start = Offset(origin, strides);
  const int64_t length = Volume(run);
  Dims position(shape.size());
  int64_t done = 0;
  do {
    POOLD_RETURN_IF_ERROR(move(start + Offset(position, strides), done, length));
    done += length;
  } while (Advance(position, run, extents));
  return absl::OkStatus();
}

// Reorders one box in memory. Halving its longest axis until a piece fits the cache keeps reads
// and writes local, whatever the shape.
template <typename T>
class BoxTransposer {
 public:
  explicit BoxTransposer(const Dims& extents)
      : extents_(extents),
        from_strides_(Reversed(RowMajorStrides(Reversed(extents)))),
        to_strides_(RowMajorStrides(extents)),
        position_(extents.size()),
        steps_(extents.size(), 1) {}

  void Copy(const T* from, T* to) {
    const size_t axis = std::max_element(extents_.begin(), extents_.end()) - extents_.begin();
    if (Volume(extents_) <= kCachedElements) return CopyLines(from, to, axis);
    const int64_t whole = extents_[axis];
    const int64_t half = extents_[axis] = whole / 2;
    Copy(from, to);
    extents_[axis] = whole - half;
    Copy(from + half * from_strides_[axis], to + half * to_strides_[axis]);
    extents_[axis] = whole;
  }

 private:
  void CopyLines(const T* from, T* to, size_t axis) {
    const int64_t length = steps_[axis] = extents_[axis];
    const int64_t from_stride = from_strides_[axis];
    const int64_t to_stride = to_strides_[axis];
    do {
      const T* source = from + Offset(position_, from_strides_);
      T* target = to + Offset(position_, to_strides_);
      for (int64_t i = 0; i < length; ++i) target[i * to_stride] = source[i * from_stride];
    } while (Advance(position_, steps_, extents_));
    steps_[axis] = 1;
  }

  Dims extents_;
  Dims from_strides_;
  Dims to_strides_;
  Dims position_;
  Dims steps_;
};

// T is any type of the elements' size.
template <typename T>
void TransposeBox(const Dims& extents, const Tensor& from, const Tensor& to) {
  BoxTransposer<T>(extents).Copy(reinterpret_cast<const T*>(from.data().data()),
                                 reinterpret_cast<T*>(to.data().data()));
}

}  // namespace

absl::Status CopyToRowMajor(const TensorDesc& desc, const File& from, int64_t offset,
                            const File& to) {
  Dims shape = desc.shape;
  std::erase(shape, 1);
  const int64_t size = SizeOf(desc.dtype);
  const auto transpose = size == 1   ? TransposeBox<uint8_t>
                         : size == 2 ? TransposeBox<uint16_t>
                         : size == 4 ? TransposeBox<uint32_t>
                                     : TransposeBox<uint64_t>;
  const auto run = static_cast<int64_t>(std::sqrt(kBoxBytes / static_cast<double>(size)));
  const Dims read_run = Reversed(RunExtents(Reversed(shape), run));
  Dims box = RunExtents(shape, run);
  for (size_t i = 0; i < box.size(); ++i) box[i] = std::max(box[i], read_run[i]);

  const Tensor as_read({desc.dtype, box});
  const Tensor reordered({desc.dtype, box});
  const auto read = [&](int64_t in_array, int64_t in_box, int64_t length) {
    return from.ReadAt(offset + in_array * size,
                       as_read.data().subspan(in_box * size, length * size));
  };
  const auto write = [&](int64_t in_array, int64_t in_box, int64_t length) {
    return to.WriteAt(in_array * size, reordered.data().subspan(in_box * size, length * size));
  };
  ProgressLine progress;
  int64_t done = 0;
  Dims origin(shape.size());
  do {
    Dims extents = box;
    for (size_t i = 0; i < box.size(); ++i) extents[i] = std::min(box[i], shape[i] - origin[i]);
    POOLD_RETURN_IF_ERROR(ForEachRun(Reversed(shape), Reversed(origin), Reversed(extents), read));
    transpose(extents, as_read, reordered);
    POOLD_RETURN_IF_ERROR(ForEachRun(shape, origin, extents, write));
    done += Volume(extents) * size;
    progress.ShowBytes("reordering", done, desc.bytes());
  } while (Advance(origin, box, shape));
  return absl::OkStatus();
}

}  // namespace poold::ctl
