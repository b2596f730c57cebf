// Between poold.v1 messages and core types, for server and client alike.
#ifndef POOLD_PROTO_CODEC_H_
#define POOLD_PROTO_CODEC_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "poold/shape.h"
#include "poold/spec.h"
#include "poold/v1/pooling.pb.h"
#include "proto/wire_buffer.h"
#include "proto/wire_reader.h"

namespace poold {

// Where each message holds tensor data.
extern const WireSchema kPoolRequestSchema;
extern const WireSchema kPoolResponseSchema;
extern const WireSchema kBatchRequestSchema;
extern const WireSchema kBatchResponseSchema;
extern const WireSchema kStreamRequestSchema;
extern const WireSchema kStreamResponseSchema;

inline constexpr int64_t kMaxBatchItems = 4096;

void EncodeSpec(const PoolSpec& spec, v1::PoolSpec& message);
// Refuses unknown fields and more than one window. The rules of pooling are checked by core.
absl::StatusOr<PoolSpec> DecodeSpec(const v1::PoolSpec& message);

v1::InferShapeRequest EncodeShapeRequest(const PoolSpec& spec, const TensorDesc& x);
v1::InferShapeResponse EncodeShape(const InferredShape& shape);
InferredShape DecodeShape(const v1::InferShapeResponse& message, DataType dtype);

// For a Tensor or an InferShapeRequest.
template <class Message>
TensorDesc DecodeDesc(const Message& message) {
  return {static_cast<DataType>(message.dtype()), {message.shape().begin(), message.shape().end()}};
}

// A tensor that came in a message.
struct ReceivedTensor {
  TensorDesc desc;
  Rope data;
  Owner owner{};                           // of `data`, unless that lies in the message itself
  const v1::SharedSpan* shared = nullptr;  // in place of `data`
};

// Checks that the elements come in one form, and that `data` or `values` fill the shape.
absl::StatusOr<ReceivedTensor> DecodeTensor(const v1::Tensor& message, const Payloads& payloads,
                                            absl::string_view field);

// A tensor to send: its `data`, unless it lies in `shared` memory.
struct SentTensor {
  const TensorDesc& desc;
  Bytes data;
  const Owner& owner;
  const v1::SharedSpan* shared = nullptr;
  bool as_values = false;
};

void WriteTensor(int number, const SentTensor& tensor, WireWriter& writer);

}  // namespace poold

#endif  // POOLD_PROTO_CODEC_H_
