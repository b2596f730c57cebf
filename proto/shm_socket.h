// The exchange on --shm-socket: the client sends one byte with a sealed memfd, and the server
// answers one line, "OK <handle>" or "ERROR <gRPC status number> <message>".
#ifndef POOLD_PROTO_SHM_SOCKET_H_
#define POOLD_PROTO_SHM_SOCKET_H_

#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace poold {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Returns `what`, and errno in words.
absl::Status SystemError(absl::StatusCode code, absl::string_view what);

absl::StatusOr<sockaddr_un> UnixAddress(const std::string& path);
absl::StatusOr<Descriptor> ConnectUnix(const std::string& path);
// Makes way for a listener: removes a socket that nobody serves, and refuses anything else there.
absl::Status ClaimSocketPath(const std::string& path, absl::string_view flag);

// Maps all `bytes` of a memfd for reading and writing, until the last copy is gone.
absl::StatusOr<std::shared_ptr<std::byte>> MapShared(int fd, int64_t bytes);

// The client's half. Returns the handle.
absl::StatusOr<std::string> RegisterRegion(int socket, int memfd);

// The server's half. The descriptor is invalid if none came.
Descriptor ReceiveRegion(int socket);
void AnswerRegistration(int socket, const absl::StatusOr<std::string>& handle);

}  // namespace poold

#endif  // POOLD_PROTO_SHM_SOCKET_H_
