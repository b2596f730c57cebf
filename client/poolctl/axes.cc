#include "client/poolctl/axes.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/errors.h"

namespace poold::ctl {

absl::StatusOr<Axes> Axes::Parse(absl::string_view text, absl::string_view flag) {
  Axes axes;
  if (const auto named = ParseName<Layout>(text, flag); named.ok()) {
    axes.layout_ = *named;
    return axes;
  }
  axes.letters_ = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text));
  absl::string_view spatial = axes.letters_;
  axes.has_batch_ = absl::ConsumePrefix(&spatial, "N") || absl::ConsumePrefix(&spatial, "B");
  const bool first = absl::ConsumePrefix(&spatial, "C");
  const bool last = !first && absl::ConsumeSuffix(&spatial, "C");
  axes.has_channels_ = first || last;
  axes.layout_ = last ? Layout::kChannelsLast : Layout::kChannelsFirst;
  if (spatial.empty() || spatial.size() > 3 ||
      spatial.find_first_not_of("DHWLTXYZ") != absl::string_view::npos ||
      std::set(spatial.begin(), spatial.end()).size() != spatial.size()) {
    return Invalid(
        "%s is %s; use channels_first, channels_last or axis letters such as NCHW, HWC or DHW (N "
        "first, C before or after 1 to 3 spatial axes)",
        flag, Quote(text));
  }
  return axes;
}

absl::StatusOr<Dims> Axes::ToFullRank(Dims shape, absl::string_view what) const {
  if (letters_.empty() && shape.size() < 3) {
    return Invalid(
        "%s has the shape %s, but --layout %s needs batch, channel and spatial axes; name the axes "
        "instead, as in --layout HW",
        what, FormatDims(shape), Name(layout_));
  }
  if (!letters_.empty() && shape.size() != letters_.size()) {
    return Invalid("%s has the shape %s, but --layout %s names %d axes; give one letter for each",
                   what, FormatDims(shape), letters_, letters_.size());
  }
  if (!has_batch_) shape.insert(shape.begin(), 1);
  if (!has_channels_) shape.insert(shape.begin() + 1, 1);
  return shape;
}

Dims Axes::ToGivenRank(Dims shape) const {
  if (!has_channels_) shape.erase(shape.begin() + 1);
  if (!has_batch_) shape.erase(shape.begin());
  return shape;
}

}  // namespace poold::ctl
