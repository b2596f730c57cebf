#include "core/unpool.h"

#include <bit>
#include <limits>

#include "core/errors.h"
#include "core/kernels/elements.h"

namespace poold {
namespace {

using kernels::Get;
using kernels::Put;

// A repair may read every band's indices, so there are few bands.
constexpr int64_t kEnoughTasks = 16;
// A band records the reach of each part of its sources, so that a repair can skip most.
constexpr int64_t kPartsPerBand = 16;
constexpr int64_t kZeroAheadBytes = 8 << 10;
constexpr Range kNowhere{std::numeric_limits<int64_t>::max(), 0};

// Divides multiples of a number by multiplying. Anything else comes out larger than any quotient.
class ExactDivisor {
 public:
  explicit ExactDivisor(uint64_t divisor) : shift_(std::countr_zero(divisor)) {
    const uint64_t odd = divisor >> shift_;
    inverse_ = odd;
    for (int i = 0; i < 5; ++i) inverse_ *= 2 - odd * inverse_;  // doubles the correct bits
  }
  uint64_t Divide(uint64_t value) const { return std::rotr(value * inverse_, shift_); }

 private:
  int shift_;
  uint64_t inverse_;
};

// Divides numbers below 2^50, rounding down, several times as fast as an integer division.
class FloorDivisor {
 public:
  explicit FloorDivisor(int64_t divisor) : inverse_(1 / static_cast<double>(divisor)) {}
  int64_t Divide(int64_t value) const {
    return static_cast<int64_t>((static_cast<double>(value) + 0.5) * inverse_);
  }

