// `poolctl shape` and `poolctl info`: questions that need no tensor data.
#ifndef POOLD_CLIENT_POOLCTL_QUERY_COMMANDS_H_
#define POOLD_CLIENT_POOLCTL_QUERY_COMMANDS_H_

#include <string>

#include "client/poolctl/connection.h"
#include "client/poolctl/spec_flags.h"

namespace poold::ctl {

struct ShapeFlags {
  // Either a file or a description.
  std::string input;
  bool bfloat16 = false;
  TensorDesc x{DataType::kFloat32, {}};
  bool offline = false;
};

absl::Status RunShape(const ConnectionFlags& connection, const SpecFlags& spec,
                      const ShapeFlags& flags, bool as_json);

absl::Status RunInfo(const ConnectionFlags& connection, bool as_json);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_QUERY_COMMANDS_H_
