#include "server/listener.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "proto/protocol.h"

namespace poold {

absl::Status CheckHostPort(absl::string_view flag, const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = -1;
  if (colon != std::string::npos && colon > 0 && address.find('/') == std::string::npos &&
      absl::SimpleAtoi(address.substr(colon + 1), &port) && port >= 0 && port <= 65535) {
    return absl::OkStatus();
  }
  return Invalid(
      "%s is %s; give HOST:PORT, such as 127.0.0.1:50051, or 0.0.0.0:50051 for every interface",
      flag, Quote(address));
}

std::string WithPort(const std::string& address, int port) {
  return absl::StrCat(address.substr(0, address.rfind(':') + 1), port);
}

absl::Status Listener::Start(absl::string_view flag, const std::string& address,
                             const std::shared_ptr<grpc::ServerCredentials>& credentials,
                             int loops) {
  absl::string_view path = address;
  const bool local = absl::ConsumePrefix(&path, "unix://") || absl::ConsumePrefix(&path, "unix:");
  // gRPC would silently take a socket over from a running server, and share a port with one.
  POOLD_RETURN_IF_ERROR(local ? ClaimSocketPath(std::string(path), flag)
                              : CheckHostPort(flag, address));
  builder_.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Not every gRPC can cap what it inflates, and tensors compress badly.
  for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP}) {
    builder_.SetCompressionAlgorithmSupportStatus(algorithm, false);
  }
  builder_.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                              kShortestKeepaliveMs);
  builder_.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  int port = 0;
  builder_.AddListeningPort(address, credentials, &port);
  router_.Register(builder_);
  for (int i = 0; i < loops; ++i) {
    loops_.emplace_back(builder_.AddCompletionQueue(),
                        [this](double busy) { admission_.Pace(busy); });
  }
  server_ = builder_.BuildAndStart();
  if (server_ == nullptr) {
    return Invalid(
        "cannot listen on %s %s: it is in use, or not an address of this machine; pick another",
        flag, address);
  }
  address_ = local ? address : WithPort(address, port);
  for (EventLoop& loop : loops_) {
    router_.AcceptOn(loop);
    loop.Start();
  }
  return absl::OkStatus();
}

void Listener::Stop(std::chrono::milliseconds patience) {
  if (server_ == nullptr) return;
  server_->Shutdown(std::chrono::system_clock::now() + patience);
  for (EventLoop& loop : loops_) loop.Stop();
  server_.reset();
}

}  // namespace poold
