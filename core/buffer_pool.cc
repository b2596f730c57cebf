#include "core/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>

namespace poold {
namespace {

// malloc serves smaller blocks without going to the kernel.
constexpr int64_t kSmallestPooled = 64 << 10;
constexpr int64_t kCacheLine = 64;

// Eight sizes per doubling, so that similar requests share blocks. The excess is never touched.
int64_t SizeClass(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return (bytes + step - 1) / step * step;
}

std::byte* Map(int64_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

}  // namespace

BufferPool& BufferPool::Default() {
  static auto* const pool = new BufferPool;  // tensors may outlive any static destructor
  return *pool;
}

std::shared_ptr<std::byte> BufferPool::Allocate(int64_t bytes) {
  if (bytes < kSmallestPooled) {
    // Aligned by hand: an aligned allocation misses malloc's per-thread cache.
    size_t space = bytes + kCacheLine;
    const auto block = std::make_shared_for_overwrite<std::byte[]>(space);
    void* data = block.get();
    return {block, static_cast<std::byte*>(std::align(kCacheLine, bytes, data, space))};
  }
  bytes = SizeClass(bytes);
  std::byte* data = nullptr;
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(kept_.rbegin(), kept_.rend(),
                                    [&](const Block& block) { return block.bytes == bytes; });
    if (found != kept_.rend()) {
      data = found->data;
      kept_bytes_ -= bytes;
      kept_.erase(std::next(found).base());
    }
  }
  return {data != nullptr ? data : Map(bytes), [this, bytes](std::byte* unused) {
            Keep({unused, bytes, Clock::now()});
          }};
}

void BufferPool::Keep(Block block) {
  {
    const std::lock_guard lock(mutex_);
    kept_.push_back(block);
    kept_bytes_ += block.bytes;
    if (kept_bytes_ <= limit_) return;
  }
  Evict(Clock::time_point::min());
}

void BufferPool::SetLimit(int64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    limit_ = std::max<int64_t>(bytes, 0);
    if (kept_bytes_ <= limit_) return;
  }
  Evict(Clock::time_point::min());
}

void BufferPool::Release(std::chrono::nanoseconds idle) { Evict(Clock::now() - idle); }

void BufferPool::Evict(Clock::time_point unused_before) {
  std::vector<Block> evicted;
  {
    const std::lock_guard lock(mutex_);
    auto end = kept_.begin();
    for (; end != kept_.end() && (kept_bytes_ > limit_ || end->unused_since <= unused_before);
         ++end) {
      kept_bytes_ -= end->bytes;
    }
    evicted.assign(kept_.begin(), end);
    kept_.erase(kept_.begin(), end);
  }
  for (const Block& block : evicted) munmap(block.data, block.bytes);
}

int64_t BufferPool::kept_bytes() const {
  const std::lock_guard lock(mutex_);
  return kept_bytes_;
}

}  // namespace poold
