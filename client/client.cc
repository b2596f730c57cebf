#include "poold/client.h"

#include <climits>
#include <list>

#include "client/pool_exchange.h"
#include "client/stream_call.h"
#include "core/errors.h"
#include "proto/protocol.h"

namespace poold {
namespace {

using internal::Outcome;
using internal::PoolExchange;
using internal::Retries;

// A call whose messages hold no tensors.
class PlainExchange : public internal::Exchange {
 public:
  PlainExchange(const char* name, const google::protobuf::MessageLite& request,
                google::protobuf::MessageLite& response)
      : method_(std::string("/poold.v1.PoolingService/") + name),
        request_(request),
        response_(response) {}

  const std::string& method() const override { return method_; }
  Outcome Encode(WireWriter& writer, const Owner& /*lease*/) override {
    writer.Fields(request_);
    return {};
  }
  void Decode(const Rope& reply, Outcome& outcome) override {
    if (outcome.status.ok()) outcome.status = ParseMessage(reply, {}, response_).status();
  }

 private:
  const std::string method_;
  const google::protobuf::MessageLite& request_;
  google::protobuf::MessageLite& response_;
};

// Finds out whether a held request gets through; see Backlog.
class TrialExchange final : public PlainExchange {
 public:
  static constexpr absl::Duration kTimeout = absl::Seconds(2);

  TrialExchange() : PlainExchange("GetServerInfo", request_, response_) {}
  bool always_held() const override { return true; }

 private:
  v1::GetServerInfoRequest request_;
  v1::GetServerInfoResponse response_;
};

// An exchange that keeps its own copy of the requests, but not of their data.
struct AsyncExchange {
  AsyncExchange(std::span<const Request> given, bool batch, int64_t limit,
                internal::SharedArena& arena)
      : requests(given.begin(), given.end()), exchange(requests, batch, limit, arena) {}

  const std::vector<Request> requests;
  PoolExchange exchange;
};

bool ShouldStream(const Outcome& outcome, const Request& request) {
  return outcome.too_large && request.spec.op != Operation::kMaxUnpool &&
         request.spec.op != Operation::kMaxGrad;
}

absl::Status CheckOptions(const ClientOptions& options) {
  if (options.max_attempts < 1)
    return Invalid("max_attempts is %d; it must be at least 1", options.max_attempts);
  if (options.connections < 1)
    return Invalid("connections is %d; it must be at least 1", options.connections);
  if (options.max_message_bytes < 1024 || options.max_message_bytes > int64_t{INT_MAX} + 1) {
    return Invalid("max_message_bytes is %d; it must lie between 1 KiB and 2 GiB",
                   options.max_message_bytes);
  }
  return absl::OkStatus();
}

}  // namespace

class Client::Impl {
 public:
  Impl(ClientOptions options, std::unique_ptr<internal::Connections> connections)
      : options_(std::move(options)),
        connections_(std::move(connections)),
        arena_(options_.shm_socket) {}

  ~Impl() {
    std::unique_lock lock(streams_mutex_);
    closing_ = true;
    lock.unlock();
    streams_.clear();  // waits for them
  }

  internal::SharedArena& arena() { return arena_; }
  int64_t max_message_bytes() const {
    return std::min<int64_t>(options_.max_message_bytes, INT_MAX);
  }
  absl::Duration Timeout(const CallOptions& options) const {
    return options.timeout.value_or(options_.timeout);
  }
  absl::Time Deadline(const CallOptions& options) const { return absl::Now() + Timeout(options); }

  Outcome Run(internal::Exchange& exchange, absl::Time deadline) {
    TryHolding();
    return internal::UnaryCall(*connections_, exchange, {options_.max_attempts, deadline}).Run();
  }

