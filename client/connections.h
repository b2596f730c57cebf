// The channels of one client, and the rules for trying again.
#ifndef POOLD_CLIENT_CONNECTIONS_H_
#define POOLD_CLIENT_CONNECTIONS_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/backlog.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/generic/generic_stub.h"
#include "poold/client.h"

namespace poold::internal {

// Thread-safe.
class Connections {
 public:
  static absl::StatusOr<std::unique_ptr<Connections>> Open(const std::string& address,
                                                           const ClientOptions& options);

  // The next in turn, passing over those that are known to be down.
  grpc::GenericStub Next();
  Backlog& backlog() { return backlog_; }

 private:
  std::vector<std::shared_ptr<grpc::Channel>> channels_;
  Backlog backlog_;
  std::atomic<size_t> turn_ = 0;
};

// How one try of a call ended.
struct Outcome {
  // Requires a call that has finished.
  static Outcome Of(const grpc::Status& status, const grpc::ClientContext& context);

  absl::Status status;
  bool retryable = false;
  bool too_large = false;  // for one message or for the server's budget; a stream may still do
  bool answered = false;   // the server refused it, so it has stopped working on it
  absl::Duration least_delay{};
};

// Exponential backoff with jitter, within a deadline and a number of tries.
class Retries {
 public:
  Retries(int max_attempts, absl::Time deadline)
      : tries_left_(max_attempts - 1), deadline_(deadline) {}

  // Returns when to try again, if at all.
  std::optional<absl::Time> After(const Outcome& outcome);

  absl::Time deadline() const { return deadline_; }

 private:
  int tries_left_;
  absl::Time deadline_;
  absl::Duration backoff_ = absl::Milliseconds(40);
};

}  // namespace poold::internal

#endif  // POOLD_CLIENT_CONNECTIONS_H_
