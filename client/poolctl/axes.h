// The meaning of a file's axes. The service always wants a batch and a channel axis; a file need
// not have them.
#ifndef POOLD_CLIENT_POOLCTL_AXES_H_
#define POOLD_CLIENT_POOLCTL_AXES_H_

#include <string>

#include "absl/status/statusor.h"
#include "poold/spec.h"

namespace poold::ctl {

class Axes {
 public:
  // Reads channels_first, channels_last or axis letters such as NCHW, hwc or DHW.
  static absl::StatusOr<Axes> Parse(absl::string_view text, absl::string_view flag);

  Layout layout() const { return layout_; }

  // Adds the missing axes, with size 1. `what` names the shape in an error.
  absl::StatusOr<Dims> ToFullRank(Dims shape, absl::string_view what) const;
  // Undoes ToFullRank.
  Dims ToGivenRank(Dims shape) const;

 private:
  Layout layout_{};
  std::string letters_;  // empty if the layout was given by name
  bool has_batch_ = true;
  bool has_channels_ = true;
};

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_AXES_H_
