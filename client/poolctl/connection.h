// From the connection flags to a client, failing soon if no server is there.
#ifndef POOLD_CLIENT_POOLCTL_CONNECTION_H_
#define POOLD_CLIENT_POOLCTL_CONNECTION_H_

#include <optional>
#include <string>

#include "poold/client.h"

namespace poold::ctl {

struct ConnectionFlags {
  std::string server = "127.0.0.1:50051";
  std::optional<absl::Duration> timeout;
  std::optional<int64_t> max_message_bytes;
  bool use_tls = false;  // implied by any field of `tls`
  TlsOptions tls;

  // Applies the flags that were given on top of `options`.
  absl::StatusOr<Client> Connect(ClientOptions options) const;
  // A client for a small first call, which gives up on a missing server within seconds.
  absl::StatusOr<Client> ConnectImpatiently() const;

  // Returns `status`, reworded to name the server and the likely fix if the fault lies there.
  absl::Status Explain(const absl::Status& status) const;
};

// How long a first call may take unless --timeout says otherwise.
inline constexpr absl::Duration kFirstCallTimeout = absl::Seconds(4);

inline bool IsUnanswered(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_CONNECTION_H_
