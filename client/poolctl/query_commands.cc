#include "client/poolctl/query_commands.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "client/poolctl/npy_reader.h"
#include "client/poolctl/terminal.h"
#include "core/errors.h"

namespace poold::ctl {
namespace {

using Json = nlohmann::ordered_json;

std::string ForPeople(const std::string& key, const Json& value) {
  if (value.is_string()) return Printable(value.get<std::string>());
  if (value.is_array()) return FormatDims(value.get<Dims>());
  return absl::EndsWith(key, "_bytes")
             ? absl::StrFormat("%s (%s)", value.dump(), FormatBytes(value.get<int64_t>()))
             : value.dump();
}

absl::Status Print(const Json& answer, bool as_json) {
  if (as_json) {
    absl::PrintF("%s\n", answer.dump());
  } else {
    for (const auto& field : answer.items()) {
      absl::PrintF("%s: %s\n", field.key(), ForPeople(field.key(), field.value()));
    }
  }
  return std::fflush(stdout) == 0 ? absl::OkStatus() : FileError("write", "standard output");
}

}  // namespace

absl::Status RunShape(const ConnectionFlags& connection, const SpecFlags& spec,
                      const ShapeFlags& flags, bool as_json) {
  NpyHeader header{.desc = flags.x};
  std::string what = "--shape";
  if (!flags.input.empty()) {
    POOLD_ASSIGN_OR_RETURN(const NpyReader reader, NpyReader::Open(flags.input, flags.bfloat16));
    header = reader.header();
    what = reader.name();
  } else if (flags.x.shape.empty()) {
    return Invalid("there is no input; give a .npy file or --shape");
  }
  POOLD_ASSIGN_OR_RETURN(const Problem problem, MakeProblem(spec, header.desc, what));
  absl::StatusOr<InferredShape> shape = problem.Shape();
  if (!flags.offline) {
    POOLD_ASSIGN_OR_RETURN(const Client client, connection.ConnectImpatiently());
    shape = client.InferShape(problem.spec, problem.x);
    if (!shape.ok()) return connection.Explain(shape.status());
  }
  return Print({{"shape", spec.axes->ToGivenRank(shape->y.shape)},
                {"dtype", header.is_bool() ? "bool" : std::string(Name(shape->y.dtype))},
                {"pads_before", shape->pads_before},
                {"pads_after", shape->pads_after}},
               as_json);
}

absl::Status RunInfo(const ConnectionFlags& connection, bool as_json) {
  POOLD_ASSIGN_OR_RETURN(const Client client, connection.ConnectImpatiently());
  const absl::StatusOr<ServerInfo> info = client.GetServerInfo();
  if (!info.ok()) return connection.Explain(info.status());
  return Print({{"version", info->version},
                {"simd_target", info->simd_target},
                {"threads", info->threads},
                {"max_message_bytes", info->max_message_bytes},
                {"memory_budget_bytes", info->memory_budget_bytes},
                {"max_batch_items", info->max_batch_items},
                {"shared_memory", info->shared_memory}},
               as_json);
}

}  // namespace poold::ctl
