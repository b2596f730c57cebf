// One RPC, as its handler sees it: read, reserve memory, compute, write. Every wait ends when the
// caller leaves, and none lets a stalled caller keep memory that others need.
#ifndef POOLD_SERVER_CALL_H_
#define POOLD_SERVER_CALL_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "core/errors.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/async_stream.h"
#include "proto/wire_buffer.h"
#include "server/context.h"
#include "server/event_loop.h"
#include "server/task.h"

namespace poold {

// A message to send. Its use of `sending` falls as gRPC sends its tensor bytes.
struct Outgoing {
  grpc::ByteBuffer buffer;
  std::weak_ptr<const void> sending{};
};

// Lives on its loop's thread. At most one read, one write and one reservation may be under way.
class Call : public std::enable_shared_from_this<Call> {
 public:
  using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  Call(Context& shared, EventLoop& loop);

  // Waits for the budget to admit the request, then reads it.
  Task<absl::StatusOr<WireMessage>> AdmitAndRead();
  // Reads a request that holds no tensors.
  Task<absl::Status> ReadSmall(google::protobuf::MessageLite& request);
  // Reads the next message of a stream, or nothing at its end. With `idle`, the call holds no
  // memory, so it may wait for as long as the server runs.
  Task<absl::StatusOr<std::optional<WireMessage>>> ReadNext(bool idle);

  // Sets the call's charge to `received` bytes of messages and `own` bytes besides, waiting briefly
  // if that must grow.
  Task<absl::Status> Reserve(int64_t received, int64_t own);

  // Each job gets its own status. Fails if the caller left.
  Task<absl::Status> Compute(std::span<Job* const> jobs, int64_t bytes_read = 0);
  // Runs `work`, on a worker if it is `slow` enough to hold up other calls.
  Task<absl::Status> Run(bool slow, std::function<absl::Status()> work);

  Task<absl::Status> Write(Outgoing message);
  // The reply to send with an OK status.
  void SetReply(Outgoing message) { reply_ = std::move(message); }
  absl::Status Reply(const google::protobuf::MessageLite& message);

  // Makes every wait of this call end with `status`, unless one was given before.
  void Abort(const absl::Status& status) {
    aborted_.Update(status);
    changed.Notify();
  }
  // The error that ends every wait, if there is one.
  absl::Status Interruption();

  // Logs and counts a failure that does not end the call.
  void NoteFailure(absl::string_view method, const absl::Status& status);
  // The value of a request header, or nothing.
  grpc::string_ref Header(const char* name) const;

  // For the router: `request` asks gRPC for a call. Returns false if the server has shut down.
  Task<bool> Accept(std::function<void(grpc::ServerContext*, Stream*, void* tag)> request);
  // Sends the status, and returns once gRPC is done with the call.
  Task<bool> Finish(absl::Status status, const std::string& method, MethodMetrics* metrics);

  Context& context;
  // Notified whenever anything happens to the call, and on the loop's ticks.
  Signal changed;

 private:
  enum class Patience { kUnary, kStream, kIdle };

  Task<absl::Status> AwaitGrant(Admission::Verdict verdict);
  Task<absl::StatusOr<std::optional<WireMessage>>> Read(Patience patience, int64_t expected_bytes);
  Task<bool> AwaitWrite(std::weak_ptr<const void> sending, Patience patience);
  absl::Status Refuse(Metrics::Refusal reason, absl::string_view message);
  absl::Status Busy();
  void WakeFromAnyThread(bool* flag);

  EventLoop& loop_;
  grpc::ServerContext grpc_;
  Stream stream_{&grpc_};
  Step read_{changed};
  Step write_{changed};
  Step ended_{changed};
  grpc::ByteBuffer incoming_;
  std::optional<Outgoing> reply_;
  Admission::Ticket ticket_;
  Clock::time_point arrived_;
  bool held_ = false;  // the caller sends its request only once it has our headers
  absl::Status aborted_;
  std::atomic<bool> cancelled_ = false;
  Metrics::Stage stage_ = Metrics::kWaiting;
  Metrics::Refusal refusal_ = Metrics::kTooLarge;  // if the call ends with RESOURCE_EXHAUSTED
};

}  // namespace poold

#endif  // POOLD_SERVER_CALL_H_
