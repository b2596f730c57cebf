// The C++ client of a poold server. docs/cpp.md is the guide.
#ifndef POOLD_CLIENT_H_
#define POOLD_CLIENT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "poold/shape.h"
#include "poold/spec.h"

namespace poold {

// Paths of PEM files, which are read again when they change.
struct TlsOptions {
  std::string ca_file{};  // empty: the system's roots
  // Both or neither; for servers that ask for a client certificate.
  std::string cert_file{};
  std::string key_file{};
  std::string server_name{};  // empty: the host of the address
};

struct ClientOptions {
  // The deadline of calls that set none, retries included. For a stream it bounds each wait for
  // the server, so that a long transfer that keeps moving is never cut.
  absl::Duration timeout = absl::Seconds(60);
  // Tries per call, with backoff and jitter, after UNAVAILABLE or a refusal that invites a retry.
  int max_attempts = 8;
  // Connections to each server; calls take them in turn.
  int connections = 1;
  // Should match the server's --max-message-size. Pool streams what does not fit; a request that
  // cannot stream is refused before it is sent.
  int64_t max_message_bytes = int64_t{256} << 20;
  std::optional<TlsOptions> tls{};
  // The server's --shm-socket; needed by AllocateShared.
  std::string shm_socket{};
};

struct CallOptions {
  std::optional<absl::Duration> timeout{};
};

struct ServerInfo {
  std::string version;
  std::string simd_target;
  int64_t threads = 0;
  int64_t max_message_bytes = 0;
  int64_t memory_budget_bytes = 0;
  int64_t max_batch_items = 0;
  bool shared_memory = false;
};

// One entry per request, in order.
using BatchResults = std::vector<absl::StatusOr<Result>>;

// Where a streamed tensor comes from and where its result goes. Any error ends the call.
struct StreamIo {
  // Fills all of `into` with the bytes of x from `offset` on. Offsets ascend; a retry starts
  // again at 0.
  std::function<absl::Status(int64_t offset, std::span<std::byte> into)> read_x;
  // Take the bytes of y and, if asked for, of the indices. Offsets ascend; a retry starts again
  // at 0.
  std::function<absl::Status(int64_t offset, std::span<const std::byte> bytes)> write_y;
  std::function<absl::Status(int64_t offset, std::span<const std::byte> bytes)> write_indices{};
};

// Thread-safe and cheap to copy; copies share their connections. Destroying the last copy cancels
// the asynchronous calls still open and waits for their callbacks, so a callback must not do it.
//
// Tensor memory is sent without a copy: it must stay valid and unchanged until the call returns,
// its callback starts or its future is ready.
class Client {
 public:
  // `address` is "host:port", "unix:PATH", or several "host:port" with commas between. Calls go
  // round robin over all the servers that these resolve to. Does not wait for a connection.
  static absl::StatusOr<Client> Connect(const std::string& address, ClientOptions options = {});

  absl::StatusOr<Result> Pool(const Request& request, const CallOptions& options = {}) const;
  std::future<absl::StatusOr<Result>> PoolAsync(const Request& request,
                                                const CallOptions& options = {}) const;
  // `done` runs once, on a thread of the client, and should not block. It may start more calls.
  void PoolAsync(const Request& request, const CallOptions& options,
                 std::function<void(absl::StatusOr<Result>)> done) const;

  // Many requests in one call, each with its own result or error: the fast way for small tensors.
  absl::StatusOr<BatchResults> PoolBatch(std::span<const Request> requests,
                                         const CallOptions& options = {}) const;
  void PoolBatchAsync(std::span<const Request> requests, const CallOptions& options,
                      std::function<void(absl::StatusOr<BatchResults>)> done) const;

  // Pools a tensor of any size in bounded memory (max, average and lp). `io` is called on this
  // thread. InferShape in poold/shape.h gives the result's shape beforehand.
  absl::Status PoolStream(const PoolSpec& spec, const TensorDesc& x, const StreamIo& io,
                          const CallOptions& options = {}) const;

  // Returns an uninitialized tensor in memory shared with the server. Calls whose inputs lie in
  // such tensors send no tensor bytes, and their results lie in shared memory too.
  absl::StatusOr<Tensor> AllocateShared(TensorDesc desc) const;

  absl::StatusOr<InferredShape> InferShape(const PoolSpec& spec, const TensorDesc& x,
                                           const CallOptions& options = {}) const;
  absl::StatusOr<ServerInfo> GetServerInfo(const CallOptions& options = {}) const;

 private:
  class Impl;
  explicit Client(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

}  // namespace poold

#endif  // POOLD_CLIENT_H_
