#include "client/poolctl/connection.h"

#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace poold::ctl {

absl::StatusOr<Client> ConnectionFlags::Connect(ClientOptions options) const {
  options.timeout = timeout.value_or(options.timeout);
  options.max_message_bytes = max_message_bytes.value_or(options.max_message_bytes);
  if (use_tls || !(tls.ca_file + tls.cert_file + tls.server_name).empty()) options.tls = tls;
  return Client::Connect(server, options);
}

absl::StatusOr<Client> ConnectionFlags::ConnectImpatiently() const {
  return Connect({.timeout = kFirstCallTimeout, .max_attempts = 3});
}

absl::Status ConnectionFlags::Explain(const absl::Status& status) const {
  if (absl::IsUnimplemented(status) || (!status.ok() && status.message().empty())) {
    return {status.code(), absl::StrFormat("%s answered \"%s\"; check that it is a poold server",
                                           server, absl::StripSuffix(status.ToString(), ": "))};
  }
  if (!IsUnanswered(status)) return status;
  const char* fix = absl::IsUnavailable(status) ? "--server and the TLS flags match it"
                                                : "--timeout is long enough";
  return {status.code(), absl::StrFormat("no answer from %s (%s); check that poold runs there and "
                                         "that %s",
                                         server, status.message(), fix)};
}

}  // namespace poold::ctl
