// The memory that a client shares with its server: regions, and the blocks carved from them.
#ifndef POOLD_CLIENT_SHARED_ARENA_H_
#define POOLD_CLIENT_SHARED_ARENA_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/rope.h"
#include "poold/v1/pooling.pb.h"

namespace poold::internal {

// Thread-safe. Blocks may outlive the arena.
class SharedArena {
 public:
  explicit SharedArena(std::string socket_path) : socket_path_(std::move(socket_path)) {}

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(int64_t bytes);

  // Returns how the server knows `bytes`, if they lie in shared memory.
  std::optional<v1::SharedSpan> Find(Bytes bytes);

  // Never hands out the region of `bytes` again, because the server may still write there.
  void Retire(Bytes bytes);

  // Registers again the regions whose server has gone.
  absl::Status Reconnect();

 private:
  struct Region;

  absl::StatusOr<std::shared_ptr<Region>> NewRegion(int64_t bytes);
  absl::Status Register(Region& region) const;
  std::shared_ptr<Region> RegionOf(Bytes bytes) const;

  const std::string socket_path_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Region>> regions_;  // each lasts as long as its blocks
  std::vector<std::shared_ptr<Region>> kept_;   // and the latest ones longer, to be reused
};

}  // namespace poold::internal

#endif  // POOLD_CLIENT_SHARED_ARENA_H_
