// Memory that clients on this host share with the server, and the socket on which they register it.
#ifndef POOLD_SERVER_SHARED_REGIONS_H_
#define POOLD_SERVER_SHARED_REGIONS_H_

#include <sys/types.h>

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "poold/tensor.h"
#include "poold/v1/pooling.pb.h"
#include "proto/shm_socket.h"
#include "server/options.h"

namespace poold {

struct SharedRegion {
  std::shared_ptr<std::byte> data;
  int64_t bytes;
  ino_t file;  // the same memfd may be registered twice
};

// Bytes known to lie inside a region, aligned for their elements. Keeps the region mapped.
class CheckedSpan {
 public:
  // Requires a `tensor` that CheckedBytes accepts.
  static absl::StatusOr<CheckedSpan> Create(std::shared_ptr<const SharedRegion> region,
                                            const v1::SharedSpan& span, const TensorDesc& tensor,
                                            absl::string_view field);

  std::span<std::byte> bytes() const {
    return {region_->data.get() + offset_, static_cast<size_t>(length_)};
  }
  // Positions that compare across regions: spans overlap just if their ranges do.
  using Position = std::pair<ino_t, int64_t>;
  Position begin() const { return {region_->file, offset_}; }
  Position end() const { return {region_->file, offset_ + length_}; }

 private:
  CheckedSpan(std::shared_ptr<const SharedRegion> region, int64_t offset, int64_t length)
      : region_(std::move(region)), offset_(offset), length_(length) {}

  std::shared_ptr<const SharedRegion> region_;
  int64_t offset_;
  int64_t length_;
};

// Thread-safe. Must outlive its spans.
class SharedRegions {
 public:
  explicit SharedRegions(const ServerOptions& options) : options_(options) {}
  ~SharedRegions();

  // Starts serving --shm-socket, if there is one.
  absl::Status Listen();

  absl::StatusOr<CheckedSpan> Resolve(const v1::SharedSpan& span, const TensorDesc& tensor,
                                      absl::string_view field) const;

  int64_t count() const { return count_; }
  int64_t bytes() const { return bytes_; }

 private:
  struct Connection {
    Descriptor socket;
    std::string handle{};  // empty until it has registered
  };

  void Serve();
  void Accept(std::list<Connection>& connections);
  bool Receive(Connection& connection);
  absl::StatusOr<std::string> Register(const Descriptor& memfd);

  const ServerOptions& options_;
  Descriptor listener_;
  Descriptor stop_;
  ino_t socket_file_ = 0;
  std::thread thread_;
  std::atomic<int64_t> count_ = 0;
  std::atomic<int64_t> bytes_ = 0;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const SharedRegion>> regions_;
};

// The shared memory of one call, which it keeps mapped. No output may overlap another tensor, be it
// of another request in the batch.
class SharedSpans {
 public:
  explicit SharedSpans(const SharedRegions& regions) : regions_(regions) {}

  absl::StatusOr<std::span<const std::byte>> ToRead(const v1::SharedSpan& span,
                                                    const TensorDesc& tensor,
                                                    absl::string_view field);
  absl::StatusOr<std::byte*> ToWrite(const v1::SharedSpan& span, const TensorDesc& tensor,
                                     absl::string_view field);

 private:
  // Disjoint ranges, from begin to end.
  using Ranges = std::map<CheckedSpan::Position, CheckedSpan::Position>;

  static bool Overlaps(const Ranges& ranges, const CheckedSpan& span);
  std::byte* Keep(CheckedSpan span, Ranges& ranges);

  const SharedRegions& regions_;
  std::vector<CheckedSpan> kept_;
  Ranges read_;
  Ranges written_;
};

}  // namespace poold

#endif  // POOLD_SERVER_SHARED_REGIONS_H_
