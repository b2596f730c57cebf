#include "tests/support/reference.h"

#include <algorithm>
#include <cmath>

#include "tests/support/elements.h"
#include "tests/support/planes.h"
#include "tests/support/reference_shape.h"

namespace poold::test {
namespace {

__extension__ using Wide = __int128;

// The elements of one window, in window order.
struct Elements {
  Reals values;
  Dims positions;
  Real count_with_pads = 0;
};

struct Answer {
  Real value;
  Real least = value;
  Real most = value;
};

// Calls `visit(i, c, pooled position, elements)` for every window of every plane.
template <typename Visitor>
void ForEachWindow(const Request& request, Geometry geometry, Visitor visit) {
  const Planes in(request.spec.layout, request.x.desc.shape);
  Dims size = in.spatial;
  size.insert(size.begin(), 3 - size.size(), 1);
  auto& windows = geometry.windows;
  windows.insert(windows.begin(), 3 - windows.size(), {AxisWindow{}});
  Elements elements;
  const auto pool_one = [&](int64_t o, const AxisWindow& d, const AxisWindow& h,
                            const AxisWindow& w) {
    elements.positions.clear();
    for (int64_t jd = 0; jd < d.count; ++jd) {
      for (int64_t jh = 0; jh < h.count; ++jh) {
        const int64_t row = (d.first + jd * d.step) * size[1] + h.first + jh * h.step;
        for (int64_t jw = 0; jw < w.count; ++jw) {
          elements.positions.push_back(row * size[2] + w.first + jw * w.step);
        }
      }
    }
    elements.count_with_pads = Real{1} * d.count_with_pads * h.count_with_pads * w.count_with_pads;
    elements.values.resize(elements.positions.size());
    for (int64_t i = 0; i < in.batch; ++i) {
      for (int64_t c = 0; c < in.channels; ++c) {
        for (size_t j = 0; j < elements.positions.size(); ++j) {
          elements.values[j] = Load(request.x.desc.dtype, request.x.data.data(),
                                    in.Offset(i, c, elements.positions[j]));
        }
        visit(i, c, o, elements);
      }
    }
  };
  int64_t o = 0;
  for (const AxisWindow& d : windows[0]) {
    for (const AxisWindow& h : windows[1]) {
      for (const AxisWindow& w : windows[2]) pool_one(o++, d, h, w);
    }
  }
}

size_t Winner(const Reals& values) {
  size_t winner = 0;
  for (size_t j = 1; j < values.size(); ++j) {
    if (std::isnan(values[j]) || values[j] > values[winner]) winner = j;
  }
  return winner;
}

Answer MaxWithoutIndex(const Reals& values) {
  Answer answer{values[Winner(values)]};
  if (answer.value != 0) return answer;
  for (const Real value : values) {
    if (value == 0) (std::signbit(value) ? answer.least : answer.most) = value;
  }
  return answer;
}

// The accuracy rule. `magnitude` is the same operation on the magnitudes.
Answer WithinAccuracy(DataType dtype, Real exact, Real magnitude) {
  if (!std::isfinite(exact)) return {exact};
  const Real slack = magnitude * (dtype == DataType::kFloat64 ? 1e-12L : 1e-6L);
  Answer answer{exact, exact - slack, exact + slack};
  if (const Real highest = Highest(dtype); std::abs(exact) <= highest) {
    answer.least = std::max(answer.least, -highest);
    answer.most = std::min(answer.most, highest);
  }
  if (answer.least == 0) answer.least = -0.0L;
  if (answer.most == 0) answer.most = 0;
  return answer;
}

Real IntegerAverage(const Reals& values, Real divisor) {
  Wide sum = 0;
  for (const Real value : values) sum += static_cast<int64_t>(value);
  const Wide whole = static_cast<int64_t>(divisor);
  const Wide magnitude = sum < 0 ? -sum : sum;
  Wide quotient = magnitude / whole;
  const Wide twice_rest = 2 * (magnitude % whole);
  if (twice_rest > whole || (twice_rest == whole && quotient % 2 == 1)) ++quotient;
  return static_cast<int64_t>(sum < 0 ? -quotient : quotient);
}

Answer Average(const PoolSpec& spec, DataType dtype, const Elements& elements) {
  Real divisor = spec.count_include_pad ? elements.count_with_pads : elements.values.size();
  if (spec.divisor_override) divisor = *spec.divisor_override;
  if (!IsFloat(dtype)) return {IntegerAverage(elements.values, divisor)};
  Real sum = 0;
  Real magnitude = 0;
  for (const Real value : elements.values) {
    sum += value;
    magnitude += std::abs(value);
  }
  return WithinAccuracy(dtype, sum / divisor, magnitude / divisor);
}

// Scaled by the largest magnitude, so that no `p` overflows the sum.
Answer Lp(Real p, DataType dtype, const Reals& values) {
  Real largest = 0;
  for (const Real value : values) {
    if (std::isnan(value)) return {value};
    largest = std::max(largest, std::abs(value));
  }
  if (largest == 0 || std::isinf(largest)) return WithinAccuracy(dtype, largest, largest);
  Real sum = 0;
  for (const Real value : values) {
    const Real ratio = std::abs(value) / largest;
    sum += p == 1 ? ratio : p == 2 ? ratio * ratio : std::exp(p * std::log(ratio));
  }
  const Real norm = largest * std::exp(std::log(sum) / p);
  return WithinAccuracy(dtype, norm, norm);
}

// Collects answers into a result that starts as zeros.
class Output {
 public:
  explicit Output(const TensorDesc& y)
      : expected_{{Tensor(y)}, Tensor(y), Tensor(y)},
        data_{expected_.result.y.data(), expected_.least.data(), expected_.most.data()} {
    for (const auto bytes : data_) std::fill(bytes.begin(), bytes.end(), std::byte{0});
  }

