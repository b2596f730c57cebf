// The bytes of a client's unanswered requests. Past a few megabytes, further requests wait here
// until the server admits them: sent at once, they would only wait in its memory and crowd its
// cache.
#ifndef POOLD_CLIENT_BACKLOG_H_
#define POOLD_CLIENT_BACKLOG_H_

#include <atomic>
#include <chrono>
#include <cstdint>

namespace poold::internal {

// Thread-safe.
class Backlog {
 public:
  // Counts a request in, and returns whether to hold it back.
  bool Add(int64_t bytes) {
    return bytes_.fetch_add(bytes) > kMostUnheld && bytes >= kLeastHeld && holding_works_;
  }
  void Remove(int64_t bytes) { bytes_ -= bytes; }

  // A proxy that buffers requests would never answer a held one, so one without tensors goes first.
  // Returns whether to send such a trial now.
  bool StartTrial() {
    if (holding_works_ || bytes_ <= kMostUnheld) return false;
    const Clock::time_point now = Clock::now();
    Clock::time_point due = next_trial_;
    return now >= due && next_trial_.compare_exchange_strong(due, now + kTrialInterval);
  }
  void TrialSucceeded() { holding_works_ = true; }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr int64_t kMostUnheld = 4 << 20;
  // For less, the round trip costs more than it spares the server.
  static constexpr int64_t kLeastHeld = 64 << 10;
  static constexpr std::chrono::seconds kTrialInterval{10};

  std::atomic<int64_t> bytes_ = 0;
  std::atomic<bool> holding_works_ = false;
  std::atomic<Clock::time_point> next_trial_{};
};

}  // namespace poold::internal

#endif  // POOLD_CLIENT_BACKLOG_H_