 private:
  double inverse_;
};

Range Intersection(Range a, Range b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}
Range Hull(Range a, Range b) { return {std::min(a.begin, b.begin), std::max(a.end, b.end)}; }
bool IsEmpty(Range range) { return range.begin >= range.end; }

}  // namespace

Unpool::Unpool(const Problem& problem)
    : bands_(problem),
      numbering_(problem),
      convention_(*problem.spec.indices),
      sizes_{problem.axes[0].in, problem.axes[1].in, problem.axes[2].in},
      channels_(problem.channels),
      element_bytes_(SizeOf(problem.x.dtype)),
      position_weight_(std::min(numbering_.spatial[0], numbering_.spatial[2])) {
  bands_.Cut(std::min(kEnoughTasks / bands_.items, bands_.axis.out));
}

int64_t Unpool::workspace_bytes() const {
  return repairs() * kPartsPerBand * int64_t{sizeof(Range)};
}

// A band starts with its first window, so that indices stray only where windows overlap.
Range Unpool::OwnedBy(int64_t task) const {
  const Axis& axis = bands_.axis;
  const auto start = [&](int64_t row) {
    return row == 0          ? 0
           : row == axis.out ? axis.in
                             : std::clamp<int64_t>(axis.Start(row), 0, axis.in);
  };
  const Range pooled = bands_.RowsOf(task, axis.out);
  return bands_.ResultElements(task, {start(pooled.begin), start(pooled.end)});
}

Range Unpool::PartOf(int64_t task, int64_t part) const {
  const Range all = bands_.PooledElements(task, bands_.RowsOf(task, bands_.axis.out));
  return {all.begin + all.size() * part / kPartsPerBand,
          all.begin + all.size() * (part + 1) / kPartsPerBand};
}

absl::Status Unpool::RunTask(int64_t task, const Operands& operands) const {
  const Range owned = OwnedBy(task);
  int64_t zeroed = owned.begin;
  if (repairs() == 0) {
    Range reach = kNowhere;
    POOLD_RETURN_IF_ERROR(
        Place(operands, bands_.PooledElements(task, {0, bands_.axis.out}), owned, zeroed, reach));
  } else {
    auto* const reaches = reinterpret_cast<Range*>(operands.workspace) + task * kPartsPerBand;
    for (int64_t part = 0; part < kPartsPerBand; ++part) {
      reaches[part] = kNowhere;
      POOLD_RETURN_IF_ERROR(Place(operands, PartOf(task, part), owned, zeroed, reaches[part]));
    }
  }
  std::memset(operands.y + zeroed * element_bytes_, 0, (owned.end - zeroed) * element_bytes_);
  return absl::OkStatus();
}

absl::Status Unpool::RunRepair(int64_t task, const Operands& operands) const {
  const Range owned = OwnedBy(task);
  const int64_t first_task = task - task % bands_.per_item;
  const std::span reaches(
      reinterpret_cast<const Range*>(operands.workspace) + first_task * kPartsPerBand,
      bands_.per_item * kPartsPerBand);
  // Strays of earlier and of later bands lie at opposite ends.
  std::array<Range, 2> spoiled{kNowhere, kNowhere};
  for (int64_t i = 0; i < std::ssize(reaches); ++i) {
    const int64_t source = first_task + i / kPartsPerBand;
    const Range strays = Intersection(reaches[i], owned);
    Range& side = spoiled[source < task ? 0 : 1];
    if (source != task && !IsEmpty(strays)) side = Hull(side, strays);
  }
  // Replaying all that lands there, in order, lets the last duplicate win.
  for (const Range range : spoiled) {
    for (int64_t i = 0; i < std::ssize(reaches); ++i) {
      if (IsEmpty(Intersection(reaches[i], range))) continue;
      int64_t zeroed = range.end;
      Range reach = kNowhere;
      POOLD_RETURN_IF_ERROR(Place(operands,
                                  PartOf(first_task + i / kPartsPerBand, i % kPartsPerBand), range,
                                  zeroed, reach));
    }
  }
  return absl::OkStatus();
}

absl::Status Unpool::Place(const Operands& operands, Range sources, Range owned, int64_t& zeroed,
                           Range& reach) const {
  const auto as = [&]<typename Bits>(Bits /*unused*/) {
    const auto place = convention_ == IndexConvention::kOnnxColumnMajor
                           ? &Unpool::PlaceAs<Bits, Decoding::kColumnMajor>
                       : bands_.inner > 1 || position_weight_ > 1
                           ? &Unpool::PlaceAs<Bits, Decoding::kInterleaved>
                           : &Unpool::PlaceAs<Bits, Decoding::kPlain>;
    return (this->*place)(operands, sources, owned, zeroed, reach);
  };
  if (element_bytes_ == 1) return as(uint8_t{});
  if (element_bytes_ == 2) return as(uint16_t{});
  return element_bytes_ == 4 ? as(uint32_t{}) : as(uint64_t{});
}

template <typename Bits, Unpool::Decoding kDecoding>
absl::Status Unpool::PlaceAs(const Operands& operands, Range sources, Range owned, int64_t& zeroed,
                             Range& reach) const {
  constexpr int64_t kBytes = sizeof(Bits);
  constexpr bool kPlain = kDecoding == Decoding::kPlain;
  std::byte spare_values[kScatterChunk * kBytes];
  std::byte spare_indices[kScatterChunk * sizeof(int64_t)];
  const ExactDivisor divisor(position_weight_);
  const int64_t inner = kPlain ? 1 : bands_.inner;
  const auto plane = static_cast<uint64_t>(bands_.result_item / inner);
  const int64_t channel_weight = numbering_.channel;
  const auto [depth, height, width] = sizes_;
  const FloorDivisor by_depth(depth);
  const FloorDivisor by_slice(depth * height);
  for (int64_t at = sources.begin; at < sources.end;) {
    const int64_t item = at / bands_.pooled_item;
    const int64_t count =
        std::min({kScatterChunk, sources.end - at, (item + 1) * bands_.pooled_item - at});
    const std::byte* const indices =
        operands.indices.Contiguous({at * 8, (at + count) * 8}, spare_indices);
    const std::byte* const values =
        operands.x.Contiguous({at * kBytes, (at + count) * kBytes}, spare_values);
    const int64_t first_index =
        item * inner / channels_ * numbering_.batch + item * inner % channels_ * channel_weight;
    // Targets count from the start of what is owned, so that one comparison passes the usual ones.
    const int64_t first_target = item * bands_.result_item - owned.begin;
    std::byte* const y = operands.y + owned.begin * kBytes;
    int64_t channel = kPlain ? 0 : at % inner;
    int64_t lowest = owned.size();
    for (int64_t i = 0; i < count; ++i) {
      int64_t target = 0;
      for (const auto ready = static_cast<uint64_t>(zeroed - owned.begin); i < count; ++i) {
        const auto index = Get<int64_t>(indices, i);
        const int64_t first = first_index + channel * channel_weight;
        uint64_t position = static_cast<uint64_t>(index) - first;
        if constexpr (kDecoding == Decoding::kInterleaved) position = divisor.Divide(position);
        if (position >= plane) [[unlikely]]
          return BadIndex(at + i, index, first);
        if constexpr (kDecoding == Decoding::kColumnMajor) {
          const auto index_in_plane = static_cast<int64_t>(position);
          const int64_t rest = by_depth.Divide(index_in_plane);
          const int64_t column = by_slice.Divide(index_in_plane);
          position =
              ((index_in_plane - rest * depth) * height + rest - column * height) * width + column;
        }
        target = first_target + static_cast<int64_t>(position) * inner + channel;
        lowest = std::min(lowest, target);
        if constexpr (!kPlain) channel = channel + 1 == inner ? 0 : channel + 1;
        if (static_cast<uint64_t>(target) >= ready) [[unlikely]]
          break;
        Put(y, target, Get<Bits>(values, i));
      }
      if (i == count) break;
      reach.end = std::max(reach.end, owned.begin + target + 1);
      if (target < 0 || target >= owned.size()) continue;
      // Zeroing just ahead of the targets keeps them in the cache.
      const int64_t until = std::min(owned.begin + target + kZeroAheadBytes / kBytes, owned.end);
      std::memset(operands.y + zeroed * kBytes, 0, (until - zeroed) * kBytes);
      zeroed = until;
      Put(y, target, Get<Bits>(values, i));
    }
    reach = Hull(reach, {owned.begin + lowest, zeroed});
    at += count;
  }
  return absl::OkStatus();
}

absl::Status Unpool::BadIndex(int64_t element, int64_t index, int64_t first) const {
  const int64_t last = first + (bands_.result_item / bands_.inner - 1) * position_weight_;
  return Invalid(
      "indices has %d at flat position %d, but as %s that element's plane is numbered %d to %d%s; "
      "check spec.indices and output_shape",
      index, element, Name(convention_), first, last,
      position_weight_ > 1 ? absl::StrFormat(" in steps of %d", position_weight_) : "");
}

}  // namespace poold
