// How the two scatters, max_unpool and max_grad, share out their result: each task owns one
// contiguous part of it, so that no two write the same element.
#ifndef POOLD_CORE_BANDS_H_
#define POOLD_CORE_BANDS_H_

#include <algorithm>
#include <cstdint>

#include "core/problem.h"

namespace poold {

// An item is what no window or index leaves: a plane, or in channels-last an image. A task takes
// several small items, or one band of a large item's outermost axis.
struct Bands {
  static constexpr int64_t kTaskBytes = 128 << 10;

  explicit Bands(const Problem& problem) {
    const bool channels_last = problem.spec.layout == Layout::kChannelsLast;
    items = problem.batch * (channels_last ? 1 : problem.channels);
    inner = channels_last ? problem.channels : 1;
    result_item = problem.y.elements() / items;
    pooled_item = problem.IndicesDesc().elements() / items;
    axis = *std::find_if(problem.axes.begin(), problem.axes.end() - 1,
                         [](const Axis& a) { return a.in > 1 || a.out > 1; });
    item_bytes = result_item * SizeOf(problem.y.dtype) + pooled_item * int64_t{sizeof(int64_t)};
    items_per_task = std::max<int64_t>(1, kTaskBytes / item_bytes);
  }

  // Cuts large items into at most `most` bands.
  void Cut(int64_t most) {
    per_item =
        std::clamp<int64_t>(item_bytes / kTaskBytes, 1, std::clamp<int64_t>(most, 1, axis.in));
  }

  int64_t tasks() const { return CeilDiv(items, items_per_task) * per_item; }

  Range ItemsOf(int64_t task) const {
    const int64_t first = task / per_item * items_per_task;
    return {first, std::min(items, first + items_per_task)};
  }

  // A task's even share of `rows`.
  Range RowsOf(int64_t task, int64_t rows) const {
    const Int128 band = task % per_item;
    return {static_cast<int64_t>(band * rows / per_item),
            static_cast<int64_t>((band + 1) * rows / per_item)};
  }

  // The elements of the result, or of the pooled tensor, in `rows` of a task's items.
  Range ResultElements(int64_t task, Range rows) const {
    return Span(task, rows, result_item, axis.in);
  }
  Range PooledElements(int64_t task, Range rows) const {
    return Span(task, rows, pooled_item, axis.out);
  }

  Axis axis;
  int64_t items;
  int64_t inner;
  int64_t result_item;  // elements
  int64_t pooled_item;
  int64_t item_bytes;
  int64_t items_per_task;
  int64_t per_item = 1;

 private:
  Range Span(int64_t task, Range rows, int64_t item, int64_t all_rows) const {
    const Range range = ItemsOf(task);
    return {range.begin * item + rows.begin * (item / all_rows),
            (range.end - 1) * item + rows.end * (item / all_rows)};
  }
};

// Operands that lie in pieces are taken this many elements at a time.
inline constexpr int64_t kScatterChunk = 1024;

}  // namespace poold

#endif  // POOLD_CORE_BANDS_H_
