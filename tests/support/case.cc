#include "tests/support/case.h"

#include "absl/strings/str_cat.h"
#include "poold/names.h"

namespace poold::test {

Request Case::request() const {
  Request request{spec, x.view()};
  if (indices) request.indices = indices->view();
  if (grad) request.grad = grad->view();
  return request;
}

std::string Describe(const TensorDesc& desc) {
  return absl::StrCat(Name(desc.dtype), FormatDims(desc.shape));
}

std::string Describe(const PoolSpec& spec, const TensorDesc& x) {
  std::string text = absl::StrCat(Name(spec.op), " ", Name(spec.layout), " x=", Describe(x));
  const auto add_list = [&](const char* field, const Dims& list) {
    if (!list.empty()) absl::StrAppend(&text, " ", field, "=", FormatDims(list));
  };
  if (const auto* window = std::get_if<Window>(&spec.window)) {
    add_list("kernel", window->kernel);
    add_list("strides", window->strides);
    add_list("dilations", window->dilations);
    add_list("pads_before", window->pads_before);
    add_list("pads_after", window->pads_after);
    absl::StrAppend(&text, " auto_pad=", Name(window->auto_pad));
    if (window->ceil_mode) text += " ceil_mode";
  } else if (const auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window)) {
    add_list("adaptive", adaptive->output_size);
  } else if (std::holds_alternative<GlobalWindow>(spec.window)) {
    text += " global";
  }
  if (spec.indices) absl::StrAppend(&text, " indices=", Name(*spec.indices));
  if (spec.count_include_pad) text += " count_include_pad";
  if (spec.divisor_override) absl::StrAppend(&text, " divisor_override=", *spec.divisor_override);
  if (spec.p) absl::StrAppend(&text, " p=", *spec.p);
  add_list("output_shape", spec.output_shape);
  return text;
}

std::string Describe(const Case& c) {
  return absl::StrCat(c.name, c.name.empty() ? "" : ": ", Describe(c.spec, c.x.desc()));
}

}  // namespace poold::test
