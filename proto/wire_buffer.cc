#include "proto/wire_buffer.h"

#include <algorithm>

#include "google/protobuf/io/coded_stream.h"

namespace poold {
namespace {

// Each slice holds the owner until it is sent, so the owner's use count shows progress.
constexpr int64_t kLongestSlice = 1 << 20;

}  // namespace

void WireWriter::Fields(const google::protobuf::MessageLite& message) {
  const int64_t start = std::ssize(text_);
  // Fails only at 2 GiB, which no message without its payloads reaches.
  static_cast<void>(message.AppendToString(&text_));
  pieces_.push_back({{start, std::ssize(text_)}});
  size_ += pieces_.back().range.size();
}

void WireWriter::Payload(int number, Bytes bytes, const Owner& owner) {
  pieces_.push_back(Header(number, std::ssize(bytes)));
  if (bytes.empty()) return;
  pieces_.push_back({{0, std::ssize(bytes)}, bytes.data(), owner});
  size_ += std::ssize(bytes);
}

WireWriter::Piece WireWriter::Header(int number, int64_t length) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  uint8_t header[16];
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, header);
  end = CodedOutputStream::WriteVarint64ToArray(length, end);
  const int64_t start = std::ssize(text_);
  text_.append(reinterpret_cast<const char*>(header), end - header);
  size_ += end - header;
  return {{start, std::ssize(text_)}};
}

grpc::ByteBuffer WireWriter::Finish() const {
  const auto stands_alone = [](const Piece& piece) {
    return piece.outside != nullptr && piece.range.size() >= kShortestUncopied;
  };
  absl::InlinedVector<grpc::Slice, 4> slices;
  for (auto piece = pieces_.begin(); piece != pieces_.end();) {
    if (stands_alone(*piece)) {
      for (int64_t at = 0; at < piece->range.size(); at += kLongestSlice) {
        slices.emplace_back(
            const_cast<std::byte*>(piece->outside + at),
            std::min(kLongestSlice, piece->range.size() - at),
            [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(piece->owner));
      }
      ++piece;
      continue;
    }
    const auto end = std::find_if(piece, pieces_.end(), stands_alone);
    size_t size = 0;
    std::for_each(piece, end, [&](const Piece& p) { size += p.range.size(); });
    auto* to = const_cast<uint8_t*>(slices.emplace_back(size).begin());
    for (; piece != end; to += piece++->range.size()) {
      const void* text = text_.data() + piece->range.begin;
      std::memcpy(to, piece->outside != nullptr ? piece->outside : text, piece->range.size());
    }
  }
  return {slices.data(), slices.size()};
}

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

WireMessage::WireMessage(grpc::ByteBuffer& buffer) {
  // Fails only for a buffer that holds no message, which then reads as an empty one.
  static_cast<void>(buffer.Dump(&slices_));
  buffer_.Swap(&buffer);
  for (const grpc::Slice& slice : slices_) {
    bytes_.Append(std::as_bytes(std::span(slice.begin(), slice.size())));
  }
}

void WireMessage::Swap(WireMessage& other) noexcept {
  buffer_.Swap(&other.buffer_);
  slices_.swap(other.slices_);
  std::swap(bytes_, other.bytes_);
}

}  // namespace poold
