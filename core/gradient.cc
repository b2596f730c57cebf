#include "core/gradient.h"

#include "core/kernels/elements.h"

namespace poold {
namespace {

using kernels::Get;
using kernels::Put;

constexpr int64_t kChunkBytes = kScatterChunk * sizeof(double);

template <typename Sum>
void AddToWinners(const std::byte* terms, const std::byte* winners, int64_t count, Range owned,
                  std::byte* sums) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = Get<int64_t>(winners, i) - owned.begin;
    if (static_cast<uint64_t>(at) < static_cast<uint64_t>(owned.size())) {
      Put(sums, at, Get<Sum>(sums, at) + Get<Sum>(terms, i));
    }
  }
}

}  // namespace

Gradient::Gradient(const Problem& problem)
    : bands_(problem), element_bytes_(SizeOf(problem.x.dtype)) {
  // A band looks at every window that reaches it, so it should be several windows thick.
  const Axis& axis = bands_.axis;
  bands_.Cut(axis.out / (std::min(axis.Overlap(), axis.out) + 1) / 4);
  double most_terms = 1;
  for (const Axis& a : problem.axes) {
    const int64_t windows = a.adaptive ? a.Overlap() + 2 : std::min(a.Overlap() + 1, a.kernel);
    most_terms *= static_cast<double>(windows);
  }
  const bool floats_suffice = most_terms <= 16 && problem.x.dtype != DataType::kFloat64;
  sums_ =
      kernels::AverageArithmetic(problem.x.dtype, floats_suffice ? kernels::Accumulator::kFloat
                                                                 : kernels::Accumulator::kDouble);
}

int64_t Gradient::scratch_bytes() const {
  const Range rows{0, CeilDiv(bands_.axis.in, bands_.per_item)};
  const int64_t sums = sums_.lift != nullptr ? bands_.ResultElements(0, rows).size() : 0;
  return 2 * kChunkBytes + sums * sums_.reducer->lane_bytes;
}

void Gradient::RunTask(int64_t task, const Operands& operands, const std::byte* winners,
                       std::byte* scratch) const {
  const Range rows = bands_.RowsOf(task, bands_.axis.in);
  const Range owned = bands_.ResultElements(task, rows);
  const Range windows = bands_.PooledElements(task, bands_.axis.OutputsOf(rows));
  const int64_t lane_bytes = sums_.reducer->lane_bytes;
  std::byte* const result = operands.y + owned.begin * element_bytes_;
  std::byte* const sums = sums_.lift != nullptr ? scratch + 2 * kChunkBytes : result;
  std::memset(sums, 0, owned.size() * lane_bytes);
  for (int64_t at = windows.begin; at < windows.end; at += kScatterChunk) {
    const int64_t count = std::min(kScatterChunk, windows.end - at);
    const std::byte* terms =
        operands.grad.Contiguous({at * element_bytes_, (at + count) * element_bytes_}, scratch);
    if (sums_.lift != nullptr) {
      sums_.lift({terms, scratch + kChunkBytes, count});
      terms = scratch + kChunkBytes;
    }
    (lane_bytes == sizeof(float)
         ? AddToWinners<float>
         : AddToWinners<double>)(terms, winners + at * sizeof(int64_t), count, owned, sums);
  }
  if (sums != result) sums_.finish({sums, result, owned.size()});
}

}  // namespace poold
