#include "server/shared_regions.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "core/errors.h"

namespace poold {
namespace {

// Connections that have sent nothing yet; the oldest makes way.
constexpr int64_t kMostSilent = 64;

// Returns the size and identity of a memfd that can never fault when it is touched.
absl::StatusOr<struct stat> CheckSealed(const Descriptor& memfd) {
  if (!memfd.valid()) return Invalid("no descriptor came; send one memfd with SCM_RIGHTS");
  struct statfs system {};
  const int seals = fcntl(memfd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstatfs(memfd.get(), &system) != 0 ||
      system.f_type != TMPFS_MAGIC) {
    return Invalid(
        "the descriptor is not sealed; send a memfd of ordinary pages with F_SEAL_SHRINK");
  }
  struct stat file {};
  if (fstat(memfd.get(), &file) != 0 || file.st_size == 0)
    return Invalid("the memfd is empty; give it its size first");
  return file;
}

absl::Status Overlap(const v1::SharedSpan& span, absl::string_view field) {
  return Invalid(
      "%s (offset %d) overlaps another tensor of the call, and one of them is an output; give each "
      "output bytes of its own",
      field, span.offset());
}

}  // namespace

absl::StatusOr<CheckedSpan> CheckedSpan::Create(std::shared_ptr<const SharedRegion> region,
                                                const v1::SharedSpan& span,
                                                const TensorDesc& tensor, absl::string_view field) {
  if (span.length() != tensor.bytes()) {
    return Invalid("%s.length is %d, but %s of shape %s needs %d", field, span.length(),
                   Name(tensor.dtype), FormatDims(tensor.shape), tensor.bytes());
  }
  if (span.offset() < 0 || span.offset() > region->bytes - span.length()) {
    return Invalid("%s.offset is %d and its length %d, but the region has %d bytes; keep it inside",
                   field, span.offset(), span.length(), region->bytes);
  }
  if (span.offset() % SizeOf(tensor.dtype) != 0) {
    return Invalid("%s.offset is %d; for %s it must be a multiple of %d", field, span.offset(),
                   Name(tensor.dtype), SizeOf(tensor.dtype));
  }
  return CheckedSpan(std::move(region), span.offset(), span.length());
}

SharedRegions::~SharedRegions() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
  // A successor may have taken the path over.
  if (struct stat file{};
      lstat(options_.shm_socket.c_str(), &file) == 0 && file.st_ino == socket_file_) {
    unlink(options_.shm_socket.c_str());
  }
}

absl::Status SharedRegions::Listen() {
  const std::string& path = options_.shm_socket;
  if (path.empty()) return absl::OkStatus();
  POOLD_ASSIGN_OR_RETURN(const sockaddr_un address, UnixAddress(path));
  POOLD_RETURN_IF_ERROR(ClaimSocketPath(path, "--shm-socket"));
  listener_ = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  stop_ = Descriptor(eventfd(0, EFD_CLOEXEC));
  // Nobody can connect before listen, so the mode is in place in time.
  struct stat file {};
  if (bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      chmod(path.c_str(), options_.shm_socket_mode) != 0 || lstat(path.c_str(), &file) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    return SystemError(absl::StatusCode::kFailedPrecondition,
                       "cannot listen on --shm-socket " + path);
  }
  socket_file_ = file.st_ino;
  thread_ = std::thread([this] { Serve(); });
  return absl::OkStatus();
}

void SharedRegions::Serve() {
  std::list<Connection> connections;
  while (true) {
    std::vector<pollfd> events{{stop_.get(), POLLIN}, {listener_.get(), POLLIN}};
    for (const Connection& connection : connections)
      events.push_back({connection.socket.get(), POLLIN});
    poll(events.data(), events.size(), -1);
    if (events[0].revents != 0) return;
    auto event = events.begin() + 2;
    connections.remove_if(
        [&](Connection& connection) { return (event++)->revents != 0 && !Receive(connection); });
    if (events[1].revents != 0) Accept(connections);
  }
}

void SharedRegions::Accept(std::list<Connection>& connections) {
  Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  // Out of descriptors, the listener stays readable.
  if (!socket.valid()) return std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const auto silent = [](const Connection& connection) { return connection.handle.empty(); };
  if (std::count_if(connections.begin(), connections.end(), silent) >= kMostSilent) {
    connections.erase(std::find_if(connections.begin(), connections.end(), silent));
  }
  connections.push_back({std::move(socket)});
}

