// TLS credentials from PEM files, which are read again when they change.
#ifndef POOLD_PROTO_TLS_H_
#define POOLD_PROTO_TLS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"

namespace poold {

// An empty path is a file not given.
struct TlsFiles {
  std::string cert;
  std::string key;
  std::string ca;
};

// Both check the files first, since gRPC would only fail each handshake. With `ca`, a server
// requires a client certificate; without it, a client trusts the system's roots.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerTls(const TlsFiles& files);
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientTls(const TlsFiles& files);

}  // namespace poold

#endif  // POOLD_PROTO_TLS_H_
