// One unary call with its retries, driven by a completion queue: the caller's own for blocking
// calls, so that no thread is woken, and the poller's for asynchronous ones.
#ifndef POOLD_CLIENT_UNARY_CALL_H_
#define POOLD_CLIENT_UNARY_CALL_H_

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "client/connections.h"
#include "grpcpp/alarm.h"
#include "grpcpp/completion_queue.h"
#include "proto/wire_buffer.h"

namespace poold::internal {

// What is particular to one RPC.
class Exchange {
 public:
  virtual ~Exchange() = default;
  virtual const std::string& method() const = 0;
  virtual bool always_held() const { return false; }
  // Writes the request for one try. Slices of the caller's memory must hold `lease`.
  virtual Outcome Encode(WireWriter& writer, const Owner& lease) = 0;
  // Takes the end of one try, and may change its outcome.
  virtual void Decode(const Rope& reply, Outcome& outcome) = 0;
};

class UnaryCall {
 public:
  UnaryCall(Connections& connections, Exchange& exchange, Retries retries)
      : connections_(connections), exchange_(exchange), retries_(retries) {}

  // Runs the call to its end on this thread.
  Outcome Run();

  // Starts the call. It puts `tag` on `queue` for each step, one at a time.
  void Start(grpc::CompletionQueue& queue, void* tag);
  // Takes the next step. Returns true once the call has ended and gRPC has let go of the caller's
  // memory.
  bool Advance();
  // Makes the call end soon. Must not run beside Start or Advance.
  void Cancel();

  Outcome& outcome() { return outcome_; }

 private:
  struct Attempt {
    explicit Attempt(int64_t size) : bytes(size) {}

    const int64_t bytes;
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    // In its place if the request is held back, with the number of steps that have been started.
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> held;
    int steps = 0;
    grpc::ByteBuffer request;
    grpc::ByteBuffer reply;
    grpc::Status status;
  };

  void Send();
  bool StartHeldStep(Attempt& attempt);
  void WakeAt(absl::Time time);

  Connections& connections_;
  Exchange& exchange_;
  Retries retries_;
  grpc::CompletionQueue* queue_ = nullptr;
  void* tag_ = nullptr;
  const Owner lease_ = std::make_shared<int>();
  std::optional<Attempt> attempt_;
  std::optional<grpc::Alarm> alarm_;
  Outcome outcome_;
  bool backing_off_ = false;
  bool cancelled_ = false;
};

// The thread that drives a client's asynchronous calls and runs their callbacks.
class Poller {
 public:
  Poller() : thread_([this] { Poll(); }) {}
  // Cancels the open calls and waits for their callbacks.
  ~Poller();

  // `done` must keep `exchange` alive. Thread-safe.
  void Start(Connections& connections, Exchange& exchange, Retries retries,
             std::function<void(Outcome&)> done);

 private:
  struct Entry {
    Entry(Connections& connections, Exchange& exchange, Retries retries)
        : call(connections, exchange, retries) {}

    std::mutex mutex;
    UnaryCall call;
    std::function<void(Outcome&)> done;
    std::list<Entry>::iterator self;
  };

  void Poll();

  grpc::CompletionQueue queue_;
  std::mutex mutex_;
  std::list<Entry> open_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace poold::internal

#endif  // POOLD_CLIENT_UNARY_CALL_H_