  void Set(int64_t offset, const Answer& answer) {
    const DataType dtype = expected_.least.dtype();
    Store(dtype, data_[0].data(), offset, answer.value);
    Store(dtype, data_[1].data(), offset, answer.least);
    Store(dtype, data_[2].data(), offset, answer.most);
  }

  Expected Finish(std::optional<Tensor> indices = {}) {
    expected_.result.indices = std::move(indices);
    return expected_;
  }

 private:
  Expected expected_;
  std::span<std::byte> data_[3];
};

Expected Pool(const Request& request, const Geometry& geometry) {
  const PoolSpec& spec = request.spec;
  const DataType dtype = request.x.desc.dtype;
  const Planes in(spec.layout, request.x.desc.shape);
  const Planes out(spec.layout, geometry.pooled_shape);
  Output y(geometry.shape.y);
  std::optional<Tensor> indices;
  if (spec.indices) indices = Tensor({DataType::kInt64, geometry.pooled_shape});
  const auto index_values = indices ? indices->values<int64_t>() : std::span<int64_t>();
  ForEachWindow(request, geometry, [&](int64_t i, int64_t c, int64_t o, const Elements& elements) {
    const int64_t offset = out.Offset(i, c, o);
    if (spec.op == Operation::kAverage) {
      y.Set(offset, Average(spec, dtype, elements));
    } else if (spec.op == Operation::kLp) {
      y.Set(offset, Lp(spec.p.value_or(2), dtype, elements.values));
    } else if (spec.indices) {
      const size_t winner = Winner(elements.values);
      y.Set(offset, {elements.values[winner]});
      index_values[offset] = in.Index(*spec.indices, i, c, elements.positions[winner]);
    } else {
      y.Set(offset, MaxWithoutIndex(elements.values));
    }
  });
  return y.Finish(indices);
}

Expected MaxGrad(const Request& request, const Geometry& geometry) {
  const DataType dtype = request.x.desc.dtype;
  const Planes in(request.spec.layout, request.x.desc.shape);
  const Planes pooled(request.spec.layout, geometry.pooled_shape);
  struct Total {
    Real sum = 0;
    double magnitude = 0;
    int64_t terms = 0;
  };
  std::vector<Total> totals(request.x.desc.elements());
  ForEachWindow(request, geometry, [&](int64_t i, int64_t c, int64_t o, const Elements& elements) {
    const Real grad = Load(dtype, request.grad->data.data(), pooled.Offset(i, c, o));
    Total& total = totals[in.Offset(i, c, elements.positions[Winner(elements.values)])];
    total.sum += grad;
    total.magnitude += static_cast<double>(std::abs(grad));
    ++total.terms;
  });
  Output y(geometry.shape.y);
  for (int64_t offset = 0; offset < std::ssize(totals); ++offset) {
    const auto& [sum, magnitude, terms] = totals[offset];
    // Gradients are only promised a float32 sum, which may lose 2^-24 with each further term.
    if (terms > 0) y.Set(offset, WithinAccuracy(dtype, sum, magnitude * (terms - 1.0L) / 16));
  }
  return y.Finish();
}

std::optional<Expected> MaxUnpool(const Request& request, const Geometry& geometry) {
  const Planes in(request.spec.layout, request.x.desc.shape);
  const Planes out(request.spec.layout, geometry.shape.y.shape);
  Output y(geometry.shape.y);
  bool refused = false;
  in.ForEach([&](int64_t i, int64_t c, int64_t q) {
    const int64_t offset = in.Offset(i, c, q);
    const Real index = Load(DataType::kInt64, request.indices->data.data(), offset);
    const auto target = out.Position(*request.spec.indices, i, c, static_cast<int64_t>(index));
    if (target) {
      y.Set(out.Offset(i, c, *target), {Load(request.x.desc.dtype, request.x.data.data(), offset)});
    }
    refused |= !target;
  });
  if (refused) return std::nullopt;
  return y.Finish();
}

bool Holds(const std::optional<TensorView>& tensor, bool needed, const TensorDesc& desc) {
  if (!needed) return !tensor;
  return tensor && tensor->desc == desc && std::ssize(tensor->data) == desc.bytes();
}

}  // namespace

std::optional<Expected> Reference(const Request& request) {
  const Operation op = request.spec.op;
  const TensorDesc& x = request.x.desc;
  const auto geometry = ReferenceGeometry(request.spec, x);
  if (!geometry || !Holds(request.x, true, x) ||
      !Holds(request.indices, op == Operation::kMaxUnpool, {DataType::kInt64, x.shape}) ||
      !Holds(request.grad, op == Operation::kMaxGrad, {x.dtype, geometry->pooled_shape})) {
    return std::nullopt;
  }
  if (x.elements() == 0) {
    std::optional<Tensor> indices;
    if (ReturnsIndices(request.spec)) indices = Tensor({DataType::kInt64, geometry->pooled_shape});
    return Output(geometry->shape.y).Finish(indices);
  }
  if (op == Operation::kMaxUnpool) return MaxUnpool(request, *geometry);
  return op == Operation::kMaxGrad ? MaxGrad(request, *geometry) : Pool(request, *geometry);
}

}  // namespace poold::test
