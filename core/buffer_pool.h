// Reuses large buffers, because faulting fresh pages in costs more than pooling them does.
#ifndef POOLD_CORE_BUFFER_POOL_H_
#define POOLD_CORE_BUFFER_POOL_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace poold {

// Thread-safe. Must outlive its buffers.
class BufferPool {
 public:
  // The pool behind Tensor.
  static BufferPool& Default();

  BufferPool() = default;
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool() { Release(); }

  // Returns uninitialized memory, aligned to a cache line. Throws std::bad_alloc.
  std::shared_ptr<std::byte> Allocate(int64_t bytes);

  // Bounds the unused memory that is kept; the longest unused goes first.
  void SetLimit(int64_t bytes);

  // Returns to the system what has been unused for `idle` or longer.
  void Release(std::chrono::nanoseconds idle = {});

  int64_t kept_bytes() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Block {
    std::byte* data;
    int64_t bytes;
    Clock::time_point unused_since;
  };

  void Keep(Block block);
  void Evict(Clock::time_point unused_before);

  mutable std::mutex mutex_;
  std::vector<Block> kept_;  // oldest first
  int64_t kept_bytes_ = 0;
  int64_t limit_ = int64_t{256} << 20;
};

}  // namespace poold

#endif  // POOLD_CORE_BUFFER_POOL_H_