  template <class Done>
  void Start(std::span<const Request> requests, bool batch, absl::Time deadline, Done done) {
    TryHolding();
    auto call = std::make_shared<AsyncExchange>(requests, batch, max_message_bytes(), arena_);
    PoolExchange& exchange = call->exchange;
    poller_.Start(*connections_, exchange, {options_.max_attempts, deadline},
                  [call = std::move(call), done = std::move(done)](Outcome& outcome) mutable {
                    done(outcome, *call);
                  });
  }

  absl::Status Stream(const Problem& problem, const StreamIo& io, Bytes x, absl::Duration patience,
                      absl::Time deadline) {
    internal::StreamJob job{
        problem,  io,       x,       std::min(kStreamChunkBytes, max_message_bytes() / 2),
        patience, deadline, closing_};
    for (Retries retries(options_.max_attempts, deadline);;) {
      const Outcome outcome = internal::TryStream(*connections_, job);
      const std::optional<absl::Time> next = retries.After(outcome);
      if (!next) return outcome.status;
      absl::SleepFor(*next - absl::Now());
    }
  }

  absl::StatusOr<Result> StreamInMemory(const Request& request, absl::Time deadline) {
    POOLD_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(request.spec, request.x.desc));
    POOLD_RETURN_IF_ERROR(problem.CheckRequest(request));
    try {
      Result result{Tensor(problem.y)};
      const auto into = [](const Tensor& tensor) {
        return [to = tensor.data().data()](int64_t offset, Bytes bytes) {
          std::memcpy(to + offset, bytes.data(), bytes.size());
          return absl::OkStatus();
        };
      };
      StreamIo io{.write_y = into(result.y)};
      if (ReturnsIndices(request.spec))
        io.write_indices = into(result.indices.emplace(problem.IndicesDesc()));
      POOLD_RETURN_IF_ERROR(
          Stream(problem, io, request.x.data, absl::InfiniteDuration(), deadline));
      return result;
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError(
          absl::StrFormat("the result has %s, more than this process can hold; use PoolStream",
                          FormatBytes(problem.y.bytes())));
    }
  }

