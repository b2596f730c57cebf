#include "tests/bench/sweep.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/errors.h"
#include "poold/shape.h"

namespace poold::bench {
namespace {

// Avoids the standard distributions, whose results differ from one library to the next.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  double Unit() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  bool Chance(double probability) { return Unit() < probability; }
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  double LogUniform(double low, double high) { return low * std::pow(high / low, Unit()); }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  template <typename Enum>
  Enum Any() {
    return static_cast<Enum>(Between(1, std::ssize(Names<Enum>())));
  }

 private:
  std::mt19937_64 engine_;
};

struct Sliding {
  int64_t kernel;
  int64_t stride;
};

Sliding DrawSliding(Dice& dice, int64_t axes) {
  if (dice.Chance(0.6)) {
    return dice.OneOf<Sliding>(
        {{2, 2}, {2, 2}, {3, 2}, {3, 2}, {3, 1}, {3, 1}, {2, 1}, {3, 3}, {4, 4}, {5, 1}, {5, 3}});
  }
  const double longest = axes == 1 ? 400 : axes == 2 ? 40 : 10;
  const auto kernel = static_cast<int64_t>(dice.LogUniform(1, longest));
  return {kernel, dice.OneOf<int64_t>({1, 1, 2, kernel, kernel, dice.Between(1, kernel + 1)})};
}

Window DrawWindow(Dice& dice, int64_t axes) {
  Window window{.ceil_mode = dice.Chance(0.1)};
  const bool square = dice.Chance(0.75);
  const bool padded = dice.Chance(0.5);
  const int64_t dilation = dice.Chance(0.1) ? dice.Between(2, 4) : 1;
  Sliding sliding = DrawSliding(dice, axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    if (!square) sliding = dice.Chance(0.25) ? Sliding{1, 1} : DrawSliding(dice, axes);
    window.kernel.push_back(sliding.kernel);
    window.strides.push_back(sliding.stride);
    if (dilation > 1) window.dilations.push_back(dilation);
    if (padded) window.pads_before.push_back((sliding.kernel - 1) / 2);
  }
  window.pads_after = window.pads_before;
  if (!padded && dice.Chance(0.2)) window.auto_pad = dice.Any<AutoPad>();
  return window;
}

PoolSpec DrawSpec(Dice& dice, int64_t axes) {
  using enum Operation;
  PoolSpec spec{.op = dice.OneOf({kMax, kMax, kMax, kMax, kAverage, kAverage, kAverage, kLp,
                                  kMaxUnpool, kMaxGrad}),
                .layout = dice.Any<Layout>()};
  if (spec.op == kMaxUnpool || dice.Chance(0.76)) {
    spec.window = DrawWindow(dice, axes);
  } else if (dice.Chance(0.5)) {
    spec.window = GlobalWindow{};
  } else {
    spec.window = AdaptiveWindow{Dims(axes, dice.OneOf<int64_t>({1, 2, 3, 6, 7, 14, 32, 100}))};
  }
  if (spec.op == kMaxUnpool || (spec.op == kMax && dice.Chance(0.25))) {
    spec.indices = dice.Any<IndexConvention>();
  }
  if (spec.op == kAverage) spec.count_include_pad = dice.Chance(0.3);
  if (spec.op == kLp) spec.p = dice.OneOf({1.0, 2.0, 2.0, 3.0, 4.0, 0.5, 2.5});
  return spec;
}

// Returns a shape of roughly `elements`, in `layout`.
Dims DrawShape(Dice& dice, double elements, int64_t axes, Layout layout) {
  const int64_t channels =
      dice.Chance(0.75) ? dice.OneOf<int64_t>({1, 1, 3, 3, 4, 8, 16, 32, 64, 128, 256, 512, 2048})
                        : static_cast<int64_t>(dice.LogUniform(2, 1000));
  const double per_channel = elements / static_cast<double>(channels);
  // The batch takes what the plane leaves, so that large tensors of small planes come up too.
  const double plane =
      dice.Chance(0.5) ? per_channel : dice.LogUniform(std::min(25.0, per_channel), per_channel);
  const bool square = dice.Chance(0.6);
  const double side = std::pow(plane, 1.0 / static_cast<double>(axes));
  Dims shape = {1};
  double batch = per_channel;
  for (int64_t axis = 0; axis < axes; ++axis) {
    shape.push_back(std::max(std::lround(side * (square ? 1 : dice.LogUniform(0.5, 2))), 2L));
    batch /= static_cast<double>(shape.back());
  }
  shape[0] = std::max(std::lround(batch), 1L);
  shape.insert(layout == Layout::kChannelsFirst ? shape.begin() + 1 : shape.end(), channels);
  return shape;
}

// Returns the size of the workload's largest tensor, or 0 if poold refuses it.
int64_t LargestTensor(const Workload& workload) {
  const auto shape = InferShape(workload.spec, workload.x);
  if (!shape.ok()) return 0;
  const TensorDesc& pooled = workload.spec.op == Operation::kMaxUnpool ? workload.x : shape->y;
  const int64_t indices = workload.spec.indices ? pooled.elements() * SizeOf(DataType::kInt64) : 0;
  return std::max({workload.x.bytes(), shape->y.bytes(), indices});
}

// Redraws the shape, and now and then the spec, until the largest tensor comes close to `bytes`.
absl::StatusOr<Workload> Draw(Dice& dice, double bytes, const SweepOptions& options) {
  for (int specs = 0; specs < 1000; ++specs) {
    const auto axes = dice.OneOf<int64_t>({1, 2, 2, 2, 3});
    Workload workload{.spec = DrawSpec(dice, axes)};
    const bool floats =
        workload.spec.op == Operation::kLp || workload.spec.op == Operation::kMaxGrad;
    do {
      workload.x.dtype = dice.Chance(0.3) ? DataType::kFloat32 : dice.Any<DataType>();
    } while (floats && !IsFloat(workload.x.dtype));
    double elements = bytes / static_cast<double>(SizeOf(workload.x.dtype));
    for (int shapes = 0; shapes < 20; ++shapes) {
      workload.x.shape = DrawShape(dice, elements, axes, workload.spec.layout);
      const int64_t largest = LargestTensor(workload);
      if (largest == 0) continue;
      const double excess = static_cast<double>(largest) / bytes;
      const bool allowed = largest >= options.min_bytes && largest <= options.max_bytes;
      if (allowed && excess > 0.7 && excess < 1.4) return workload;
      elements = static_cast<double>(workload.x.elements()) / excess;
    }
  }
  return Invalid("found no workload of %d to %d bytes; widen --min-bytes and --max-bytes",
                 options.min_bytes, options.max_bytes);
}

}  // namespace

absl::StatusOr<std::vector<Workload>> DrawWorkloads(const SweepOptions& options) {
  if (options.min_bytes >= options.max_bytes) {
    return Invalid("--min-bytes is %d; it must be below --max-bytes, which is %d",
                   options.min_bytes, options.max_bytes);
  }
  Dice dice(options.seed);
  std::vector<Workload> workloads;
  for (int i = 0; i < options.count; ++i) {
    const double bytes = dice.LogUniform(static_cast<double>(options.min_bytes),
                                         static_cast<double>(options.max_bytes));
    POOLD_ASSIGN_OR_RETURN(Workload workload, Draw(dice, bytes, options));
    workload.name =
        absl::StrFormat("s%d_%03d_%s_%s_%dd_%s", options.seed, i, Name(workload.spec.op),
                        Name(workload.x.dtype), workload.x.shape.size() - 2,
                        workload.spec.layout == Layout::kChannelsFirst ? "first" : "last");
    workloads.push_back(std::move(workload));
  }
  return workloads;
}

}  // namespace poold::bench