// Returns whether the connection goes on. After its one region, whatever comes ends it.
bool SharedRegions::Receive(Connection& connection) {
  if (!connection.handle.empty()) {
    std::unique_lock lock(mutex_);
    const auto region = regions_.extract(connection.handle);
    lock.unlock();  // unmapping may take a while
    return false;
  }
  const absl::StatusOr<std::string> handle = Register(ReceiveRegion(connection.socket.get()));
  AnswerRegistration(connection.socket.get(), handle);
  connection.handle = handle.value_or("");
  return handle.ok();
}

absl::StatusOr<std::string> SharedRegions::Register(const Descriptor& memfd) {
  POOLD_ASSIGN_OR_RETURN(const struct stat file, CheckSealed(memfd));
  if (count_ >= options_.shm_max_regions) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the server holds %d regions, its --shm-max-regions; close one or raise that",
        count_.load()));
  }
  if (file.st_size > options_.shm_max_size - bytes_) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "a region of %s would pass the server's --shm-max-size of %s, of which %s is in use",
        FormatBytes(file.st_size), FormatBytes(options_.shm_max_size), FormatBytes(bytes_)));
  }
  char secret[16];
  if (getrandom(secret, sizeof(secret), 0) != sizeof(secret)) {
    return SystemError(absl::StatusCode::kInternal, "cannot make a handle");
  }
  POOLD_ASSIGN_OR_RETURN(auto data, MapShared(memfd.get(), file.st_size));
  ++count_;
  bytes_ += file.st_size;
  std::shared_ptr<const SharedRegion> region(
      new SharedRegion{std::move(data), file.st_size, file.st_ino},
      [this](const SharedRegion* unused) {
        const int64_t size = unused->bytes;
        delete unused;
        bytes_ -= size;
        --count_;
      });
  const std::lock_guard lock(mutex_);
  return regions_.emplace(absl::BytesToHexString({secret, sizeof(secret)}), std::move(region))
      .first->first;
}

absl::StatusOr<CheckedSpan> SharedRegions::Resolve(const v1::SharedSpan& span,
                                                   const TensorDesc& tensor,
                                                   absl::string_view field) const {
  if (options_.shm_socket.empty()) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s names shared memory, which is off; start the server with --shm-socket", field));
  }
  std::unique_lock lock(mutex_);
  const auto found = regions_.find(span.handle());
  if (found == regions_.end()) {
    return absl::NotFoundError(absl::StrFormat(
        "%s.handle names no region of this server; register it, and keep that connection open",
        field));
  }
  std::shared_ptr<const SharedRegion> region = found->second;
  lock.unlock();
  return CheckedSpan::Create(std::move(region), span, tensor, field);
}

absl::StatusOr<std::span<const std::byte>> SharedSpans::ToRead(const v1::SharedSpan& span,
                                                               const TensorDesc& tensor,
                                                               absl::string_view field) {
  POOLD_ASSIGN_OR_RETURN(CheckedSpan checked, regions_.Resolve(span, tensor, field));
  if (Overlaps(written_, checked)) return Overlap(span, field);
  return std::span<const std::byte>(Keep(std::move(checked), read_), span.length());
}

absl::StatusOr<std::byte*> SharedSpans::ToWrite(const v1::SharedSpan& span,
                                                const TensorDesc& tensor, absl::string_view field) {
  POOLD_ASSIGN_OR_RETURN(CheckedSpan checked, regions_.Resolve(span, tensor, field));
  if (Overlaps(read_, checked) || Overlaps(written_, checked)) return Overlap(span, field);
  return Keep(std::move(checked), written_);
}

bool SharedSpans::Overlaps(const Ranges& ranges, const CheckedSpan& span) {
  const auto after = ranges.lower_bound(span.end());
  return !span.bytes().empty() && after != ranges.begin() &&
         std::prev(after)->second > span.begin();
}

std::byte* SharedSpans::Keep(CheckedSpan span, Ranges& ranges) {
  auto begin = span.begin();
  auto end = span.end();
  while (Overlaps(ranges, span)) {
    const auto merged = ranges.extract(std::prev(ranges.lower_bound(span.end())));
    begin = std::min(begin, merged.key());
    end = std::max(end, merged.mapped());
  }
  if (begin < end) ranges.emplace(begin, end);
  return kept_.emplace_back(std::move(span)).bytes().data();
}

}  // namespace poold
