#include "client/shared_arena.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "core/errors.h"
#include "proto/shm_socket.h"

namespace poold::internal {
namespace {

constexpr int64_t kSmallestRegion = 32 << 20;
constexpr int64_t kBlockAlignment = 64;
constexpr size_t kKeptRegions = 4;

}  // namespace

struct SharedArena::Region {
  // First fit, so that the same pages are used again.
  std::optional<int64_t> Take(int64_t size) {
    const std::lock_guard lock(mutex);
    const auto gap = std::find_if(gaps.begin(), gaps.end(),
                                  [&](const auto& g) { return g.second - g.first >= size; });
    if (retired || gap == gaps.end()) return std::nullopt;
    const auto [begin, end] = *gap;
    gaps.erase(gap);
    if (begin + size < end) gaps.emplace(begin + size, end);
    return begin;
  }

  void GiveBack(Range block) {
    const std::lock_guard lock(mutex);
    if (const auto after = gaps.extract(block.end)) block.end = after.mapped();
    const auto gap = gaps.emplace(block.begin, block.end).first;
    if (gap == gaps.begin() || std::prev(gap)->second != block.begin) return;
    std::prev(gap)->second = block.end;
    gaps.erase(gap);
  }

  Descriptor memfd;
  std::shared_ptr<std::byte> data;
  int64_t bytes = 0;
  // Guarded by the arena's mutex.
  Descriptor connection;
  std::string handle;
  bool retired = false;

  std::mutex mutex;
  std::map<int64_t, int64_t> gaps;  // begin to end
};

absl::StatusOr<std::shared_ptr<std::byte>> SharedArena::Allocate(int64_t bytes) {
  if (socket_path_.empty()) {
    return absl::FailedPreconditionError(
        "shm_socket is not set; give it the server's --shm-socket");
  }
  const int64_t size = CeilDiv(std::max<int64_t>(bytes, 1), kBlockAlignment) * kBlockAlignment;
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [](const auto& region) { return region.expired(); });
  for (size_t i = 0;; ++i) {
    std::shared_ptr<Region> region = i < regions_.size() ? regions_[i].lock() : nullptr;
    if (i == regions_.size()) {
      POOLD_ASSIGN_OR_RETURN(region, NewRegion(std::max(size, kSmallestRegion)));
    }
    if (const std::optional<int64_t> begin = region ? region->Take(size) : std::nullopt) {
      return std::shared_ptr<std::byte>(
          region->data.get() + *begin,
          [region, block = Range{*begin, *begin + size}](std::byte*) { region->GiveBack(block); });
    }
  }
}

absl::StatusOr<std::shared_ptr<SharedArena::Region>> SharedArena::NewRegion(int64_t bytes) {
  auto region = std::make_shared<Region>();
  region->memfd = Descriptor(memfd_create("poold", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int fd = region->memfd.get();
  if (fd < 0 || ftruncate(fd, bytes) != 0 ||
      fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return SystemError(absl::StatusCode::kResourceExhausted, "cannot create shared memory");
  }
  POOLD_ASSIGN_OR_RETURN(region->data, MapShared(fd, bytes));
  region->bytes = bytes;
  region->gaps.emplace(0, bytes);
  if (kept_.size() == kKeptRegions) kept_.erase(kept_.begin());
  POOLD_RETURN_IF_ERROR(Register(*region));
  regions_.push_back(region);
  kept_.push_back(region);
  return region;
}

absl::Status SharedArena::Register(Region& region) const {
  POOLD_ASSIGN_OR_RETURN(Descriptor connection, ConnectUnix(socket_path_));
  POOLD_ASSIGN_OR_RETURN(region.handle, RegisterRegion(connection.get(), region.memfd.get()));
  region.connection = std::move(connection);
  return absl::OkStatus();
}

std::shared_ptr<SharedArena::Region> SharedArena::RegionOf(Bytes bytes) const {
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  for (const auto& entry : regions_) {
    std::shared_ptr<Region> region = entry.lock();
    if (!region) continue;
    const uintptr_t offset = address - reinterpret_cast<uintptr_t>(region->data.get());
    const auto size = static_cast<uintptr_t>(region->bytes);
    if (offset < size && bytes.size() <= size - offset) return region;
  }
  return nullptr;
}

std::optional<v1::SharedSpan> SharedArena::Find(Bytes bytes) {
  if (socket_path_.empty()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Region> region = RegionOf(bytes);
  if (!region) return std::nullopt;
  v1::SharedSpan span;
  span.set_handle(region->handle);
  span.set_offset(bytes.data() - region->data.get());
  span.set_length(std::ssize(bytes));
  return span;
}

void SharedArena::Retire(Bytes bytes) {
  const std::lock_guard lock(mutex_);
  if (const std::shared_ptr<Region> region = RegionOf(bytes)) {
    region->retired = true;
    std::erase(kept_, region);
  }
}

absl::Status SharedArena::Reconnect() {
  const std::lock_guard lock(mutex_);
  for (const auto& entry : regions_) {
    const std::shared_ptr<Region> region = entry.lock();
    pollfd hang_up{.fd = region ? region->connection.get() : -1, .events = POLLIN};
    if (poll(&hang_up, 1, 0) > 0) {
      POOLD_RETURN_IF_ERROR(Register(*region));
    }
  }
  return absl::OkStatus();
}

}  // namespace poold::internal
