// Messages as gRPC buffers, whose tensor bytes are sent from and read where they lie.
#ifndef POOLD_PROTO_WIRE_BUFFER_H_
#define POOLD_PROTO_WIRE_BUFFER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/rope.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/support/byte_buffer.h"

namespace poold {

// Keeps sent bytes alive until gRPC lets go of them.
using Owner = std::shared_ptr<const void>;

// Shorter payloads are copied, which is faster than a slice of their own.
inline constexpr int64_t kShortestUncopied = 16 << 10;

class WireWriter {
 public:
  WireWriter() {
    text_.reserve(256);
    pieces_.reserve(16);
  }

  // Adds the fields of `message` to the message being written.
  void Fields(const google::protobuf::MessageLite& message);

  // Adds a bytes field. The bytes must stay as they are until Finish, and while `owner` is held.
  void Payload(int number, Bytes bytes, const Owner& owner);

  // Adds a message field that holds whatever `write()` adds.
  template <class Write>
  void Message(int number, Write write) {
    const size_t header = pieces_.size();
    pieces_.emplace_back();
    const int64_t start = size_;
    write();
    pieces_[header] = Header(number, size_ - start);
  }

  int64_t size() const { return size_; }

  grpc::ByteBuffer Finish() const;

 private:
  // Either `range` of the text, or `range.size()` bytes at `outside`.
  struct Piece {
    Range range;
    const std::byte* outside = nullptr;
    Owner owner{};
  };

  Piece Header(int number, int64_t length);

  std::string text_;
  std::vector<Piece> pieces_;
  int64_t size_ = 0;
};

// For a message without tensor bytes.
grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message);

// A received message. Holds gRPC's slices and shows them as one rope.
class WireMessage {
 public:
  WireMessage() = default;
  // Leaves `buffer` empty.
  explicit WireMessage(grpc::ByteBuffer& buffer);
  // A copy would point into the original's short slices, which hold their bytes inline.
  WireMessage(WireMessage&& other) noexcept { Swap(other); }
  WireMessage& operator=(WireMessage&& other) noexcept {
    WireMessage(std::move(other)).Swap(*this);
    return *this;
  }

  const Rope& bytes() const { return bytes_; }

 private:
  void Swap(WireMessage& other) noexcept;

  // Outlives the slices. While its memory quota is full, gRPC 1.51 can crash if a slice drops the
  // last reference to received bytes; a buffer does so safely.
  grpc::ByteBuffer buffer_;
  std::vector<grpc::Slice> slices_;
  Rope bytes_;
};

}  // namespace poold

#endif  // POOLD_PROTO_WIRE_BUFFER_H_
