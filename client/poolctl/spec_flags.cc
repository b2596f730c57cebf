#include "client/poolctl/spec_flags.h"

#include "core/errors.h"

namespace poold::ctl {
namespace {

absl::StatusOr<Window> MakeWindow(const SpecFlags& flags, int64_t spatial_axes) {
  Window window = flags.window;
  const Dims& pads = flags.pads;
  if (std::ssize(pads) == 2 * spatial_axes) {
    window.pads_before.assign(pads.begin(), pads.begin() + spatial_axes);
    window.pads_after.assign(pads.begin() + spatial_axes, pads.end());
  } else if (pads.size() == 1 || std::ssize(pads) == spatial_axes) {
    window.pads_before = window.pads_after = pads;
  } else if (!pads.empty()) {
    return Invalid(
        "--pads is %s; give one number, one per spatial axis (%d), or all befores and then all "
        "afters (%d)",
        FormatDims(pads), spatial_axes, 2 * spatial_axes);
  }
  return window;
}

}  // namespace

absl::StatusOr<Problem> MakeProblem(const SpecFlags& flags, TensorDesc x, absl::string_view what) {
  if (!flags.axes) {
    return Invalid(
        "--layout is missing; give channels_first, channels_last or axis letters such as NCHW, "
        "HWC or DHW");
  }
  PoolSpec spec = flags.spec;
  spec.layout = flags.axes->layout();
  POOLD_ASSIGN_OR_RETURN(x.shape, flags.axes->ToFullRank(x.shape, what));
  if (!spec.output_shape.empty()) {
    POOLD_ASSIGN_OR_RETURN(spec.output_shape,
                           flags.axes->ToFullRank(spec.output_shape, "--output-shape"));
  }
  const int64_t spatial_axes = std::ssize(x.shape) - 2;
  if (flags.global) {
    spec.window = GlobalWindow{};
  } else if (!flags.adaptive.empty()) {
    spec.window = AdaptiveWindow{flags.adaptive};
  } else if (!flags.window.kernel.empty()) {
    POOLD_ASSIGN_OR_RETURN(spec.window, MakeWindow(flags, spatial_axes));
  } else if (spec.op != Operation::kMaxUnpool) {
    return Invalid("there is no window; give --kernel, --global or --adaptive");
  }
  BroadcastLists(spatial_axes, spec);
  return Problem::Create(spec, x);
}

}  // namespace poold::ctl
