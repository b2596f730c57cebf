#include "poold/names.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/errors.h"

namespace poold {
namespace {

constexpr auto Words(DataType /*unused*/) {
  return std::to_array<absl::string_view>({"float16", "bfloat16", "float32", "float64", "int8",
                                           "uint8", "int16", "uint16", "int32", "int64"});
}
constexpr auto Words(Operation /*unused*/) {
  return std::to_array<absl::string_view>({"max", "average", "lp", "max_unpool", "max_grad"});
}
constexpr auto Words(Layout /*unused*/) {
  return std::to_array<absl::string_view>({"channels_first", "channels_last"});
}
constexpr auto Words(AutoPad /*unused*/) {
  return std::to_array<absl::string_view>({"explicit", "valid", "same_upper", "same_lower"});
}
constexpr auto Words(IndexConvention /*unused*/) {
  return std::to_array<absl::string_view>(
      {"per_plane", "onnx_row_major", "onnx_column_major", "tensorflow", "tensorflow_with_batch"});
}

}  // namespace

template <typename Enum>
std::span<const absl::string_view> Names() {
  static constexpr auto kWords = Words(Enum{});
  return kWords;
}

template <typename Enum>
absl::StatusOr<Enum> ParseName(absl::string_view text, absl::string_view field) {
  const std::string word =
      absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)), {{"-", "_"}});
  const auto names = Names<Enum>();
  const auto found = std::find(names.begin(), names.end(), word);
  if (found != names.end()) return static_cast<Enum>(found - names.begin() + 1);
  return Invalid("%s is %s; use one of %s", field, Quote(text), absl::StrJoin(names, ", "));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define POOLD_INSTANTIATE(Enum)                              \
  template std::span<const absl::string_view> Names<Enum>(); \
  template absl::StatusOr<Enum> ParseName<Enum>(absl::string_view, absl::string_view)
// NOLINTEND(bugprone-macro-parentheses)
POOLD_INSTANTIATE(DataType);
POOLD_INSTANTIATE(Operation);
POOLD_INSTANTIATE(Layout);
POOLD_INSTANTIATE(AutoPad);
POOLD_INSTANTIATE(IndexConvention);

absl::StatusOr<Dims> ParseDims(absl::string_view text, absl::string_view field) {
  const auto refuse = [&] {
    return Invalid("%s is %s; give whole numbers, such as 3,3 or 3", field, Quote(text));
  };
  constexpr size_t kLongestList = 256;
  if (text.size() > kLongestList) return refuse();
  absl::string_view list = absl::StripAsciiWhitespace(text);
  for (const absl::string_view pair : {"[]", "()", "{}"}) {
    if (list.size() >= 2 && list.front() == pair[0] && list.back() == pair[1]) {
      list = absl::StripAsciiWhitespace(list.substr(1, list.size() - 2));
    }
  }
  absl::ConsumeSuffix(&list, ",");
  const std::string commas = absl::StrReplaceAll(list, {{"x", ","}, {"X", ","}, {"×", ","}});
  Dims dims;
  for (const absl::string_view part : absl::StrSplit(commas, ',')) {
    if (absl::StripAsciiWhitespace(part).empty()) return refuse();
    for (const absl::string_view number : absl::StrSplit(part, ' ', absl::SkipWhitespace())) {
      if (!absl::SimpleAtoi(number, &dims.emplace_back())) return refuse();
    }
  }
  return dims;
}

std::string FormatDims(std::span<const int64_t> dims) {
  const auto shown = dims.first(std::min<size_t>(dims.size(), 8));
  return absl::StrCat("[", absl::StrJoin(shown, ", "), shown.size() < dims.size() ? ", ...]" : "]");
}

std::string Quote(absl::string_view text) {
  constexpr size_t kLongest = 64;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "...\"" : "\"");
}

absl::StatusOr<int64_t> ParseBytes(absl::string_view text, absl::string_view field) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view number = lower;
  absl::ConsumeSuffix(&number, "b");
  const bool binary = absl::ConsumeSuffix(&number, "i");
  const size_t power = number.empty() ? 0 : absl::string_view("kmgt").find(number.back()) + 1;
  if (power > 0) number.remove_suffix(1);
  if (double value = 0; absl::SimpleAtod(number, &value) && (power > 0 || !binary)) {
    value *= std::pow(binary ? 1024 : 1000, power);
    if (value >= 0 && value < 0x1p62) return std::llround(value);
  }
  return Invalid("%s is %s; give a size such as 512MiB or 2GiB", field, Quote(text));
}

std::string FormatBytes(int64_t bytes) {
  auto value = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB", "GiB", "TiB", "PiB"}) {
    if (value < 1024) return absl::StrFormat("%.4g %s", value, unit);
    value /= 1024;
  }
  return absl::StrFormat("%.4g EiB", value);
}

void BroadcastLists(int64_t spatial_axes, PoolSpec& spec) {
  const auto broadcast = [&](Dims& list) {
    if (list.size() == 1 && spatial_axes > 1) list.resize(spatial_axes, list.front());
  };
  if (auto* window = std::get_if<Window>(&spec.window)) {
    for (Dims* list : {&window->kernel, &window->strides, &window->dilations, &window->pads_before,
                       &window->pads_after}) {
      broadcast(*list);
    }
  } else if (auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window)) {
    broadcast(adaptive->output_size);
  }
}

}  // namespace poold
