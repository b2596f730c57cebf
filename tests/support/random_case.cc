#include "tests/support/random_case.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <stdexcept>

#include "tests/support/planes.h"
#include "tests/support/reference_shape.h"

namespace poold::test {
namespace {

struct Budget {
  int64_t least_elements;
  int64_t most_elements;
  double most_work;
};

Budget BudgetOf(Size size, DataType dtype) {
  if (size == Size::kTiny) return {1, 300, 2e4};
  if (size == Size::kMedium) return {500, 40'000, 1e6};
  return {300'000 / SizeOf(dtype), 4'000'000 / SizeOf(dtype), 2e7};
}

// Uniform in the logarithm.
int64_t Scaled(int64_t least, int64_t most, Random& random) {
  const double ratio = static_cast<double>(most) / static_cast<double>(least);
  return std::llround(static_cast<double>(least) * std::pow(ratio, random.Fraction()));
}

Planes RandomPlanes(Layout layout, int64_t elements, const CaseOptions& options, Random& random) {
  int64_t batch = random.Pick({1, 1, 1, 2, 3, 7});
  int64_t channels =
      random.OneIn(2) ? random.Between(1, 5)
                      : random.Pick({7, 8, 15, 16, 17, 19, 32, 33, 64, 67, 128, 257, 1000, 4099});
  if (batch * channels > elements) channels = random.Between(1, 5);
  if (random.OneIn(16)) batch = Scaled(1, std::max<int64_t>(1, elements / channels), random);
  if (options.vast_windows) batch = std::min<int64_t>(batch, 2);
  if (options.single_plane) batch = channels = 1;
  Dims spatial(random.Pick({1, 2, 2, 2, 3, 3}));
  // Either about equal sides, or any split, which makes long rows and thin columns.
  const bool even = random.OneIn(2);
  int64_t left = std::max<int64_t>(1, elements / (batch * channels));
  for (size_t i = 0; i + 1 < spatial.size(); ++i) {
    const double side = std::pow(left, 1.0 / static_cast<double>(spatial.size() - i));
    spatial[i] = even ? std::llround(side) : Scaled(1, left, random);
    left = std::max<int64_t>(1, left / spatial[i]);
  }
  spatial.back() = left;
  std::swap(spatial.back(), spatial[random.Bits() % spatial.size()]);
  if (options.size == Size::kTiny && !options.single_plane && random.OneIn(40)) {
    (random.OneIn(2) ? batch : channels) = 0;
  }
  return {layout, batch, channels, spatial};
}

struct Slide {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
};

// As in networks, where the fast paths are.
Slide CommonSlide(Random& random) {
  const int64_t kernel = random.Pick({2, 2, 3, 3, 3, 5});
  const int64_t pad = random.Pick<int64_t>({0, (kernel - 1) / 2});
  return {kernel, random.Pick<int64_t>({1, 2, 2, kernel}), 1, pad, pad};
}

Slide RandomSlide(int64_t n, bool vast, Random& random) {
  Slide slide;
  switch (vast ? -1 : random.Between(0, 9)) {
    case -1:
      slide.dilation = random.Pick({1, 1, 1, 2, 3});
      slide.kernel = 1 + random.Between(n / 3, n) / slide.dilation;
      slide.stride = slide.kernel * slide.dilation / random.Pick({1, 1, 2}) + random.Between(1, 2);
      break;
    case 0:
      return slide;
    case 1:
      return {n, random.Pick<int64_t>({1, n})};
    case 2:
      return CommonSlide(random);
    case 3:
    case 4:
      slide.kernel = random.Pick({7, 8, 9, 13, 16, 31, 100});
      slide.stride = random.Pick<int64_t>({1, 1, 2, 3, slide.kernel / 2, slide.kernel});
      slide.dilation = random.Pick({1, 1, 1, 2});
      break;
    case 5:
      slide.kernel = Scaled(1, 2 * n, random);
      slide.stride = Scaled(1, n, random);
      break;
    case 6:
      slide = {random.Between(2, 4), random.Between(1, 3), Scaled(2, n + 2, random)};
      break;
    default:
      slide = {random.Between(1, 5), random.Pick({1, 1, 2, 2, 3, 4, 5, 8}),
               random.Pick({1, 1, 1, 2, 3})};
  }
  const int64_t reach = (slide.kernel - 1) * slide.dilation;
  if (random.OneIn(3)) {
    slide.before = slide.after = reach / 2;
  } else if (!random.OneIn(3)) {
    slide.before = random.Pick({reach, random.Between(0, reach)});
    slide.after = random.Pick({reach, random.Between(0, reach + 1)});
  }
  return slide;
}

Window RandomWindow(const Dims& spatial, bool vast, Random& random) {
  Window window{.auto_pad = random.OneIn(3) ? random.UpTo(AutoPad::kSameLower) : AutoPad::kExplicit,
                .ceil_mode = random.OneIn(3)};
  const bool common = !vast && random.OneIn(4);
  const bool square = common || (!vast && random.OneIn(4));
  Slide slide = common ? CommonSlide(random) : RandomSlide(spatial.back(), vast, random);
  for (const int64_t n : spatial) {
    if (!square) slide = RandomSlide(n, vast, random);
    window.kernel.push_back(slide.kernel);
    window.strides.push_back(slide.stride);
    window.dilations.push_back(slide.dilation);
    if (window.auto_pad == AutoPad::kExplicit) {
      window.pads_before.push_back(slide.before);
      window.pads_after.push_back(slide.after);
    }
  }
  for (Dims* list : {&window.strides, &window.dilations}) {
    if (*list == Dims(spatial.size(), 1) && random.OneIn(2)) list->clear();
  }
  return window;
}

AdaptiveWindow RandomAdaptive(const Dims& spatial, Random& random) {
  AdaptiveWindow window;
  for (const int64_t n : spatial) {
    window.output_size.push_back(random.Pick<int64_t>(
        {1, n, (n + 1) / 2, random.Between(2, 7), Scaled(1, n, random), Scaled(n, 3 * n, random)}));
  }
  return window;
}

void AddRandomOptions(DataType dtype, PoolSpec& spec, Random& random) {
  if (spec.op == Operation::kMaxUnpool || (spec.op == Operation::kMax && random.OneIn(2))) {
    spec.indices = random.UpTo(IndexConvention::kTensorflowWithBatch);
  }
  if (spec.op == Operation::kAverage) {
    spec.count_include_pad = random.OneIn(2);
    if (IsFloat(dtype) && random.OneIn(5)) spec.divisor_override = random.Pick({1, 3, 7, 100'000});
  }
  if (spec.op == Operation::kLp && !random.OneIn(4)) {
    spec.p = random.Pick({1.0, 1.0, 2.0, 3.0, 4.0, 0.5, 1.5, 2.5, 0.1, 17.0, 300.0});
  }
}

// Turns a pooling of `x` into the unpooling of its result.
void Invert(const Geometry& pooling, PoolSpec& spec, TensorDesc& x, Random& random) {
  const auto* window = std::get_if<Window>(&spec.window);
  if (window == nullptr || window->auto_pad >= AutoPad::kSameUpper || random.OneIn(2)) {
    spec.output_shape = x.shape;
    if (window == nullptr || random.OneIn(2)) spec.window = std::monostate{};
  }
  x.shape = pooling.pooled_shape;
}

// In taps of the reference.
double Work(const PoolSpec& spec, const Geometry& geometry) {
  const bool takes_powers = spec.p && *spec.p != 1 && *spec.p != 2;
  const auto outputs = static_cast<double>(geometry.shape.y.elements());
  return (geometry.Taps(spec.layout) + 4 * outputs) * (takes_powers ? 10 : 1);
}

// Scattered anywhere in their plane, or in order as a pooling leaves them. Both hold duplicates.
Tensor RandomIndices(const PoolSpec& spec, const Dims& pooled, const Dims& unpooled,
                     Random& random) {
  const Planes in(spec.layout, pooled);
  const Planes out(spec.layout, unpooled);
  Tensor indices({DataType::kInt64, pooled});
  const std::span<int64_t> values = indices.values<int64_t>();
  const int64_t spread = random.Pick<int64_t>({3, out.size});
  in.ForEach([&](int64_t i, int64_t c, int64_t q) {
    const int64_t target = (q * out.size / in.size + random.Between(0, spread)) % out.size;
    values[in.Offset(i, c, q)] = out.Index(*spec.indices, i, c, target);
  });
  return indices;
}

}  // namespace

Case RandomInputs(const PoolSpec& spec, const TensorDesc& x, Flavor flavor, Random& random) {
  const Geometry geometry = ReferenceGeometry(spec, x).value();
  Case c{.spec = spec, .x = RandomTensor(x, flavor, random), .name = FlavorName(flavor)};
  if (spec.op == Operation::kMaxUnpool) {
    c.indices = RandomIndices(spec, x.shape, geometry.shape.y.shape, random);
  }
  if (spec.op == Operation::kMaxGrad) {
    // No extremes: the rules let a gradient's sum overflow on the way.
    const Flavor grads = random.Pick({Flavor::kUniform, Flavor::kPositive, Flavor::kTies,
                                      Flavor::kSubnormal, Flavor::kSpecials});
    c.grad = RandomTensor({x.dtype, geometry.pooled_shape}, grads, random);
  }
  return c;
}

Case RandomCase(uint64_t seed, const CaseOptions& options) {
  Random random(seed);
  for (int attempt = 0; attempt < 10'000; ++attempt) {
    PoolSpec spec{.op = options.op.value_or(random.UpTo(Operation::kMaxGrad)),
                  .layout = options.layout.value_or(random.UpTo(Layout::kChannelsLast))};
    const DataType dtype = options.dtype.value_or(random.UpTo(DataType::kInt64));
    const Budget budget = BudgetOf(options.size, dtype);
    const int64_t elements = options.size == Size::kTiny
                                 ? random.Between(budget.least_elements, budget.most_elements)
                                 : Scaled(budget.least_elements, budget.most_elements, random);
    const Planes planes = RandomPlanes(spec.layout, elements, options, random);
    TensorDesc x{dtype, planes.Shape()};
    if (options.size != Size::kTiny && x.elements() < budget.least_elements) continue;
    if (!options.vast_windows && random.OneIn(14)) {
      spec.window = GlobalWindow{};
    } else if (!options.vast_windows && random.OneIn(8)) {
      spec.window = RandomAdaptive(planes.spatial, random);
    } else {
      spec.window = RandomWindow(planes.spatial, options.vast_windows, random);
    }
    AddRandomOptions(dtype, spec, random);
    if (spec.op == Operation::kMaxUnpool) {
      const auto pooling = ReferenceGeometry({Operation::kMax, spec.layout, spec.window}, x);
      if (!pooling || pooling->shape.y.elements() > 2 * elements) continue;
      Invert(*pooling, spec, x, random);
    }
    const auto geometry = ReferenceGeometry(spec, x);
    if (!geometry || Work(spec, *geometry) > budget.most_work) continue;
    const Flavor any = random.OneIn(4) ? Flavor::kUniform : random.UpTo(Flavor::kAnyBits);
    Case c = RandomInputs(spec, x, options.flavor.value_or(any), random);
    c.name = "seed " + std::to_string(seed) + ", " + c.name;
    return c;
  }
  throw std::invalid_argument("no valid request has these options");
}

int Rounds(int cases) {
  const char* rounds = std::getenv("POOLD_TEST_ROUNDS");
  return cases * (rounds != nullptr ? std::max(1, std::stoi(rounds)) : 1);
}

}  // namespace poold::test
