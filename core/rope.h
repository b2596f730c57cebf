// Bytes that lie in several pieces, as they do when they come off a network.
#ifndef POOLD_CORE_ROPE_H_
#define POOLD_CORE_ROPE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/container/inlined_vector.h"
#include "core/axis.h"

namespace poold {

using Bytes = std::span<const std::byte>;

// Owns none of its pieces. Offsets count from the first byte ever appended.
class Rope {
 public:
  Rope() = default;
  explicit Rope(Bytes bytes) { Append(bytes); }

  int64_t size() const { return size_; }

  void Append(Bytes bytes) {
    if (bytes.empty()) return;
    pieces_.push_back({bytes.data(), {size_, size_ + std::ssize(bytes)}});
    size_ += std::ssize(bytes);
  }

  // Makes the next piece start at `offset`; the bytes in between must never be read.
  void SkipTo(int64_t offset) { size_ = offset; }

  // The bytes from `offset` to the end of their piece. Requires offset < size().
  Bytes From(int64_t offset) const {
    const Piece& piece = *Find(offset);
    return {piece.data + (offset - piece.range.begin), piece.data + piece.range.size()};
  }

  // Calls `visit(bytes)` for each part of `range`, in order.
  template <class Visit>
  void ForEachPiece(Range range, Visit visit) const {
    if (range.size() == 0) return;
    for (const auto* piece = Find(range.begin); range.size() > 0; ++piece) {
      const int64_t count = std::min(range.end, piece->range.end) - range.begin;
      visit(Bytes(piece->data + (range.begin - piece->range.begin), count));
      range.begin += count;
    }
  }

  void CopyTo(Range range, std::byte* to) const {
    ForEachPiece(range, [&](Bytes bytes) {
      std::memcpy(to, bytes.data(), bytes.size());
      to += bytes.size();
    });
  }

  // Returns `range` in one piece: where it lies if it can, else copied to `spare`.
  const std::byte* Contiguous(Range range, std::byte* spare) const {
    if (const Bytes bytes = From(range.begin); std::ssize(bytes) >= range.size()) {
      return bytes.data();
    }
    CopyTo(range, spare);
    return spare;
  }

  Rope Part(Range range) const {
    Rope part;
    ForEachPiece(range, [&](Bytes bytes) { part.Append(bytes); });
    return part;
  }

 private:
  struct Piece {
    const std::byte* data;
    Range range;
  };

  const Piece* Find(int64_t offset) const {
    return std::partition_point(pieces_.data(), pieces_.data() + pieces_.size(),
                                [&](const Piece& piece) { return piece.range.end <= offset; });
  }

  absl::InlinedVector<Piece, 2> pieces_;
  int64_t size_ = 0;
};

}  // namespace poold

#endif  // POOLD_CORE_ROPE_H_
