// Keeps freed memory for reuse, since page faults would cost more than pooling does, and holds the
// total inside the budget: gRPC's buffers, the heap's free space and the buffer pool.
#ifndef POOLD_SERVER_MEMORY_KEEPER_H_
#define POOLD_SERVER_MEMORY_KEEPER_H_

#include <atomic>
#include <chrono>
#include <cstdint>

#include "grpcpp/resource_quota.h"
#include "server/admission.h"

namespace poold {

// One per process. Thread-safe, but Tend and interval are for one thread.
class MemoryKeeper {
 public:
  MemoryKeeper(int64_t budget, int threads);

  // Takes back the read buffers of idle connections, and then stops callers whose messages are
  // larger than they were charged for.
  const grpc::ResourceQuota& quota() const { return quota_; }

  void Follow(const Admission::Usage& usage);
  // Call before allocating `bytes` that were admitted.
  void MakeRoom(int64_t bytes) const;
  // Call every `interval`. `received_bytes` is the total of the messages read so far.
  void Tend(double received_bytes, bool contended);
  // At most a tenth of a second.
  std::chrono::nanoseconds interval() const;

  // gRPC shows nothing of a message until it is whole, but the heap grows while one is arriving.
  // Known only while the budget is contended.
  bool NothingArrivedFor(std::chrono::nanoseconds time) const {
    return std::chrono::steady_clock::now() - last_arrival_.load() > time;
  }

 private:
  const int64_t budget_;
  grpc::ResourceQuota quota_;
  std::atomic<std::chrono::steady_clock::time_point> last_arrival_{};
  std::chrono::steady_clock::time_point next_trim_;
  std::chrono::steady_clock::time_point next_tending_;
  double received_bytes_ = 0;
  int64_t heap_bytes_ = 0;
};

}  // namespace poold

#endif  // POOLD_SERVER_MEMORY_KEEPER_H_
