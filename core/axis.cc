#include "core/axis.h"

#include <limits>

#include "core/errors.h"

namespace poold {
namespace {

__extension__ using Uint128 = unsigned __int128;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

Int128 FloorDiv(Int128 a, int64_t b) {
  if (b == 1) return a;
  // 128-bit division is a library call.
  if (a >= 0 && a <= kLargest) return static_cast<int64_t>(a) / b;
  return a / b - (a % b < 0 ? 1 : 0);
}

Int128 CeilDivWide(Int128 a, int64_t b) { return FloorDiv(a + b - 1, b); }

Range Clamped(Int128 begin, Int128 end, int64_t size) {
  const auto first = static_cast<int64_t>(std::clamp<Int128>(begin, 0, size));
  return {first, static_cast<int64_t>(std::clamp<Int128>(end, first, size))};
}

// The sum of (slope*i + offset) / divisor over i in 0..count-1, wrapping, in logarithmic time.
Uint128 SumOfQuotients(Uint128 count, Uint128 slope, Uint128 offset, Uint128 divisor) {
  Uint128 sum = 0;
  while (count > 0) {
    sum += count * (count - 1) / 2 * (slope / divisor) + count * (offset / divisor);
    slope %= divisor;
    const Uint128 top = slope * count + offset % divisor;
    count = top / divisor;
    offset = top % divisor;
    std::swap(slope, divisor);
  }
  return sum;
}

// Whether a window that starts in the padding has taps on both sides of the input and none in it.
bool TapsStepOverInput(const Axis& axis) {
  if (axis.dilation <= axis.in) return false;
  // Such a window first lands on its start modulo the dilation. Counts those at or past the end.
  const int64_t windows = std::min(axis.out, CeilDiv(axis.pad_before, axis.stride));
  const Uint128 offset = axis.dilation - axis.pad_before % axis.dilation;
  return SumOfQuotients(windows, axis.stride, offset + (axis.dilation - axis.in), axis.dilation) !=
         SumOfQuotients(windows, axis.stride, offset, axis.dilation);
}

absl::StatusOr<Axis> ReadAxis(const Window& window, size_t index) {
  const auto entry = [&](const Dims& list, int64_t unset) {
    return list.empty() ? unset : list[index];
  };
  const Axis axis{.kernel = window.kernel[index],
                  .stride = entry(window.strides, 1),
                  .dilation = entry(window.dilations, 1),
                  .pad_before = entry(window.pads_before, 0),
                  .pad_after = entry(window.pads_after, 0)};
  if (Int128{axis.kernel - 1} * axis.dilation >= kLargest) {
    return Invalid("kernel[%d] is %d and dilations[%d] is %d, whose extent overflows; shrink them",
                   index, axis.kernel, index, axis.dilation);
  }
  return axis;
}

bool IsSame(AutoPad mode) { return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower; }

void ShareOutPads(AutoPad mode, Axis& axis) {
  const int64_t last_start = (CeilDiv(axis.in, axis.stride) - 1) * axis.stride;
  const int64_t total = std::max<int64_t>(0, last_start - axis.in + axis.extent());
  axis.pad_before = mode == AutoPad::kSameUpper ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

absl::Status CheckEveryWindowHasAnElement(const Axis& axis, size_t index) {
  if (axis.pad_before >= axis.extent()) {
    return Invalid(
        "pads_before[%d] is %d, so the first window (extent %d) holds only padding; use a smaller "
        "pad or a larger kernel",
        index, axis.pad_before, axis.extent());
  }
  if (axis.Start(axis.out - 1) >= axis.in) {
    return Invalid(
        "pads_after[%d] is %d, so the last window (extent %d) holds only padding; use a smaller "
        "pad or a larger kernel",
        index, axis.pad_after, axis.extent());
  }
  if (TapsStepOverInput(axis)) {
    return Invalid(
        "dilations[%d] is %d, so the taps of a window step over all %d elements of that axis; use "
        "a smaller dilation or pad",
        index, axis.dilation, axis.in);
  }
  return absl::OkStatus();
}

}  // namespace

Taps Axis::AdaptiveTaps(int64_t o) const {
  const auto first = static_cast<int64_t>(FloorDiv(Int128{o} * in, out));
  return {first, static_cast<int64_t>(CeilDivWide(Int128{o + 1} * in, out)) - first};
}

Range Axis::InputsOf(Range outputs) const {
  if (adaptive) {
    const Taps last = AdaptiveTaps(outputs.end - 1);
    return {AdaptiveTaps(outputs.begin).first, last.first + last.count};
  }
  return Clamped(Start(outputs.begin), Int128{Start(outputs.end - 1)} + extent(), in);
}

Range Axis::OutputsOf(Range inputs) const {
  if (adaptive) {
    return Clamped(FloorDiv(Int128{inputs.begin} * out, in),
                   CeilDivWide(Int128{inputs.end} * out, in), out);
  }
  return Clamped(CeilDivWide(Int128{inputs.begin} + pad_before - extent() + 1, stride),
                 CeilDivWide(Int128{inputs.end} + pad_before, stride), out);
}

Range Axis::WholeWindowsIn(Range inputs) const {
  if (adaptive) return {};
  return Clamped(CeilDivWide(Int128{inputs.begin} + pad_before, stride),
                 FloorDiv(Int128{inputs.end} + pad_before - extent(), stride) + 1, out);
}

absl::Status CheckWindowEntries(const Window& window) {
  POOLD_RETURN_IF_ERROR(CheckEnum(window.auto_pad, "auto_pad"));
  const struct {
    const char* field;
    const Dims& list;
    int64_t least;
  } lists[] = {{"kernel", window.kernel, 1},
               {"strides", window.strides, 1},
               {"dilations", window.dilations, 1},
               {"pads_before", window.pads_before, 0},
               {"pads_after", window.pads_after, 0}};
  for (const auto& [field, list, least] : lists) {
    for (size_t i = 0; i < list.size(); ++i) {
      if (list[i] < least) {
        return Invalid("%s[%d] is %d; it must be at least %d", field, i, list[i], least);
      }
      if (least == 0 && list[i] != 0 && window.auto_pad != AutoPad::kExplicit) {
        return Invalid("%s[%d] is %d, but auto_pad is %s; drop the pads or make auto_pad explicit",
                       field, i, list[i], Name(window.auto_pad));
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Axis> WindowAxis(const Window& window, size_t index, int64_t in) {
  POOLD_ASSIGN_OR_RETURN(Axis axis, ReadAxis(window, index));
  axis.in = in;
  if (IsSame(window.auto_pad)) ShareOutPads(window.auto_pad, axis);
  const Int128 padded = Int128{in} + axis.pad_before + axis.pad_after;
  if (padded > kLargest) {
    return Invalid(
        "pads_before[%d] is %d and pads_after[%d] is %d, so the padded size overflows; shrink them",
        index, axis.pad_before, index, axis.pad_after);
  }
  const Int128 room = padded - axis.extent();
  Int128 out =
      (window.ceil_mode ? CeilDivWide(room, axis.stride) : FloorDiv(room, axis.stride)) + 1;
  if (window.ceil_mode && (out - 1) * axis.stride >= in + axis.pad_before) --out;
  if (out < 1) {
    return Invalid(
        "kernel[%d] is %d (extent %d with its dilation), but the padded input has only %d elements "
        "on that axis; shrink the kernel or add padding",
        index, axis.kernel, axis.extent(), static_cast<int64_t>(padded));
  }
  axis.out = static_cast<int64_t>(out);
  POOLD_RETURN_IF_ERROR(CheckEveryWindowHasAnElement(axis, index));
  return axis;
}

absl::StatusOr<Axis> AdaptiveAxis(const AdaptiveWindow& window, size_t index, int64_t in) {
  const int64_t out = window.output_size[index];
  if (out < 1) return Invalid("adaptive.output_size[%d] is %d; it must be at least 1", index, out);
  if (in % out == 0) return Axis{.in = in, .out = out, .kernel = in / out, .stride = in / out};
  const int64_t longest = in / out + (in % out == 1 || out % in == 0 ? 1 : 2);
  return Axis{.in = in, .out = out, .kernel = std::min(in, longest), .adaptive = true};
}

Axis GlobalAxis(int64_t in) { return {.in = in, .kernel = in, .stride = in}; }

absl::StatusOr<Axis> UnpoolAxis(const Window& window, size_t index, int64_t pooled) {
  if (IsSame(window.auto_pad)) {
    return Invalid("auto_pad is %s, which leaves max_unpool's result size open; give output_shape",
                   Name(window.auto_pad));
  }
  POOLD_ASSIGN_OR_RETURN(Axis axis, ReadAxis(window, index));
  const Int128 in =
      Int128{pooled - 1} * axis.stride + axis.extent() - axis.pad_before - axis.pad_after;
  if (in < 1) {
    return Invalid(
        "pads_before[%d] is %d and pads_after[%d] is %d, which leaves max_unpool no result; shrink "
        "them or give output_shape",
        index, axis.pad_before, index, axis.pad_after);
  }
  if (in > kLargest) {
    return Invalid("strides[%d] is %d, so max_unpool's result size overflows; shrink it", index,
                   axis.stride);
  }
  axis.in = static_cast<int64_t>(in);
  axis.out = pooled;
  return axis;
}

}  // namespace poold
