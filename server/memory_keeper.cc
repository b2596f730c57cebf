#include "server/memory_keeper.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "core/buffer_pool.h"
#include "server/machine.h"

namespace poold {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kMostKept = 1024 * kMiB;
constexpr std::chrono::seconds kKeepFor(5);
constexpr std::chrono::nanoseconds kTendInterval = std::chrono::milliseconds(100);

// In this order: gRPC's first object starts threads, which would take arenas of their own, and
// malloc_trim leaves the top of those resident.
grpc::ResourceQuota TuneHeapAndMakeQuota(int64_t budget, int threads) {
  // gRPC's read buffers come from malloc. Each arena keeps its own free space, so have few.
  mallopt(M_ARENA_MAX, std::max(1, threads / 4));
  mallopt(M_MMAP_THRESHOLD, 32 * kMiB);
  mallopt(M_TOP_PAD, 64 * kMiB);
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(std::min(budget + 64 * kMiB, kMostKept)));
  return grpc::ResourceQuota("poold");
}

}  // namespace

MemoryKeeper::MemoryKeeper(int64_t budget, int threads)
    : budget_(budget), quota_(TuneHeapAndMakeQuota(budget, threads)) {
  Follow({});
}

void MemoryKeeper::Follow(const Admission::Usage& usage) {
  // The excess is for what gRPC has taken in of calls that wait.
  quota_.Resize(budget_ + budget_ / 8 + 16 * kMiB - usage.own);
  // A call that is being read is charged for a result, which may well come from the pool.
  BufferPool::Default().SetLimit(std::min(kMostKept, budget_ - (usage.charged + usage.own) / 2));
}

void MemoryKeeper::MakeRoom(int64_t bytes) const {
  if (bytes > 0 && bytes < budget_ / 64) return;
  const int64_t limit = budget_ + 32 * kMiB;
  if (PrivateResidentBytes() + bytes <= limit) return;
  BufferPool::Default().Release();
  if (PrivateResidentBytes() + bytes > limit) malloc_trim(0);
}

std::chrono::nanoseconds MemoryKeeper::interval() const {
  // Room must be made as fast as a message that nobody announced can arrive.
  constexpr int64_t kBytesPerNanosecond = 4;
  return std::min(kTendInterval,
                  std::chrono::nanoseconds((budget_ / 8 + 8 * kMiB) / kBytesPerNanosecond));
}

void MemoryKeeper::Tend(double received_bytes, bool contended) {
  MakeRoom(0);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_tending_) return;
  next_tending_ = now + kTendInterval;
  BufferPool::Default().Release(kKeepFor);
  if (received_bytes > std::exchange(received_bytes_, received_bytes)) next_trim_ = now + kKeepFor;
  // Not just once: a connection keeps its read buffers until it closes.
  if (now >= next_trim_) {
    next_trim_ = now + kKeepFor;
    malloc_trim(0);
  }

  const int64_t heap_bytes = contended ? static_cast<int64_t>(mallinfo2().uordblks) : 0;
  if (!contended || heap_bytes > heap_bytes_ + kMiB / 2) last_arrival_ = now;
  if (last_arrival_.load() == now || heap_bytes < heap_bytes_) heap_bytes_ = heap_bytes;
}

}  // namespace poold
