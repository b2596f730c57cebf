// The part of a streamed tensor that has arrived and is still needed.
#ifndef POOLD_SERVER_INPUT_WINDOW_H_
#define POOLD_SERVER_INPUT_WINDOW_H_

#include <algorithm>
#include <deque>
#include <memory>

#include "core/buffer_pool.h"
#include "core/rope.h"
#include "proto/wire_buffer.h"

namespace poold {

class InputWindow {
 public:
  // Offsets in the whole tensor: of the first byte held, and of the next to come.
  int64_t begin() const { return chunks_.empty() ? end_ : chunks_.front().offset; }
  int64_t end() const { return end_; }

  // `data` points into `message`.
  void Append(WireMessage message, const Rope& data) {
    if (data.size() == 0) return;
    if (data.size() >= kBlockBytes / 2 && data.size() >= message.bytes().size() - 64) {
      chunks_.push_back({end_, data, std::move(message)});
    } else {
      // A short message may pin a much larger buffer of gRPC's, so its bytes are copied together.
      if (chunks_.empty() || !chunks_.back().block ||
          chunks_.back().data.size() + data.size() > kBlockBytes) {
        chunks_.push_back(
            {.offset = end_,
             .block = BufferPool::Default().Allocate(std::max(kBlockBytes, data.size()))});
      }
      Chunk& last = chunks_.back();
      data.CopyTo({0, data.size()}, last.block.get() + last.data.size());
      last.data = Rope(Bytes(last.block.get(), last.data.size() + data.size()));
    }
    end_ += data.size();
  }

  void DropBefore(int64_t offset) {
    while (!chunks_.empty() && chunks_.front().offset + chunks_.front().data.size() <= offset)
      chunks_.pop_front();
  }

  // What is held, up to at least `end`. Stays valid while more is appended.
  Rope View(int64_t end) const {
    Rope rope;
    rope.SkipTo(begin());
    for (auto chunk = chunks_.begin(); chunk != chunks_.end() && chunk->offset < end; ++chunk) {
      chunk->data.ForEachPiece({0, chunk->data.size()}, [&](Bytes piece) { rope.Append(piece); });
    }
    return rope;
  }

 private:
  static constexpr int64_t kBlockBytes = 64 << 10;

  struct Chunk {
    int64_t offset;
    Rope data{};
    WireMessage message{};
    std::shared_ptr<std::byte> block{};
  };

  std::deque<Chunk> chunks_;
  int64_t end_ = 0;
};

}  // namespace poold

#endif  // POOLD_SERVER_INPUT_WINDOW_H_
