// What server and client agree on besides the messages.
#ifndef POOLD_PROTO_PROTOCOL_H_
#define POOLD_PROTO_PROTOCOL_H_

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>

#include "grpcpp/support/string_ref.h"

namespace poold {

// The size of the request message, which lets the server admit a call before reading it.
inline constexpr char kSizeHintHeader[] = "poold-request-bytes";
// The caller holds its one message back until the response headers come, which they do once the
// call is admitted.
inline constexpr char kHeldHeader[] = "poold-request-held";
// How long to wait before a retry; negative if none can succeed.
inline constexpr char kRetryHintTrailer[] = "grpc-retry-pushback-ms";

inline constexpr int kClientKeepaliveMs = 20'000;
inline constexpr int kShortestKeepaliveMs = 5'000;

// What either side puts in one message of a stream.
inline constexpr int64_t kStreamChunkBytes = 1 << 20;

inline std::optional<int64_t> FindNumber(
    const std::multimap<grpc::string_ref, grpc::string_ref>& metadata, const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(found->second.begin(), found->second.end(), number);
  return error == std::errc() && end == found->second.end() ? std::optional(number) : std::nullopt;
}

}  // namespace poold

#endif  // POOLD_PROTO_PROTOCOL_H_
