// PoolStream: runs a plan row by row as its input arrives, holding only what open windows need.
#ifndef POOLD_SERVER_POOL_STREAM_H_
#define POOLD_SERVER_POOL_STREAM_H_

#include "server/call.h"

namespace poold {

Task<absl::Status> ServePoolStream(Call& call);

}  // namespace poold

#endif  // POOLD_SERVER_POOL_STREAM_H_
