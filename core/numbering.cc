#include "core/numbering.h"

#include <algorithm>

namespace poold {

Numbering::Numbering(const Problem& problem) {
  const int64_t depth = problem.axes[0].in;
  const int64_t height = problem.axes[1].in;
  const int64_t width = problem.axes[2].in;
  const int64_t plane = depth * height * width;
  spatial = {height * width, width, 1};
  switch (*problem.spec.indices) {
    case IndexConvention::kPerPlane:
      break;
    case IndexConvention::kOnnxColumnMajor:
      spatial = {1, depth, depth * height};
      [[fallthrough]];
    case IndexConvention::kOnnxRowMajor:
      channel = plane;
      batch = problem.channels * plane;
      break;
    case IndexConvention::kTensorflowWithBatch:
      batch = problem.channels * plane;
      [[fallthrough]];
    case IndexConvention::kTensorflow:
      channel = 1;
      for (int64_t& weight : spatial) weight *= problem.channels;
      break;
  }
}

Digits DigitsOf(const Problem& problem) {
  const Numbering numbering(problem);
  struct Coordinate {
    int64_t size;
    int64_t weight;
  };
  // Fastest first.
  std::array<Coordinate, 5> coordinates{{{problem.axes[2].in, numbering.spatial[2]},
                                         {problem.axes[1].in, numbering.spatial[1]},
                                         {problem.axes[0].in, numbering.spatial[0]},
                                         {problem.channels, numbering.channel},
                                         {problem.batch, numbering.batch}}};
  if (problem.spec.layout == Layout::kChannelsLast) {
    std::rotate(coordinates.begin(), coordinates.begin() + 3, coordinates.begin() + 4);
  }
  Digits digits;
  double place = 1;
  for (const auto& [size, integer_weight] : coordinates) {
    if (size == 1) continue;
    const auto weight = static_cast<double>(integer_weight);
    if (digits.empty() || weight != digits.back().weight * (place / digits.back().place)) {
      digits.push_back({place, weight});
    }
    place *= static_cast<double>(size);
  }
  if (digits.size() == 1 && digits[0].weight == 1) digits.clear();
  std::reverse(digits.begin(), digits.end());
  return digits;
}

std::optional<Sizes> IndexSteps(const Digits& digits, const Space& space) {
  Sizes steps = space.in_steps;
  for (int dim = 0; dim < kDims; ++dim) {
    const int64_t step = space.in_steps[dim];
    for (const kernels::Digit& digit : digits) {
      const auto place = static_cast<int64_t>(digit.place);
      if (place >= step * space.axes[dim].in) continue;
      if (place > step) return std::nullopt;
      steps[dim] = step / place * static_cast<int64_t>(digit.weight);
      break;
    }
  }
  return steps;
}

}  // namespace poold
