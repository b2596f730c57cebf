#include "proto/wire_reader.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/errors.h"

namespace poold {
namespace {

enum WireType { kVarint, kFixed64, kLengthDelimited, kStartGroup, kEndGroup, kFixed32 };

constexpr int kLongestVarint = 10;
constexpr int kLongestLength = 5;  // and tag

absl::Status Malformed() { return Invalid("the message is not valid protobuf; check its encoder"); }

class Walker {
 public:
  // With no `skeleton`, it only measures.
  Walker(const Rope& wire, std::string* skeleton, Payloads* payloads)
      : wire_(wire), skeleton_(skeleton), payloads_(payloads) {}

  absl::Status Walk(WireSchema schema) {
    if (WalkMessage(wire_.size(), schema)) return absl::OkStatus();
    if (structure_bytes_ <= kMaxStructureBytes) return Malformed();
    return Invalid(
        "the message has over %s besides its tensors' elements; send fewer requests or "
        "shorter lists",
        FormatBytes(kMaxStructureBytes));
  }

  // Two bytes can make a message of over a hundred, and one an element of eight in a growing list.
  int64_t cost() const { return 96 * structure_bytes_ + numbers_cost_; }

 private:
  std::optional<uint64_t> ReadVarint(int64_t end, int longest) {
    uint64_t value = 0;
    for (int i = 0; i < longest && at_ < end; ++i) {
      if (piece_.empty()) piece_ = wire_.From(at_);
      const auto byte = static_cast<uint64_t>(piece_[0]);
      Skip(1);
      value |= (byte & 0x7F) << (7 * i);
      if (byte < 0x80) return value;
    }
    return std::nullopt;
  }

  void Skip(int64_t bytes) {
    at_ += bytes;
    piece_ = piece_.subspan(std::min<size_t>(bytes, piece_.size()));
  }

  void Keep(Range range) {
    if (skeleton_ == nullptr) return;
    wire_.ForEachPiece(range, [&](Bytes bytes) {
      skeleton_->append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    });
  }

  bool Count(int64_t bytes) { return (structure_bytes_ += bytes) <= kMaxStructureBytes; }

  // Returns the size of a value of `type`, after reading its length or, of a varint, all of it.
  std::optional<uint64_t> ReadSize(uint32_t type, int64_t end) {
    if (type == kLengthDelimited) return ReadVarint(end, kLongestLength);
    if (type == kFixed64 || type == kFixed32) return type == kFixed64 ? 8 : 4;
    if (type == kStartGroup || type == kEndGroup) return 0;
    if (type == kVarint && ReadVarint(end, kLongestVarint)) return 0;
    return std::nullopt;
  }

  bool WalkMessage(int64_t end, WireSchema schema) {
    int64_t unkept = at_;
    int64_t open_groups = 0;  // whose fields belong to no schema of ours
    while (at_ < end) {
      const int64_t start = at_;
      const std::optional<uint64_t> tag = ReadVarint(end, kLongestLength);
      if (!tag) return false;
      const int64_t after_tag = at_;
      const auto number = static_cast<int>(static_cast<uint32_t>(*tag) >> 3);
      const uint32_t type = *tag & 7;
      const std::optional<uint64_t> size = ReadSize(type, end);
      if (!size || *size > static_cast<uint64_t>(end - at_) || !Count(at_ - start)) return false;
      const Range value{at_, at_ + static_cast<int64_t>(*size)};
      open_groups += static_cast<int>(type == kStartGroup) - static_cast<int>(type == kEndGroup);
      const auto field = std::find_if(schema.begin(), schema.end(),
                                      [&](const WireField& f) { return f.number == number; });
      if (field == schema.end() || type != kLengthDelimited || open_groups != 0) {
        if (!Count(value.size())) return false;
      } else if (field->kind == WireField::kFixedNumbers) {
        numbers_cost_ += 4 * value.size();
      } else if (field->kind == WireField::kVarintNumbers) {
        numbers_cost_ += 24 * value.size();
      } else if (value.size() > 0) {
        Keep({std::exchange(unkept, value.end), after_tag});
        if (!Replace(*field, value)) return false;
      }
      Skip(value.end - at_);
    }
    Keep({unkept, end});
    return true;
  }

  // Writes the field's new length and value.
  bool Replace(const WireField& field, Range value) {
    if (skeleton_ == nullptr) {
      return field.kind == WireField::kPayload || WalkMessage(value.end, field.fields);
    }
    const size_t length_at = skeleton_->size();
    skeleton_->append(kLongestLength, '\0');
    if (field.kind == WireField::kPayload) {
      const uint32_t reference = payloads_->Add(wire_.Part(value));
      skeleton_->append(reinterpret_cast<const char*>(&reference), sizeof(reference));
    } else if (!WalkMessage(value.end, field.fields)) {
      return false;
    }
    size_t length = skeleton_->size() - length_at - kLongestLength;
    for (int i = 0; i < kLongestLength; ++i, length >>= 7) {
      (*skeleton_)[length_at + i] =
          static_cast<char>((length & 0x7F) | (i + 1 < kLongestLength ? 0x80 : 0));
    }
    return true;
  }

  const Rope& wire_;
  std::string* const skeleton_;
  Payloads* const payloads_;
  int64_t at_ = 0;
  Bytes piece_;  // from `at_` on, or empty
  int64_t structure_bytes_ = 0;
  int64_t numbers_cost_ = 0;
};

}  // namespace

const Rope& Payloads::Of(const std::string& reference) const {
  static const Rope empty;
  if (reference.empty()) return empty;
  uint32_t index = 0;
  std::memcpy(&index, reference.data(), sizeof(index));
  return ropes_[index];
}

absl::StatusOr<int64_t> ParseCost(const Rope& wire, WireSchema schema) {
  Walker walker(wire, nullptr, nullptr);
  POOLD_RETURN_IF_ERROR(walker.Walk(schema));
  return walker.cost();
}

absl::StatusOr<Payloads> ParseMessage(const Rope& wire, WireSchema schema,
                                      google::protobuf::MessageLite& message) {
  std::string skeleton;
  skeleton.reserve(256);
  Payloads payloads;
  POOLD_RETURN_IF_ERROR(Walker(wire, &skeleton, &payloads).Walk(schema));
  if (!message.ParseFromString(skeleton)) return Malformed();
  return payloads;
}

}  // namespace poold
