// One try of PoolStream, which writes the input while it reads the result.
#ifndef POOLD_CLIENT_STREAM_CALL_H_
#define POOLD_CLIENT_STREAM_CALL_H_

#include <atomic>

#include "client/connections.h"
#include "core/problem.h"
#include "core/rope.h"

namespace poold::internal {

struct StreamJob {
  const Problem& problem;
  const StreamIo& io;
  Bytes x;  // sent from where it lies, if `io` has no read_x
  int64_t chunk_bytes;
  absl::Duration patience;  // for each wait on the server
  absl::Time deadline;
  const std::atomic<bool>& cancelled;
};

// Returns once gRPC has let go of `job.x`.
Outcome TryStream(Connections& connections, const StreamJob& job);

}  // namespace poold::internal

#endif  // POOLD_CLIENT_STREAM_CALL_H_