  // A stream blocks, so it must not run on the poller. Returns false if the client is closing.
  bool OnOwnThread(std::function<void()> work) {
    const std::lock_guard lock(streams_mutex_);
    if (closing_) return false;
    streams_.remove_if([](const std::future<void>& stream) {
      return stream.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    streams_.push_back(std::async(std::launch::async, std::move(work)));
    return true;
  }

 private:
  void TryHolding() {
    internal::Backlog& backlog = connections_->backlog();
    if (!backlog.StartTrial()) return;
    const auto trial = std::make_shared<TrialExchange>();
    poller_.Start(*connections_, *trial, {1, absl::Now() + TrialExchange::kTimeout},
                  [trial, &backlog](Outcome& outcome) {
                    if (outcome.status.ok()) backlog.TrialSucceeded();
                  });
  }

  const ClientOptions options_;
  const std::unique_ptr<internal::Connections> connections_;
  internal::SharedArena arena_;
  std::atomic<bool> closing_ = false;
  std::mutex streams_mutex_;
  std::list<std::future<void>> streams_;
  internal::Poller poller_;
};

absl::StatusOr<Client> Client::Connect(const std::string& address, ClientOptions options) {
  POOLD_RETURN_IF_ERROR(CheckOptions(options));
  POOLD_ASSIGN_OR_RETURN(auto connections, internal::Connections::Open(address, options));
  return Client(std::make_shared<Impl>(std::move(options), std::move(connections)));
}

absl::StatusOr<Result> Client::Pool(const Request& request, const CallOptions& options) const {
  const absl::Time deadline = impl_->Deadline(options);
  PoolExchange exchange({&request, 1}, false, impl_->max_message_bytes(), impl_->arena());
  const Outcome outcome = impl_->Run(exchange, deadline);
  if (ShouldStream(outcome, request)) return impl_->StreamInMemory(request, deadline);
  POOLD_RETURN_IF_ERROR(outcome.status);
  return std::move(exchange.results()[0]);
}

std::future<absl::StatusOr<Result>> Client::PoolAsync(const Request& request,
                                                      const CallOptions& options) const {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Result>>>();
  auto future = promise->get_future();
  PoolAsync(request, options,
            [promise](absl::StatusOr<Result> result) { promise->set_value(std::move(result)); });
  return future;
}

void Client::PoolAsync(const Request& request, const CallOptions& options,
                       std::function<void(absl::StatusOr<Result>)> done) const {
  const absl::Time deadline = impl_->Deadline(options);
  impl_->Start({&request, 1}, false, deadline,
               [impl = impl_.get(), deadline, done = std::move(done)](Outcome& outcome,
                                                                      AsyncExchange& call) {
                 if (outcome.status.ok()) return done(std::move(call.exchange.results()[0]));
                 const auto stream = [impl, deadline, done, request = call.requests[0]] {
                   done(impl->StreamInMemory(request, deadline));
                 };
                 if (!ShouldStream(outcome, call.requests[0])) return done(outcome.status);
                 if (!impl->OnOwnThread(stream))
                   done(absl::CancelledError("the client was destroyed"));
               });
}

absl::StatusOr<BatchResults> Client::PoolBatch(std::span<const Request> requests,
                                               const CallOptions& options) const {
  PoolExchange exchange(requests, true, impl_->max_message_bytes(), impl_->arena());
  POOLD_RETURN_IF_ERROR(impl_->Run(exchange, impl_->Deadline(options)).status);
  return std::move(exchange.results());
}

void Client::PoolBatchAsync(std::span<const Request> requests, const CallOptions& options,
                            std::function<void(absl::StatusOr<BatchResults>)> done) const {
  impl_->Start(requests, true, impl_->Deadline(options),
               [done = std::move(done)](Outcome& outcome, AsyncExchange& call) {
                 outcome.status.ok() ? done(std::move(call.exchange.results()))
                                     : done(outcome.status);
               });
}

absl::Status Client::PoolStream(const PoolSpec& spec, const TensorDesc& x, const StreamIo& io,
                                const CallOptions& options) const {
  POOLD_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(spec, x));
  if (!io.read_x || !io.write_y || (ReturnsIndices(spec) && !io.write_indices)) {
    return Invalid("io lacks a function; give read_x, write_y and, for indices, write_indices");
  }
  return impl_->Stream(problem, io, {}, impl_->Timeout(options), absl::InfiniteFuture());
}

absl::StatusOr<Tensor> Client::AllocateShared(TensorDesc desc) const {
  POOLD_ASSIGN_OR_RETURN(const int64_t bytes, CheckedBytes(desc, "tensor"));
  POOLD_ASSIGN_OR_RETURN(auto data, impl_->arena().Allocate(bytes));
  return Tensor(std::move(desc), std::move(data));
}

absl::StatusOr<InferredShape> Client::InferShape(const PoolSpec& spec, const TensorDesc& x,
                                                 const CallOptions& options) const {
  const v1::InferShapeRequest request = EncodeShapeRequest(spec, x);
  v1::InferShapeResponse response;
  PlainExchange exchange("InferShape", request, response);
  POOLD_RETURN_IF_ERROR(impl_->Run(exchange, impl_->Deadline(options)).status);
  return DecodeShape(response, x.dtype);
}

absl::StatusOr<ServerInfo> Client::GetServerInfo(const CallOptions& options) const {
  const v1::GetServerInfoRequest request;
  v1::GetServerInfoResponse info;
  PlainExchange exchange("GetServerInfo", request, info);
  POOLD_RETURN_IF_ERROR(impl_->Run(exchange, impl_->Deadline(options)).status);
  return ServerInfo{info.version(),           info.simd_target(),         info.threads(),
                    info.max_message_bytes(), info.memory_budget_bytes(), info.max_batch_items(),
                    info.shared_memory()};
}

}  // namespace poold
