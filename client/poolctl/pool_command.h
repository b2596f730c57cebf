// `poolctl pool`: from .npy files to .npy files.
#ifndef POOLD_CLIENT_POOLCTL_POOL_COMMAND_H_
#define POOLD_CLIENT_POOLCTL_POOL_COMMAND_H_

#include <string>

#include "client/poolctl/connection.h"
#include "client/poolctl/spec_flags.h"

namespace poold::ctl {

// Paths; empty if not given.
struct PoolFlags {
  std::string input;
  std::string output;
  std::string indices_out;
  std::string indices_in;
  std::string grad;
  bool bfloat16 = false;
};

absl::Status RunPool(const ConnectionFlags& connection, const SpecFlags& spec,
                     const PoolFlags& flags);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_POOL_COMMAND_H_
