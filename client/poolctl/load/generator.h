// Sends calls on a schedule and measures them.
#ifndef POOLD_CLIENT_POOLCTL_LOAD_GENERATOR_H_
#define POOLD_CLIENT_POOLCTL_LOAD_GENERATOR_H_

#include <memory>
#include <optional>
#include <vector>

#include "client/poolctl/load/measurement.h"
#include "client/poolctl/load/target.h"

namespace poold::ctl {

struct Traffic {
  std::vector<std::unique_ptr<Target>> targets;  // calls take them in turn
  // The only copy: an interrupted run drops it, which cancels the calls still open.
  std::optional<Client> client;
};

// Returns once every call has ended. A deferred signal cuts the run short; none may follow it.
Measurement GenerateLoad(Traffic& traffic, const Schedule& schedule);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_LOAD_GENERATOR_H_
