// Limits how many large messages are read at once, so that each is pooled while it is still in the
// cache. This is for speed alone; Admission guards memory.
#ifndef POOLD_SERVER_READ_TURNS_H_
#define POOLD_SERVER_READ_TURNS_H_

#include <algorithm>
#include <cstdint>

namespace poold {

// Not thread-safe.
class ReadTurns {
 public:
  // The calls of one size, which go in order.
  struct Lane {
    int64_t bytes = 0;
    int readers = 0;
    bool has_waiter = false;

    void Join(int64_t message) {
      bytes += message;
      ++readers;
    }
    void Leave(int64_t message) {
      bytes -= message;
      --readers;
    }
  };

  // `least` is what a saturated server reads at once in each lane.
  explicit ReadTurns(int64_t least) : least_(least), limit_(calm()) {}

  // Two may always read, so that one's pauses do not idle the server.
  bool HasRoom(const Lane& lane, int64_t message) const {
    return lane.readers < 2 || lane.bytes + message <= limit_;
  }

  void Narrow() { limit_ = std::clamp(limit_ / 2, least_, calm()); }
  // Grows towards the limit of a calm server, or `most` if that is more.
  void Widen(int64_t most) { limit_ = std::min(2 * limit_, std::max(calm(), most)); }

  Lane medium;
  Lane large;

 private:
  int64_t calm() const { return 16 * least_; }

  const int64_t least_;
  int64_t limit_;
};

}  // namespace poold

#endif  // POOLD_SERVER_READ_TURNS_H_
