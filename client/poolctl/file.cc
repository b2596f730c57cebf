#include "client/poolctl/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "core/errors.h"

namespace poold::ctl {
namespace {

// Calls `transfer(bytes done)` until `size` bytes have moved or it moves none. Returns how many
// moved, or -1 with errno set.
template <typename Transfer>
int64_t Repeat(int64_t size, Transfer transfer) {
  int64_t done = 0;
  while (done < size) {
    const int64_t moved = transfer(done);
    if (moved == 0) break;
    if (moved < 0 && errno != EINTR) return -1;
    done += std::max<int64_t>(moved, 0);
  }
  return done;
}

}  // namespace

absl::Status FileError(absl::string_view verb, absl::string_view name) {
  return absl::FailedPreconditionError(
      absl::StrFormat("cannot %s %s: %s", verb, name, std::strerror(errno)));
}

absl::StatusOr<File> File::Open(const std::string& path, int flags, std::string name) {
  const bool reads = flags == O_RDONLY;
  if (path == "-") name = reads ? "standard input" : "standard output";
  const int descriptor =
      path == "-" ? dup(reads ? STDIN_FILENO : STDOUT_FILENO) : open(path.c_str(), flags, 0666);
  if (descriptor < 0) return FileError(reads ? "read" : "write", name);
  return File(descriptor, std::move(name));
}

absl::StatusOr<File> File::Scratch(const std::string& directory) {
  std::string path = directory + "/.poolctl-XXXXXX";
  std::string name = "a scratch file in " + directory;
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) return FileError("write", name);
  unlink(path.c_str());
  return File(descriptor, std::move(name));
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<int64_t> File::Size() const {
  struct stat info {};
  if (fstat(descriptor_, &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return info.st_size;
}

absl::StatusOr<int64_t> File::Read(std::span<std::byte> into) const {
  const int64_t got = Repeat(std::ssize(into), [&](int64_t done) {
    return read(descriptor_, &into[done], into.size() - done);
  });
  if (got < 0) return FileError("read", name_);
  return got;
}

absl::Status File::ReadAt(int64_t offset, std::span<std::byte> into) const {
  const int64_t got = Repeat(std::ssize(into), [&](int64_t done) {
    return pread(descriptor_, &into[done], into.size() - done, offset + done);
  });
  if (got < 0) return FileError("read", name_);
  if (got < std::ssize(into)) return Invalid("%s was truncated while it was being read", name_);
  return absl::OkStatus();
}

absl::Status File::Write(std::span<const std::byte> bytes) const {
  const int64_t put = Repeat(std::ssize(bytes), [&](int64_t done) {
    return write(descriptor_, &bytes[done], bytes.size() - done);
  });
  return put == std::ssize(bytes) ? absl::OkStatus() : FileError("write", name_);
}

absl::Status File::WriteAt(int64_t offset, std::span<const std::byte> bytes) const {
  const int64_t put = Repeat(std::ssize(bytes), [&](int64_t done) {
    return pwrite(descriptor_, &bytes[done], bytes.size() - done, offset + done);
  });
  return put == std::ssize(bytes) ? absl::OkStatus() : FileError("write", name_);
}

absl::StatusOr<int64_t> File::CopyTo(const File& to, int64_t limit) const {
  std::vector<std::byte> buffer(1 << 20);
  int64_t copied = 0;
  while (copied < limit) {
    const auto piece = std::span(buffer).first(std::min(limit - copied, std::ssize(buffer)));
    POOLD_ASSIGN_OR_RETURN(const int64_t got, Read(piece));
    if (got == 0) break;
    POOLD_RETURN_IF_ERROR(to.Write(piece.first(got)));
    copied += got;
  }
  return copied;
}

absl::Status File::Close() {
  return close(std::exchange(descriptor_, -1)) == 0 ? absl::OkStatus() : FileError("write", name_);
}

}  // namespace poold::ctl
