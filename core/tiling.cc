#include "core/tiling.h"

#include <algorithm>

#include "core/kernels/stencil.h"

namespace poold {
namespace {

// A task takes some microseconds, of which starting it is a small part.
constexpr int64_t kSmallestTaskBytes = 128 << 10;
constexpr int64_t kTaskBytes = 512 << 10;
// Scratch that a tile aims for, and past which it accepts short runs and more repeated work.
// Fitting the first-level cache gains less than the many more tiles would cost.
constexpr int64_t kTileBytes = 64 << 10;
constexpr int64_t kLargeTileBytes = 128 << 10;
constexpr int64_t kFewestTapsPerSlice = 64;

// Neighbouring boxes both read the inputs that their windows share. A box that is `ratio` times
// that overlap repeats about one part in `ratio`.
int64_t LeastExtent(const Axis& axis, int64_t ratio) {
  return std::max<int64_t>(1, std::min(axis.Overlap(), axis.out) * ratio);
}

// Shrinks the outermost dimensions first, none below `least`, until `bytes(size) <= limit`.
template <class Bytes>
void Shrink(Sizes& size, const Sizes& least, int64_t limit, Bytes bytes) {
  for (int dim = 0; dim < kDims && bytes(size) > limit; ++dim) {
    const int64_t whole = size[dim];
    int64_t fits = std::min(least[dim], whole);
    for (int64_t too_large = whole; too_large - fits > 1;) {
      size[dim] = fits + (too_large - fits) / 2;
      (bytes(size) <= limit ? fits : too_large) = size[dim];
    }
    // Equal parts, an even number if they are few; of channels, in whole vectors.
    const int64_t unit = dim == kInner ? 32 : 1;
    int64_t parts = CeilDiv(whole, fits);
    if (parts > 1 && parts < 16) parts += parts % 2;
    size[dim] = std::min(whole, CeilDiv(CeilDiv(whole, parts), unit) * unit);
    if (fits > least[dim]) return;
  }
}

// Runs shorter than these would waste the prefetchers, or lanes.
Sizes LeastSizes(const Space& space, int64_t ratio, int64_t element_bytes, int64_t row_bytes,
                 int64_t pixel_bytes) {
  const Axis& width = space.axes[kWidth];
  const int64_t input_per_output =
      space.out[kInner] * element_bytes * std::max<int64_t>(1, width.in / width.out);
  return {1, LeastExtent(space.axes[kDepth], ratio), LeastExtent(space.axes[kHeight], ratio),
          std::max(LeastExtent(width, ratio), row_bytes / input_per_output),
          pixel_bytes / element_bytes};
}

// The outermost axis that is pooled.
Dim LeadOf(const Space& space) {
  int dim = kDepth;
  while (dim < kInner && space.axes[dim].IsIdentity()) ++dim;
  return static_cast<Dim>(dim);
}

// The span of a box of `size` that takes all of the axes inside `lead`.
int64_t RowElements(const Sizes& size, const Sizes& steps, Dim lead) {
  return (size[kOuter] - 1) * steps[kOuter] + size[lead] * steps[lead];
}

}  // namespace

Tiling::Tiling(const Space& space, int64_t input_bytes, int64_t lane_bytes, int64_t output_bytes,
               int64_t held_input_bytes)
    : task_(space.out) {
  CutTasks(space, input_bytes, output_bytes, held_input_bytes);
  for (int dim = 0; dim < kDims; ++dim) counts_[dim] = CeilDiv(space.out[dim], task_[dim]);
  SliceWindows(space, lane_bytes);
}

void Tiling::CutTasks(const Space& space, int64_t input_bytes, int64_t output_bytes,
                      int64_t held_input_bytes) {
  const auto bytes = [&](const Sizes& size) {
    return Volume(space.InputSizes(size)) * input_bytes + Volume(size) * output_bytes;
  };
  // About four tasks at least, so that two threads end together.
  const int64_t target = std::clamp(bytes(task_) / 15 * 4, kSmallestTaskBytes, kTaskBytes);
  const auto least = [&](int64_t ratio, int64_t pixel_bytes = 4096) {
    Sizes sizes = LeastSizes(space, ratio, input_bytes, 8192, pixel_bytes);
    // Stencils take whole pixels.
    if (space.axes[kWidth].kernel <= kernels::kMostStencilTaps &&
        !space.axes[kHeight].IsIdentity()) {
      sizes[kInner] = space.out[kInner];
    }
    return sizes;
  };
  // The larger a task would be, the more repeated work a cut is worth.
  for (const auto& [ratio, limit] :
       {std::pair{8, target}, {3, 4 * kTaskBytes}, {1, 64 * kTaskBytes}}) {
    Shrink(task_, least(ratio), limit, bytes);
  }
  if (task_ == space.out && bytes(task_) > 2 * kSmallestTaskBytes) {
    Shrink(task_, least(2, 512), bytes(task_) / 4 * 3,
           bytes);  // a second thread is worth more still
  }
  const Dim lead = LeadOf(space);
  Sizes thinnest = task_;
  thinnest[kOuter] = 1;
  thinnest[lead] = lead == kWidth ? least(1)[kWidth] : 1;
  Shrink(task_, thinnest, held_input_bytes, [&](const Sizes& size) {
    return RowElements(space.InputSizes(size), space.in_steps, lead) * input_bytes;
  });
}

void Tiling::SliceWindows(const Space& space, int64_t lane_bytes) {
  const Sizes inputs = space.InputSizes(task_);
  const int64_t bytes = Volume(inputs) * lane_bytes;
  if (bytes <= kTaskBytes * (output_boxes() < 8 ? 1 : 2)) return;
  Sizes taps{1, 1, 1, 1, 1};
  for (int dim = kDepth; dim <= kWidth; ++dim) {
    // Slices of overlapping windows would leave more partial results than there are inputs.
    const Axis& axis = space.axes[dim];
    if (task_[dim] == 1 && axis.Overlap() <= 1) taps[dim] = std::min(axis.kernel, inputs[dim]);
  }
  int64_t wanted = std::min(CeilDiv(bytes, kTaskBytes / 2), Volume(taps) / kFewestTapsPerSlice);
  for (int dim = kDepth; dim <= kWidth && wanted > 1; ++dim) {
    slices_[dim] = std::min(wanted, taps[dim]);
    wanted /= slices_[dim];
  }
}

Sizes Tiling::TileSize(const Space& space, const Passes& passes,
                       const kernels::Arithmetic& arithmetic) const {
  const bool lifts = arithmetic.lift != nullptr;
  const int64_t lane_bytes = arithmetic.reducer->lane_bytes;
  const auto scratch = [&](const Sizes& outputs) {
    Sizes size = SlicedInputs(space, outputs);
    int64_t lanes = lifts ? Volume(size) : 0;
    for (const Pass& pass : passes) {
      if (pass.method == Method::kSlide) {
        // Padded rows, unless the pass before has made them, and two buffers for levels.
        const Axis& axis = space.axes[kWidth];
        const bool pads =
            pass.levels.size() > 1 || axis.WholeWindowsIn({0, axis.in}).size() < axis.out;
        const int64_t copies =
            (pads && &pass == &passes[0] ? 1 : 0) +
            (pass.at_once ? 0 : std::min<int64_t>(std::ssize(pass.levels) - 1, 2));
        lanes += Volume(size) * copies;
      }
      size = SizeAfter(pass, size, outputs);
      if (&pass != &passes.back() || arithmetic.finish != nullptr) lanes += Volume(size);
    }
    return lanes * lane_bytes;
  };
  const bool stencil = std::any_of(passes.begin(), passes.end(), [](const Pass& pass) {
    return pass.method == Method::kStencil;
  });
  // A scan straight from the input starts afresh after this many rows anyway.
  const Pass& first = passes[0];
  const Axis& height = space.axes[kHeight];
  const bool scans_rows = !lifts && task_[kHeight] > 2 * CeilDiv(height.kernel, height.stride) &&
                          first.method == Method::kScan && first.dim == kHeight &&
                          height.dilation == 1;
  const int64_t period = scans_rows ? CeilDiv(height.kernel, height.stride) : 1;
  const auto least = [&](int64_t ratio, int64_t row_bytes, int64_t pixel_bytes) {
    Sizes sizes = LeastSizes(space, ratio, lane_bytes, row_bytes, pixel_bytes);
    // A first fold straight from the input repeats no work, however its axis is cut.
    if (!lifts && first.method == Method::kFold && first.dim != kWidth) sizes[first.dim] = 1;
    if (scans_rows) sizes[kHeight] = period;
    if (stencil) sizes[kInner] = task_[kInner];
    return sizes;
  };
  Sizes tile = task_;
  Shrink(tile, least(8, 8 << 10, 16 << 10), kTileBytes, scratch);
  // It is much slower on parts of rows.
  Shrink(tile, least(4, 1024, 512), (scans_rows ? 2 : 1) * kLargeTileBytes, scratch);
  if (tile[kHeight] < task_[kHeight])
    tile[kHeight] = std::min(task_[kHeight], std::max(period, tile[kHeight] / period * period));
  return tile;
}

Sizes Tiling::SlicedInputs(const Space& space, const Sizes& outputs) const {
  Sizes inputs = space.InputSizes(outputs);
  for (int dim = kDepth; dim <= kWidth; ++dim) inputs[dim] = CeilDiv(inputs[dim], slices_[dim]);
  return inputs;
}

Range Tiling::OutputsAt(const Space& space, int dim, int64_t index) const {
  return PartOf(dim, {0, space.out[dim]}, task_[dim], counts_[dim], index);
}

Box Tiling::OutputBoxAt(const Space& space, int64_t index) const {
  Box box;
  for (int dim = kInner; dim >= 0; index /= counts_[dim--]) {
    box[dim] = OutputsAt(space, dim, index % counts_[dim]);
  }
  return box;
}

TaskRows Tiling::Rows(const Space& space) const {
  const Dim lead = LeadOf(space);
  // Overlapping windows are read again, slices and all.
  const Sizes inputs = space.axes[lead].Overlap() > 0 && counts_[lead] > 1
                           ? space.InputSizes(task_)
                           : SlicedInputs(space, task_);
  return {counts_[kOuter] * counts_[lead] * slices_[lead],
          RowElements(inputs, space.in_steps, lead), RowElements(task_, space.out_steps, lead)};
}

TaskRow Tiling::RowAt(const Space& space, int64_t index) const {
  const Dim lead = LeadOf(space);
  const int64_t width = tasks() / (counts_[kOuter] * counts_[lead] * slices_[lead]);
  const auto span = [&](const Box& box, const Sizes& steps) {
    const int64_t begin = box[kOuter].begin * steps[kOuter] + box[lead].begin * steps[lead];
    return Range{begin, begin + RowElements(SizesOf(box), steps, lead)};
  };
  const auto inputs_from = [&](int64_t row) {
    if (row * width >= tasks()) return space.out[kOuter] * space.in_steps[kOuter];
    return span(TaskAt(space, row * width).inputs, space.in_steps).begin;
  };
  const Task first = TaskAt(space, index * width);
  const int64_t next_window = (index / slices_[lead] + 1) * slices_[lead];
  return {.tasks = {index * width, (index + 1) * width},
          .input_end = span(first.inputs, space.in_steps).end,
          .keep_from = std::min(inputs_from(index + 1), inputs_from(next_window)),
          .output = slices() > 1 ? Range{} : span(first.outputs, space.out_steps)};
}

Task Tiling::TaskAt(const Space& space, int64_t index) const {
  const auto take = [&](int64_t count) {
    return count == 1 ? 0 : std::exchange(index, index / count) % count;
  };
  Task task{};
  int64_t inner_slices = 1;
  for (int dim = kInner; dim >= 0; --dim) {
    const int64_t slice = take(slices_[dim]);
    task.outputs[dim] = OutputsAt(space, dim, take(counts_[dim]));
    Range& inputs = task.inputs[dim] = space.axes[dim].InputsOf(task.outputs[dim]);
    if (slices_[dim] == 1) continue;
    // A window at an edge is shorter, so that some of its slices may be empty.
    const auto cut = [&, whole = inputs](int64_t i) {
      return whole.begin + static_cast<int64_t>(Int128{whole.size()} * i / slices_[dim]);
    };
    inputs = {cut(slice), cut(slice + 1)};
    task.slice += slice * inner_slices;
    inner_slices *= slices_[dim];
  }
  return task;
}

}  // namespace poold
