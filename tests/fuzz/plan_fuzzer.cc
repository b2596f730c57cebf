// libFuzzer target: plans arbitrary specs, and runs the small ones against the reference.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "poold/plan.h"
#include "tests/support/compare.h"
#include "tests/support/random_case.h"
#include "tests/support/reference_shape.h"

namespace poold::test {
namespace {

constexpr int64_t kMostElements = 20'000;
constexpr double kMostTaps = 300'000;

// Mostly well-formed choices, so that most inputs get past validation.
class Chooser {
 public:
  explicit Chooser(FuzzedDataProvider& input) : input_(input) {}

  PoolSpec Spec() {
    PoolSpec spec{Enum(Operation::kMaxGrad), Enum(Layout::kChannelsLast)};
    const auto has_option_of = [&](Operation op) { return spec.op == op ? Bool() : Rarely(); };
    const int kind = input_.ConsumeIntegralInRange(0, 7);
    if (kind < 5) spec.window = SlidingWindow();
    if (kind == 5) spec.window = GlobalWindow{};
    if (kind == 6) spec.window = AdaptiveWindow{List(axes_, 1)};
    if (spec.op == Operation::kMaxUnpool ? !Rarely() : has_option_of(Operation::kMax)) {
      spec.indices = Enum(IndexConvention::kTensorflowWithBatch);
    }
    spec.count_include_pad = has_option_of(Operation::kAverage);
    if (has_option_of(Operation::kAverage)) spec.divisor_override = Size(1);
    if (has_option_of(Operation::kLp)) {
      spec.p = Bool() ? std::bit_cast<double>(input_.ConsumeIntegral<uint64_t>())
                      : static_cast<double>(Size(1)) / 2;
    }
    if (has_option_of(Operation::kMaxUnpool)) spec.output_shape = List(axes_ + 2, 1);
    return spec;
  }

  TensorDesc X() { return {Enum(DataType::kInt64), List(axes_ + 2, 1)}; }

  bool Bool() { return input_.ConsumeBool(); }

 private:
  bool Rarely() { return input_.ConsumeIntegral<uint8_t>() >= 250; }

  template <typename T>
  T Enum(T last) {
    return static_cast<T>(Rarely() ? input_.ConsumeIntegral<int>()
                                   : input_.ConsumeIntegralInRange(1, static_cast<int>(last)));
  }

  int64_t Size(int64_t least) {
    const int kind = input_.ConsumeIntegral<uint8_t>();
    if (kind < 200) return least + kind % 5;
    if (kind < 230) return input_.ConsumeIntegral<uint8_t>();
    if (kind < 235) return input_.ConsumeIntegral<int16_t>();
    if (kind < 250) return (int64_t{1} << input_.ConsumeIntegralInRange(0, 62)) + kind % 3 - 1;
    return kind < 253 ? INT64_MAX - kind % 3 : input_.ConsumeIntegral<int64_t>();
  }

  Dims List(int length, int64_t least) {
    Dims list(Rarely() ? input_.ConsumeIntegralInRange(0, 7) : length);
    for (int64_t& entry : list) entry = Size(least);
    return list;
  }

  Window SlidingWindow() {
    const auto optional = [&](int64_t least) { return Bool() ? List(axes_, least) : Dims{}; };
    return {List(axes_, 1), optional(1), optional(1),
            optional(0),    optional(0), Enum(AutoPad::kSameLower),
            Bool()};
  }

  FuzzedDataProvider& input_;
  const int axes_ = input_.ConsumeIntegralInRange(1, 3);
};

// Whether the reference can list every window of every axis.
bool WindowsAreFew(const PoolSpec& spec, const TensorDesc& x) {
  const auto small = [](const Dims& list) {
    return std::all_of(list.begin(), list.end(), [](int64_t n) { return n <= kMostElements; });
  };
  if (!small(x.shape)) return false;
  if (const auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window)) {
    return small(adaptive->output_size);
  }
  const auto* window = std::get_if<Window>(&spec.window);
  if (window == nullptr) return true;
  for (const Dims* pads : {&window->pads_before, &window->pads_after}) {
    Dims windows = *pads;
    for (size_t i = 0; i < std::min(windows.size(), window->strides.size()); ++i) {
      windows[i] /= std::max<int64_t>(1, window->strides[i]);
    }
    if (!small(windows)) return false;
  }
  return true;
}

void Fuzz(FuzzedDataProvider& input) {
  Chooser choose(input);
  PoolSpec spec = choose.Spec();
  const TensorDesc x = choose.X();
  if (x.shape.size() >= 3 && spec.output_shape.size() == x.shape.size() && choose.Bool()) {
    const size_t channels = spec.layout == Layout::kChannelsFirst ? 1 : x.shape.size() - 1;
    spec.output_shape[0] = x.shape[0];
    spec.output_shape[channels] = x.shape[channels];
  }
  const auto require = [&](bool condition, const std::string& fault) {
    if (condition) return;
    std::fprintf(stderr, "%s\n  in %s\n", fault.c_str(), Describe(spec, x).c_str());
    std::abort();
  };

  const auto plan = Plan::Create(spec, x);
  if (absl::IsResourceExhausted(plan.status())) {
    return require(InferShape(spec, x).ok(), "a bad request is blamed on its size");
  }
  require(plan.ok() || absl::IsInvalidArgument(plan.status()), plan.status().ToString());
  require(plan.status() == InferShape(spec, x).status(), "Plan and InferShape disagree");
  if (!WindowsAreFew(spec, x)) return;
  const auto geometry = ReferenceGeometry(spec, x);
  require(plan.ok() == geometry.has_value(), "the reference disputes " + plan.status().ToString());
  if (!geometry) return;
  require(plan->output() == geometry->shape.y, "y is " + Describe(plan->output()));
  if (std::max(x.elements(), plan->output().elements()) > kMostElements ||
      geometry->Taps(spec.layout) > kMostTaps) {
    return;
  }

  Random random(input.ConsumeIntegral<uint16_t>());
  const Case c = RandomInputs(spec, x, random.UpTo(Flavor::kAnyBits), random);
  // What is left of the input replaces the first indices, or else the first elements.
  const std::span<std::byte> data = (c.indices ? *c.indices : c.x).data();
  input.ConsumeData(data.data(), data.size());
  const std::string mismatch = MismatchWithReference(c.request(), Pool(c.request()));
  require(mismatch.empty(), mismatch);
}

}  // namespace
}  // namespace poold::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  poold::test::Fuzz(input);
  return 0;
}
