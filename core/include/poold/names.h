// Enums and lists as text: the one spelling used by messages, flags, files and metrics.
#ifndef POOLD_NAMES_H_
#define POOLD_NAMES_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "poold/spec.h"

namespace poold {

// The words of DataType, Operation, Layout, AutoPad or IndexConvention, such as "float32" or
// "same_upper". Word i names enum number i + 1.
template <typename Enum>
std::span<const absl::string_view> Names();

// Returns the word for `value`, or "unspecified" if it has none.
template <typename Enum>
absl::string_view Name(Enum value) {
  const auto index = static_cast<size_t>(value) - 1;
  return index < Names<Enum>().size() ? Names<Enum>()[index] : "unspecified";
}

// Reads a word in any case, with "-" or "_". The error names `field` and the choices.
template <typename Enum>
absl::StatusOr<Enum> ParseName(absl::string_view text, absl::string_view field);

// Reads integers as people type them: "3,3", "3x3", "3 3", "[3, 3]", "(3,)" or "3".
absl::StatusOr<Dims> ParseDims(absl::string_view text, absl::string_view field);

// Returns, for example, "[1, 3, 224, 224]". Very long lists are cut short.
std::string FormatDims(std::span<const int64_t> dims);

// Returns a caller's text in quotes, escaped and cut short, fit for a message or a log.
std::string Quote(absl::string_view text);

// Reads a size such as "4096", "512MiB", "1.5 GB" or, as Kubernetes writes them, "512Mi" and "1G".
// Units with an "i" are powers of 1024, the others of 1000.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text, absl::string_view field);

// Returns, for example, "256 MiB" or "1.5 GiB".
std::string FormatBytes(int64_t bytes);

// Repeats each one-entry list of the spec's window for all `spatial_axes`.
void BroadcastLists(int64_t spatial_axes, PoolSpec& spec);

}  // namespace poold

#endif  // POOLD_NAMES_H_
