#include "tests/support/reference_shape.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/support/planes.h"

namespace poold::test {
namespace {

__extension__ using Wide = __int128;

constexpr Wide kLargest = std::numeric_limits<int64_t>::max();

struct Refusal {};

void Require(bool condition) {
  if (!condition) throw Refusal{};
}

template <typename Enum>
void RequireKnown(Enum value, Enum last) {
  Require(value > Enum{} && value <= last);
}

Wide Floor(Wide a, Wide b) { return a >= 0 ? a / b : -((-a + b - 1) / b); }
Wide Ceil(Wide a, Wide b) { return -Floor(-a, b); }

// Sizes must fit as bytes of int64, the type of indices.
Planes RequireShape(Layout layout, const Dims& shape) {
  Require(shape.size() >= 3 && shape.size() <= 5);
  Wide bytes = 8;
  for (const int64_t n : shape) {
    bytes *= std::max<int64_t>(n, 1);
    Require(n >= 0 && bytes <= kLargest);
  }
  Planes planes(layout, shape);
  Require(planes.size > 0);
  return planes;
}

void RequireOptions(const PoolSpec& spec, DataType dtype) {
  RequireKnown(spec.op, Operation::kMaxGrad);
  RequireKnown(spec.layout, Layout::kChannelsLast);
  RequireKnown(dtype, DataType::kInt64);
  const auto is = [&](Operation op) { return spec.op == op; };
  if (is(Operation::kLp) || is(Operation::kMaxGrad)) Require(IsFloat(dtype));
  if (is(Operation::kMaxUnpool)) Require(spec.indices.has_value());
  if (spec.indices) {
    Require(is(Operation::kMax) || is(Operation::kMaxUnpool));
    RequireKnown(*spec.indices, IndexConvention::kTensorflowWithBatch);
  }
  if (spec.count_include_pad) Require(is(Operation::kAverage));
  if (spec.divisor_override) {
    Require(is(Operation::kAverage) && IsFloat(dtype) && *spec.divisor_override >= 1);
  }
  if (spec.p) Require(is(Operation::kLp) && std::isfinite(*spec.p) && *spec.p > 0);
  if (!spec.output_shape.empty()) Require(is(Operation::kMaxUnpool));
}

// One axis of a sliding window, in the letters of the rules.
struct Slide {
  Wide k, s, d, b, a, e;
};

Slide ReadSlide(const Window& window, size_t axis, size_t axes) {
  const auto entry = [&](const Dims& list, int64_t least) -> Wide {
    if (list.empty()) return least;
    Require(list.size() == axes && list[axis] >= least);
    return list[axis];
  };
  Require(!window.kernel.empty());
  RequireKnown(window.auto_pad, AutoPad::kSameLower);
  Slide slide{entry(window.kernel, 1), entry(window.strides, 1), entry(window.dilations, 1),
              entry(window.pads_before, 0), entry(window.pads_after, 0)};
  Require(window.auto_pad == AutoPad::kExplicit || slide.b + slide.a == 0);
  slide.e = (slide.k - 1) * slide.d + 1;
  return slide;
}

void AddSlidingAxis(const Window& window, Slide slide, Wide n, Geometry& geometry) {
  auto& [k, s, d, b, a, e] = slide;
  if (window.auto_pad >= AutoPad::kSameUpper) {
    const Wide total = std::max<Wide>(0, (Ceil(n, s) - 1) * s + e - n);
    b = a = total / 2;
    (window.auto_pad == AutoPad::kSameUpper ? a : b) += total % 2;
  }
  Require(e <= kLargest && n + b + a <= kLargest);
  const Wide r = n + b + a - e;
  Wide size = (window.ceil_mode ? Ceil(r, s) : Floor(r, s)) + 1;
  if (window.ceil_mode && (size - 1) * s >= n + b) --size;
  Require(size >= 1);
  auto& windows = geometry.windows.emplace_back();
  for (Wide o = 0; o < size; ++o) {
    const Wide start = o * s - b;
    const Wide first_tap = std::max<Wide>(0, Ceil(-start, d));
    const Wide last_tap = std::min(k - 1, Floor(n - 1 - start, d));
    Require(first_tap <= last_tap);
    windows.push_back({static_cast<int64_t>(start + first_tap * d),
                       static_cast<int64_t>(last_tap - first_tap + 1), static_cast<int64_t>(d),
                       static_cast<int64_t>(std::min(k, Floor(n + a - 1 - start, d) + 1))});
  }
  geometry.shape.pads_before.push_back(static_cast<int64_t>(b));
  geometry.shape.pads_after.push_back(static_cast<int64_t>(a));
}

void AddAdaptiveAxis(Wide m, Wide n, Geometry& geometry) {
  Require(m >= 1);
  auto& windows = geometry.windows.emplace_back();
  for (Wide o = 0; o < m; ++o) {
    const auto first = static_cast<int64_t>(Floor(o * n, m));
    const auto count = static_cast<int64_t>(Ceil((o + 1) * n, m)) - first;
    windows.push_back({first, count, 1, count});
  }
  geometry.shape.pads_before.push_back(0);
  geometry.shape.pads_after.push_back(0);
}

Dims WithSpatial(Planes planes, Dims spatial) {
  planes.spatial = std::move(spatial);
  Dims shape = planes.Shape();
  RequireShape(planes.layout, shape);
  return shape;
}

Geometry PoolingGeometry(const PoolSpec& spec, const TensorDesc& x, const Planes& in) {
  Geometry geometry;
  const size_t axes = in.spatial.size();
  Dims pooled;
  long double kernel_taps = 1;
  for (size_t axis = 0; axis < axes; ++axis) {
    if (const auto* window = std::get_if<Window>(&spec.window)) {
      AddSlidingAxis(*window, ReadSlide(*window, axis, axes), in.spatial[axis], geometry);
      kernel_taps *= window->kernel[axis];
    } else if (const auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window)) {
      Require(adaptive->output_size.size() == axes);
      AddAdaptiveAxis(adaptive->output_size[axis], in.spatial[axis], geometry);
    } else {
      Require(std::holds_alternative<GlobalWindow>(spec.window));
      AddAdaptiveAxis(1, in.spatial[axis], geometry);
    }
    pooled.push_back(std::ssize(geometry.windows.back()));
  }
  if (spec.count_include_pad && !IsFloat(x.dtype)) Require(kernel_taps < 0x1p53L);
  geometry.pooled_shape = WithSpatial(in, pooled);
  geometry.shape.y = {x.dtype, spec.op == Operation::kMaxGrad ? x.shape : geometry.pooled_shape};
  return geometry;
}

Geometry UnpoolGeometry(const PoolSpec& spec, const TensorDesc& x, const Planes& in) {
  const size_t axes = in.spatial.size();
  const auto* window = std::get_if<Window>(&spec.window);
  Geometry geometry{.shape = {{x.dtype, spec.output_shape}, Dims(axes), Dims(axes)},
                    .pooled_shape = x.shape};
  if (!spec.output_shape.empty()) {
    // The window then has no effect, but must still be well formed.
    for (size_t axis = 0; window != nullptr && axis < axes; ++axis) ReadSlide(*window, axis, axes);
    const auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window);
    Require(adaptive == nullptr || adaptive->output_size.size() == axes);
    const Planes out = RequireShape(spec.layout, spec.output_shape);
    Require(out.spatial.size() == axes && out.batch == in.batch && out.channels == in.channels);
    return geometry;
  }
  Require(window != nullptr && window->auto_pad < AutoPad::kSameUpper);
  Dims spatial;
  for (size_t axis = 0; axis < axes; ++axis) {
    const auto [k, s, d, b, a, e] = ReadSlide(*window, axis, axes);
    Require(e <= kLargest);
    const Wide size = (in.spatial[axis] - 1) * s + e - b - a;
    Require(size >= 1 && size <= kLargest);
    spatial.push_back(static_cast<int64_t>(size));
    geometry.shape.pads_before[axis] = static_cast<int64_t>(b);
    geometry.shape.pads_after[axis] = static_cast<int64_t>(a);
  }
  geometry.shape.y.shape = WithSpatial(in, spatial);
  return geometry;
}

}  // namespace

double Geometry::Taps(Layout layout) const {
  const Planes pooled(layout, pooled_shape);
  auto taps = static_cast<double>(pooled.batch * pooled.channels);
  for (const auto& axis : windows) {
    double along = 0;
    for (const AxisWindow& window : axis) along += static_cast<double>(window.count);
    taps *= along;
  }
  return taps;
}

std::optional<Geometry> ReferenceGeometry(const PoolSpec& spec, const TensorDesc& x) {
  try {
    RequireOptions(spec, x.dtype);
    const Planes in = RequireShape(spec.layout, x.shape);
    return spec.op == Operation::kMaxUnpool ? UnpoolGeometry(spec, x, in)
                                            : PoolingGeometry(spec, x, in);
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

}  // namespace poold::test
