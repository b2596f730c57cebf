#include "core/divisors.h"

#include <algorithm>

namespace poold {

double Divisors::Count(int dim, int64_t o) const {
  const std::optional<Axis>& axis = space_.counted[dim];
  if (!axis) return 1;
  return static_cast<double>(space_.count_pads ? axis->PaddedCount(o) : axis->TapsOf(o).count);
}

void Divisors::Prepare(const Box& outputs) {
  uniform_ = space_.fixed_divisor;
  varies_ = false;
  // Where counts do not vary, only the tile's size matters; such ranges are moved below zero.
  Box key;
  for (int dim = 0; dim < kDims; ++dim) {
    key[dim] = {-outputs[dim].size(), 0};
    const std::optional<Axis>& axis = space_.counted[dim];
    if (!axis) continue;
    const Range whole = axis->WholeWindowsIn({0, axis->in});
    if (whole.begin <= outputs[dim].begin && outputs[dim].end <= whole.end) {
      uniform_ *= static_cast<double>(axis->kernel);
    } else {
      key[dim] = outputs[dim];
      varies_ = true;
    }
  }
  key[kOuter].begin = std::min(key[kOuter].begin, tabled_[kOuter].begin);
  if (!varies_ || key == tabled_) return;
  tabled_ = key;
  if (entry_bytes_ == sizeof(float)) {
    Fill(outputs, reinterpret_cast<float*>(table_));
  } else {
    Fill(outputs, reinterpret_cast<double*>(table_));
  }
}

// Builds a row, then a plane from that, and so on: each part scales the first.
template <typename Entry>
void Divisors::Fill(const Box& outputs, Entry* table) const {
  const Range columns = outputs[kWidth];
  const int64_t pixel = outputs[kInner].size();
  const std::optional<Axis>& width = space_.counted[kWidth];
  const Range whole = width ? width->WholeWindowsIn({0, width->in}) : columns;
  for (int64_t o = columns.begin; o < columns.end;) {
    const int64_t alike =
        o >= whole.begin && o < whole.end ? std::min(whole.end, columns.end) - o : 1;
    std::fill_n(table + (o - columns.begin) * pixel, alike * pixel,
                static_cast<Entry>(space_.fixed_divisor * Count(kWidth, o)));
    o += alike;
  }
  int64_t part = columns.size() * pixel;
  for (int dim = kHeight; dim >= 0; --dim) {
    const int64_t parts = dim == kOuter ? tabled_[kOuter].size() : outputs[dim].size();
    for (int64_t i = parts - 1; i >= 0; --i) {
      const auto count = static_cast<Entry>(Count(dim, outputs[dim].begin + i));
      if (i == 0 && count == 1) break;
      std::transform(table, table + part, table + i * part, [&](Entry e) { return e * count; });
    }
    part *= parts;
  }
}

}  // namespace poold
