#include "client/connections.h"

#include <algorithm>
#include <climits>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/errors.h"
#include "grpcpp/create_channel.h"
#include "proto/protocol.h"
#include "proto/tls.h"

namespace poold::internal {
namespace {

constexpr absl::Duration kLongestBackoff = absl::Seconds(1);

grpc::ChannelArguments ArgumentsFor(const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  arguments.SetLoadBalancingPolicyName("round_robin");
  arguments.SetMaxReceiveMessageSize(static_cast<int>(
      std::clamp<int64_t>(options.max_message_bytes, 2 * kStreamChunkBytes, INT_MAX)));
  // Our own retries need no copy of the request, so they serve large ones too.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kClientKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A restarted or new replica should get calls within moments.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls->server_name);
  }
  return arguments;
}

absl::StatusOr<std::vector<std::string>> SplitAddress(const std::string& address) {
  // In these, a comma is part of gRPC's own syntax.
  for (const char* scheme : {"unix:", "ipv4:", "ipv6:"}) {
    if (absl::StartsWith(address, scheme)) return std::vector{address};
  }
  std::vector<std::string> targets = absl::StrSplit(address, ',');
  for (std::string& target : targets) {
    absl::StripAsciiWhitespace(&target);
    if (target.empty() || absl::StartsWith(target, "http:/") ||
        absl::StartsWith(target, "https:/")) {
      return Invalid("the server address is %s; give host:port or unix:PATH", Quote(address));
    }
  }
  return targets;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Connections>> Connections::Open(const std::string& address,
                                                               const ClientOptions& options) {
  POOLD_ASSIGN_OR_RETURN(const std::vector<std::string> targets, SplitAddress(address));
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (const auto& tls = options.tls) {
    POOLD_ASSIGN_OR_RETURN(credentials, ClientTls({tls->cert_file, tls->key_file, tls->ca_file}));
  }
  auto connections = std::make_unique<Connections>();
  for (int i = 0; i < options.connections; ++i) {
    for (const std::string& target : targets) {
      connections->channels_.push_back(
          grpc::CreateCustomChannel(target, credentials, ArgumentsFor(options)));
    }
  }
  return connections;
}

grpc::GenericStub Connections::Next() {
  size_t index = 0;
  for (size_t tries = channels_.size(); tries > 0 && channels_.size() > 1; --tries) {
    index = turn_.fetch_add(1, std::memory_order_relaxed) % channels_.size();
    if (channels_[index]->GetState(false) != GRPC_CHANNEL_TRANSIENT_FAILURE) break;
  }
  return grpc::GenericStub(channels_[index]);
}

Outcome Outcome::Of(const grpc::Status& status, const grpc::ClientContext& context) {
  if (status.ok()) return {};
  Outcome outcome{{static_cast<absl::StatusCode>(status.error_code()), status.error_message()}};
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED) {
    // Without a hint the refusal is gRPC's own: its message limit, or its quota cutting any call.
    const auto hint = FindNumber(context.GetServerTrailingMetadata(), kRetryHintTrailer);
    outcome.too_large =
        hint ? *hint < 0 : absl::StrContains(status.error_message(), "larger than max");
    outcome.retryable = !outcome.too_large;
    outcome.answered = hint.has_value();
    outcome.least_delay = absl::Milliseconds(hint.value_or(0));
  } else {
    outcome.answered = status.error_code() == grpc::INVALID_ARGUMENT;
    // A server that is shutting down cancels the calls that it has not started.
    outcome.retryable =
        status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::CANCELLED;
  }
  return outcome;
}

std::optional<absl::Time> Retries::After(const Outcome& outcome) {
  if (!outcome.retryable || tries_left_-- <= 0) return std::nullopt;
  thread_local std::minstd_rand random(std::random_device{}());
  const double jitter = std::uniform_real_distribution(0.5, 1.0)(random);
  const absl::Time next = absl::Now() + outcome.least_delay + backoff_ * jitter;
  backoff_ = std::min(2 * backoff_, kLongestBackoff);
  return next < deadline_ ? std::optional(next) : std::nullopt;
}

}  // namespace poold::internal
