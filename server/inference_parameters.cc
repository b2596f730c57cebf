#include "server/inference_parameters.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/errors.h"

namespace poold {
namespace {

using inference::InferParameter;

// Clients differ in how they type a value, so each is read as its text.
std::string TextOf(const InferParameter& value) {
  switch (value.parameter_choice_case()) {
    case InferParameter::kBoolParam:
      return value.bool_param() ? "true" : "false";
    case InferParameter::kInt64Param:
      return absl::StrCat(value.int64_param());
    case InferParameter::kUint64Param:
      return absl::StrCat(value.uint64_param());
    case InferParameter::kDoubleParam:
      return absl::StrFormat("%.17g", value.double_param());
    default:
      return value.string_param();
  }
}

absl::Status Read(const std::string& name, const std::string& text, Dims& list) {
  POOLD_ASSIGN_OR_RETURN(list, ParseDims(text, name));
  return absl::OkStatus();
}

absl::Status Read(const std::string& name, const std::string& text, bool& flag) {
  if (absl::SimpleAtob(absl::StripAsciiWhitespace(text), &flag)) return absl::OkStatus();
  return Invalid("%s is %s; give true or false", name, Quote(text));
}

absl::Status Read(const std::string& name, const std::string& text, int64_t& number) {
  if (absl::SimpleAtoi(text, &number)) return absl::OkStatus();
  return Invalid("%s is %s; give a whole number", name, Quote(text));
}

absl::Status Read(const std::string& name, const std::string& text, double& number) {
  if (absl::SimpleAtod(text, &number)) return absl::OkStatus();
  return Invalid("%s is %s; give a number", name, Quote(text));
}

template <typename Enum>
absl::Status Read(const std::string& name, const std::string& text, Enum& word) {
  POOLD_ASSIGN_OR_RETURN(word, ParseName<Enum>(text, name));
  return absl::OkStatus();
}

bool IsReserved(const std::string& name) {
  constexpr absl::string_view kReserved[] = {"priority",          "timeout",      "sequence_id",
                                             "sequence_start",    "sequence_end", "headers",
                                             "binary_data_output"};
  return absl::StartsWith(name, "triton_") ||
         std::count(std::begin(kReserved), std::end(kReserved), name) > 0;
}

struct Draft {
  PoolSpec spec;
  Window window;
  bool global = false;
  std::optional<Dims> adaptive;

  absl::Status Set(const std::string& name, const std::string& text) {
    const auto read = [&](auto& field) { return Read(name, text, field); };
    if (name == "layout") return read(spec.layout);
    if (name == "kernel") return read(window.kernel);
    if (name == "strides") return read(window.strides);
    if (name == "dilations") return read(window.dilations);
    if (name == "pads_before") return read(window.pads_before);
    if (name == "pads_after") return read(window.pads_after);
    if (name == "auto_pad") return read(window.auto_pad);
    if (name == "ceil_mode") return read(window.ceil_mode);
    if (name == "global") return read(global);
    if (name == "adaptive") return read(adaptive.emplace());
    if (name == "indices") return read(spec.indices.emplace());
    if (name == "count_include_pad") return read(spec.count_include_pad);
    if (name == "divisor_override") return read(spec.divisor_override.emplace());
    if (name == "p") return read(spec.p.emplace());
    if (name == "output_shape") return read(spec.output_shape);
    return Invalid(
        "the parameter %s is unknown; use layout, kernel, strides, dilations, pads_before, "
        "pads_after, "
        "auto_pad, ceil_mode, global, adaptive, indices, count_include_pad, divisor_override, p or "
        "output_shape",
        Quote(name));
  }
};

}  // namespace

absl::StatusOr<PoolSpec> SpecFromParameters(Operation op, const Parameters& parameters,
                                            int64_t spatial_axes) {
  Draft draft{.spec = {.op = op}};
  for (const auto& [name, value] : parameters) {
    if (IsReserved(name)) continue;
    POOLD_RETURN_IF_ERROR(draft.Set(name, TextOf(value)));
  }
  const bool slides = draft.window != Window{};
  const int windows = static_cast<int>(slides) + static_cast<int>(draft.global) +
                      static_cast<int>(draft.adaptive.has_value());
  if (windows > 1 || (windows == 0 && op != Operation::kMaxUnpool)) {
    return Invalid(
        "the parameters give %d of a window (kernel, strides, ...), global and adaptive; give "
        "exactly one",
        windows);
  }
  if (slides) draft.spec.window = std::move(draft.window);
  if (draft.global) draft.spec.window = GlobalWindow{};
  if (draft.adaptive) draft.spec.window = AdaptiveWindow{*std::move(draft.adaptive)};
  BroadcastLists(std::min<int64_t>(spatial_axes, 3), draft.spec);
  return std::move(draft.spec);
}

absl::Status CheckTensorParameters(const std::string& name, const Parameters& parameters) {
  for (const auto& [key, unused] : parameters) {
    if (absl::StartsWith(key, "binary_data") || IsReserved(key)) continue;
    return Invalid(
        "the parameter %s of %s is not supported; remove it, and send and receive the tensor in "
        "the message",
        Quote(key), name);
  }
  return absl::OkStatus();
}

}  // namespace poold
