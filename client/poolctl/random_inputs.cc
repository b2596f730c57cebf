// Makes the random inputs of a workload.
#include "client/poolctl/workloads.h"
#include "core/errors.h"
#include "core/problem.h"

namespace poold {
namespace {

// SplitMix64. The standard engines would take seconds over a large tensor.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

 private:
  uint64_t state_;
};

Tensor RandomTensor(const TensorDesc& desc, Random& random) {
  Tensor tensor(desc);
  VisitType(desc.dtype, [&]<typename T>(T /*unused*/) {
    for (T& value : tensor.values<T>()) {
      const auto bits = static_cast<int64_t>(random.Next());
      if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(bits);
      } else {
        value = static_cast<T>(static_cast<float>(bits) * 0x1p-63F);
      }
    }
  });
  return tensor;
}

// The max pooling that `unpool` undoes: its own window if that fits, else evenly spread ones.
absl::StatusOr<Problem> ForwardProblem(const Problem& unpool) {
  PoolSpec spec{.op = Operation::kMax, .layout = unpool.spec.layout, .window = unpool.spec.window};
  auto forward = Problem::Create(spec, unpool.y);
  if (forward.ok() && forward->y == unpool.x) return forward;
  AdaptiveWindow even;
  for (const Axis& axis : std::span(unpool.axes).last(unpool.x.shape.size() - 2)) {
    even.output_size.push_back(axis.out);
  }
  spec.window = even;
  return Problem::Create(spec, unpool.y);
}

using Point = std::array<int64_t, kMaxSpatialAxes>;

int64_t IndexOf(const Problem& problem, IndexConvention convention, int64_t batch, int64_t channel,
                const Point& at) {
  const auto& [depth, height, width] = problem.axes;
  const int64_t plane_size = depth.in * height.in * width.in;
  const int64_t plane_start = (batch * problem.channels + channel) * plane_size;
  const int64_t position = (at[0] * height.in + at[1]) * width.in + at[2];
  switch (convention) {
    case IndexConvention::kPerPlane:
      return position;
    case IndexConvention::kOnnxRowMajor:
      return plane_start + position;
    case IndexConvention::kOnnxColumnMajor:
      return plane_start + (at[2] * height.in + at[1]) * depth.in + at[0];
    case IndexConvention::kTensorflow:
      return position * problem.channels + channel;
    case IndexConvention::kTensorflowWithBatch:
      break;
  }
  return (batch * plane_size + position) * problem.channels + channel;
}

// Picks one element of each window of `forward`, as max does on random data.
Tensor RandomIndices(const Problem& forward, IndexConvention convention, Random& random) {
  Tensor indices(forward.IndicesDesc());
  const bool channels_last = forward.spec.layout == Layout::kChannelsLast;
  int64_t element = 0;
  for (int64_t& index : indices.values<int64_t>()) {
    int64_t rest = element++;
    const auto take = [&](int64_t size) { return std::exchange(rest, rest / size) % size; };
    int64_t channel = channels_last ? take(forward.channels) : 0;
    Point winner;
    for (int i = kMaxSpatialAxes - 1; i >= 0; --i) {
      const Axis& axis = forward.axes[i];
      const Taps taps = axis.TapsOf(take(axis.out));
      winner[i] = taps.first + static_cast<int64_t>(random.Next() % taps.count) * axis.dilation;
    }
    if (!channels_last) channel = take(forward.channels);
    index = IndexOf(forward, convention, rest, channel, winner);
  }
  return indices;
}

}  // namespace

absl::StatusOr<Inputs> MakeInputs(const Workload& workload, uint64_t seed) {
  POOLD_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(workload.spec, workload.x));
  Random random(seed);
  Inputs inputs{.x = RandomTensor(workload.x, random)};
  if (workload.spec.op == Operation::kMaxGrad) {
    inputs.grad = RandomTensor({workload.x.dtype, problem.pooled_shape}, random);
  } else if (workload.spec.op == Operation::kMaxUnpool) {
    POOLD_ASSIGN_OR_RETURN(const Problem forward, ForwardProblem(problem));
    inputs.indices = RandomIndices(forward, *workload.spec.indices, random);
  }
  return inputs;
}

}  // namespace poold
