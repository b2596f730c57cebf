// Puts the server together, and takes it through its life.
#ifndef POOLD_SERVER_SERVER_H_
#define POOLD_SERVER_SERVER_H_

#include "absl/status/status.h"
#include "server/options.h"

namespace poold {

// Serves until SIGTERM or SIGINT, and drains. Call before any other thread starts. An error means
// that the server could not start.
absl::Status RunServer(const ServerOptions& options);

}  // namespace poold

#endif  // POOLD_SERVER_SERVER_H_
