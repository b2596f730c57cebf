// The server's log, on standard error. Thread-safe once started.
#ifndef POOLD_SERVER_LOG_H_
#define POOLD_SERVER_LOG_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace poold {

// Takes over gRPC's own log too, so that every line has the one format.
void StartLog(bool json);

void LogInfo(absl::string_view message);
void LogFatal(absl::string_view message);
// Writes a few lines a second at most, and counts the rest.
void LogFailure(absl::string_view source, absl::string_view message);

}  // namespace poold

#endif  // POOLD_SERVER_LOG_H_
