// Compares the wire reader with generated code on any bytes, for the tests and the fuzzer.
#ifndef POOLD_TESTS_PROTO_DIFFERENTIAL_H_
#define POOLD_TESTS_PROTO_DIFFERENTIAL_H_

#include <string>
#include <vector>

#include "proto/codec.h"
#include "tests/support/random_data.h"

namespace poold::test {

inline std::string Flatten(const Rope& rope) {
  std::string flat(rope.size(), '\0');
  rope.CopyTo({0, rope.size()}, reinterpret_cast<std::byte*>(flat.data()));
  return flat;
}

// Swaps each reference for its bytes. In poold.v1, every bytes field is a payload.
inline void RestorePayloads(const Payloads& payloads, google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const auto& reflection = *message.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  for (const Field* field : fields) {
    if (field->type() == Field::TYPE_BYTES) {
      reflection.SetString(&message, field,
                           Flatten(payloads.Of(reflection.GetString(message, field))));
    } else if (field->type() == Field::TYPE_MESSAGE && !field->is_repeated()) {
      RestorePayloads(payloads, *reflection.MutableMessage(&message, field));
    } else if (field->type() == Field::TYPE_MESSAGE) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        RestorePayloads(payloads, *reflection.MutableRepeatedMessage(&message, field, i));
      }
    }
  }
}

struct MessageKind {
  const google::protobuf::Message& prototype;
  WireSchema schema;
};

inline std::vector<MessageKind> MessageKinds() {
  return {{v1::PoolRequest::default_instance(), kPoolRequestSchema},
          {v1::PoolResponse::default_instance(), kPoolResponseSchema},
          {v1::PoolBatchRequest::default_instance(), kBatchRequestSchema},
          {v1::PoolBatchResponse::default_instance(), kBatchResponseSchema},
          {v1::PoolStreamRequest::default_instance(), kStreamRequestSchema},
          {v1::PoolStreamResponse::default_instance(), kStreamResponseSchema}};
}

enum class Agreement { kBothAccept, kBothRefuse, kNone };

// The reader sees `wire` cut at random, each piece in an allocation of its own. Requires less than
// kMaxStructureBytes.
inline Agreement CompareParsers(const MessageKind& kind, const std::string& wire, Random& random) {
  std::vector<std::vector<char>> pieces;
  Rope rope;
  const auto longest = random.Pick<int64_t>({1, 4, 50, 1 << 20});
  for (int64_t at = 0; at < std::ssize(wire); at = rope.size()) {
    const int64_t end = std::min<int64_t>(std::ssize(wire), at + random.Between(1, longest));
    rope.Append(
        std::as_bytes(std::span(pieces.emplace_back(wire.begin() + at, wire.begin() + end))));
  }
  const std::unique_ptr<google::protobuf::Message> want(kind.prototype.New());
  const std::unique_ptr<google::protobuf::Message> got(kind.prototype.New());
  const absl::StatusOr<Payloads> payloads = ParseMessage(rope, kind.schema, *got);
  if (payloads.ok() != want->ParseFromString(wire)) return Agreement::kNone;
  if (!payloads.ok()) return Agreement::kBothRefuse;
  RestorePayloads(*payloads, *got);
  const bool same = got->SerializeAsString() == want->SerializeAsString();
  return same && ParseCost(rope, kind.schema).ok() ? Agreement::kBothAccept : Agreement::kNone;
}

}  // namespace poold::test

#endif  // POOLD_TESTS_PROTO_DIFFERENTIAL_H_
