#include "proto/shm_socket.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/errors.h"

namespace poold {
namespace {

// One byte, and room for exactly one descriptor; the kernel closes any more.
struct Envelope {
  Envelope() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
  Envelope(const Envelope&) = delete;

  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{};
};

}  // namespace

absl::Status SystemError(absl::StatusCode code, absl::string_view what) {
  return {code, absl::StrCat(what, ": ", std::generic_category().message(errno))};
}

absl::StatusOr<sockaddr_un> UnixAddress(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    return Invalid("the socket path %s has %d bytes; use 1 to %d", Quote(path), path.size(),
                   sizeof(address.sun_path) - 1);
  }
  path.copy(address.sun_path, path.size());
  return address;
}

absl::StatusOr<Descriptor> ConnectUnix(const std::string& path) {
  POOLD_ASSIGN_OR_RETURN(const sockaddr_un address, UnixAddress(path));
  const std::string failure = absl::StrCat("cannot connect to ", absl::CHexEscape(path));
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 10};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection.get(), SOL_SOCKET, option, &patience, sizeof(patience));
  }
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) !=
      0) {
    return SystemError(
        errno == EACCES ? absl::StatusCode::kPermissionDenied : absl::StatusCode::kUnavailable,
        failure);
  }
  return connection;
}

absl::Status ClaimSocketPath(const std::string& path, absl::string_view flag) {
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode))
    return Invalid("%s %s is not a socket; remove it or pick another path", flag, path);
  if (!absl::IsUnavailable(ConnectUnix(path).status())) {
    return Invalid("%s %s is in use; stop that server or pick another path", flag, path);
  }
  unlink(path.c_str());
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<std::byte>> MapShared(int fd, int64_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) {
    return SystemError(
        errno == ENOMEM ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInvalidArgument,
        "cannot map the region for reading and writing");
  }
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(data),
                                    [bytes](std::byte* mapped) { munmap(mapped, bytes); });
}

absl::StatusOr<std::string> RegisterRegion(int socket, int memfd) {
  Envelope envelope;
  cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &memfd, sizeof(int));
  // If this fails, a server that has hung up may still have said why.
  TEMP_FAILURE_RETRY(sendmsg(socket, &envelope.header, MSG_NOSIGNAL));
  char line[512];
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket, line, sizeof(line), 0));
  const absl::string_view answer(line, size > 0 ? size - 1 : 0);
  const std::vector<absl::string_view> words = absl::StrSplit(answer, absl::MaxSplits(' ', 2));
  if (words.size() == 2 && words[0] == "OK") return std::string(words[1]);
  if (int code = 0; words.size() == 3 && absl::SimpleAtoi(words[1], &code) && code != 0) {
    return absl::Status(static_cast<absl::StatusCode>(code), words[2]);
  }
  return absl::UnavailableError(
      "no answer on the shared-memory socket; is it the server's --shm-socket?");
}

Descriptor ReceiveRegion(int socket) {
  Envelope envelope;
  int fd = -1;
  if (recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) > 0) {
    const cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof(int))) {
      std::memcpy(&fd, CMSG_DATA(rights), sizeof(int));
    }
  }
  return Descriptor(fd);
}

void AnswerRegistration(int socket, const absl::StatusOr<std::string>& handle) {
  const std::string line = handle.ok() ? absl::StrCat("OK ", *handle, "\n")
                                       : absl::StrCat("ERROR ", handle.status().raw_code(), " ",
                                                      handle.status().message(), "\n");
  send(socket, line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace poold
