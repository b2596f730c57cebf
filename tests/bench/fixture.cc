#include "tests/bench/fixture.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/errors.h"

namespace poold::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr uint64_t kInputSeed = 1;

std::span<std::byte> DataOf(const std::optional<Tensor>& tensor) {
  return tensor ? tensor->data() : std::span<std::byte>();
}

template <typename Enum>
std::string Word(Enum value) {
  return std::string(Name(value));
}

Json WindowJson(const Window& window) {
  Json json = {{"kernel", window.kernel}};
  if (!window.strides.empty()) json["strides"] = window.strides;
  if (!window.dilations.empty()) json["dilations"] = window.dilations;
  if (!window.pads_before.empty()) json["pads_before"] = window.pads_before;
  if (!window.pads_after.empty()) json["pads_after"] = window.pads_after;
  if (window.auto_pad != AutoPad::kExplicit) json["auto_pad"] = Word(window.auto_pad);
  if (window.ceil_mode) json["ceil_mode"] = true;
  return json;
}

}  // namespace

absl::StatusOr<Fixture> Fixture::Create(const Workload& workload, bool nan) {
  POOLD_ASSIGN_OR_RETURN(const InferredShape shape, InferShape(workload.spec, workload.x));
  Fixture fixture{.workload = workload, .outputs = {.y = Tensor(shape.y)}};
  if (ReturnsIndices(workload.spec)) {
    fixture.outputs.indices = Tensor({DataType::kInt64, shape.y.shape});
  }
  POOLD_ASSIGN_OR_RETURN(fixture.inputs, MakeInputs(workload, kInputSeed));
  // All ones is a NaN in every floating-point type.
  if (nan && IsFloat(workload.x.dtype)) std::ranges::fill(fixture.inputs.x.data(), std::byte{0xFF});
  // Faults the pages in, and hides what an earlier owner of this memory computed.
  std::ranges::fill(fixture.outputs.y.data(), std::byte{0x55});
  std::ranges::fill(DataOf(fixture.outputs.indices), std::byte{0x55});
  return fixture;
}

Buffers Fixture::buffers() const {
  return {.x = inputs.x.data(),
          .indices = DataOf(inputs.indices),
          .grad = DataOf(inputs.grad),
          .y = outputs.y.data(),
          .y_indices = DataOf(outputs.indices)};
}

std::string FormatWorkload(const Workload& workload) {
  const PoolSpec& spec = workload.spec;
  Json json = {{"name", workload.name},
               {"op", Word(spec.op)},
               {"dtype", Word(workload.x.dtype)},
               {"layout", Word(spec.layout)},
               {"shape", workload.x.shape}};
  if (const auto* window = std::get_if<Window>(&spec.window)) json["window"] = WindowJson(*window);
  if (std::holds_alternative<GlobalWindow>(spec.window)) json["global"] = true;
  if (const auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window)) {
    json["adaptive"] = adaptive->output_size;
  }
  if (spec.indices) json["indices"] = Word(*spec.indices);
  if (spec.count_include_pad) json["count_include_pad"] = true;
  if (spec.divisor_override) json["divisor_override"] = *spec.divisor_override;
  if (spec.p) json["p"] = *spec.p;
  if (!spec.output_shape.empty()) json["output_shape"] = spec.output_shape;
  return json.dump();
}

}  // namespace poold::bench
