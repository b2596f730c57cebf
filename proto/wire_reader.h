// Parses a protobuf message without copying its tensor bytes. One walk over the wire format swaps
// each such field for a short reference; generated code parses what is left, so unknown, repeated
// and reordered fields mean what they always do.
#ifndef POOLD_PROTO_WIRE_READER_H_
#define POOLD_PROTO_WIRE_READER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/rope.h"
#include "google/protobuf/message_lite.h"

namespace poold {

// A field that leads to tensor data. Fields not listed are copied as they are.
struct WireField {
  enum Kind {
    kMessage,
    kPayload,        // bytes that stay where they are
    kFixedNumbers,   // elements as packed floats
    kVarintNumbers,  // elements as packed integers
  };

  int number;
  Kind kind;
  std::span<const WireField> fields{};  // of a kMessage
};

using WireSchema = std::span<const WireField>;

// The tensor bytes of one parsed message. They point into the wire bytes.
class Payloads {
 public:
  // Returns what the field that was parsed as `reference` really holds.
  const Rope& Of(const std::string& reference) const;

  // Returns the reference.
  uint32_t Add(Rope payload) {
    ropes_.push_back(std::move(payload));
    return static_cast<uint32_t>(ropes_.size() - 1);
  }

 private:
  std::vector<Rope> ropes_;
};

// A message that lives as long as `arena`, where its parts cost no allocations of their own.
template <class Message>
Message& NewOn(google::protobuf::Arena& arena) {
  return static_cast<Message&>(*Message::default_instance().New(&arena));
}

// All of a message but its tensors' elements.
inline constexpr int64_t kMaxStructureBytes = 2 << 20;

// Returns a bound on the memory that ParseMessage takes, or the error that it would give for the
// message's framing or size. Allocates nothing.
absl::StatusOr<int64_t> ParseCost(const Rope& wire, WireSchema schema);

absl::StatusOr<Payloads> ParseMessage(const Rope& wire, WireSchema schema,
                                      google::protobuf::MessageLite& message);

}  // namespace poold

#endif  // POOLD_PROTO_WIRE_READER_H_
