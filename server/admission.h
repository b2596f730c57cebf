// The memory budget. A call is charged a guess before its message is read, and the true amount once
// that is known; what does not fit waits its turn or is refused.
#ifndef POOLD_SERVER_ADMISSION_H_
#define POOLD_SERVER_ADMISSION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "server/read_turns.h"

namespace poold {

// Thread-safe. Each ticket belongs to one thread at a time.
class Admission {
 public:
  enum class Verdict { kGranted, kWaiting, kBusy, kTooLarge };

  struct Options {
    int64_t budget;
    int64_t max_message;
    int64_t lookahead;   // what gRPC takes in of a call that is not being read
    int64_t read_ahead;  // what a saturated server reads at once; more would leave the cache
  };

  struct Usage {
    int64_t charged = 0;
    int64_t own = 0;  // the part of `charged` that is not in gRPC's buffers
    int64_t waiting = 0;
  };

  class Ticket;

  // `on_change` is told of large changes in usage, under the lock.
  Admission(const Options& options, std::function<void(const Usage&)> on_change)
      : options_(options), on_change_(std::move(on_change)), turns_(options.read_ahead) {}

  // Asks to read a message of `hint` bytes or, with no hint, one like those that `peer` sent
  // lately. If it is `held`, the caller sends none of it until it is admitted.
  Verdict Enter(Ticket& ticket, std::optional<int64_t> hint, const std::string& peer,
                bool held = false);
  // Lets another call start reading: this one's message has come, or is taking long.
  void EndRead(Ticket& ticket, std::optional<int64_t> bytes);
  // Asks to hold `received` bytes of gRPC's and `own` bytes besides. Shrinking is always granted.
  Verdict Resize(Ticket& ticket, int64_t received, int64_t own);
  // Ends a wait. Returns whether it had been granted after all.
  bool StopWaiting(Ticket& ticket);
  void Release(Ticket& ticket);

  // Reads fewer messages at once while a thread that reads is `busy` nearly all of the time, and
  // more while it is not, as when callers are distant or slow.
  void Pace(double busy);

  // When a refused call should come back. A refusal costs as much as a small call, so the more
  // there are, the further their retries are spread.
  std::chrono::milliseconds NextRetryDelay();

  // Whether a call has lately had to wait for memory, or been refused it.
  bool contended() const;
  Usage usage() const;

 private:
  struct Peer {
    std::optional<int64_t> recent_bytes;
    int reading = 0;
  };

  using Lane = ReadTurns::Lane;

 public:
  class Ticket {
   public:
    // `wake` is called, under the lock and on any thread, when a wait ends well.
    explicit Ticket(std::function<void()> wake) : wake_(std::move(wake)) {}

    bool waiting() const { return waiting_.load(std::memory_order_acquire); }

   private:
    friend class Admission;

    std::function<void()> wake_;
    std::shared_ptr<Peer> peer_;
    int64_t hint_ = 0;
    int64_t lookahead_ = 0;
    int64_t charged_ = 0;
    int64_t own_ = 0;
    std::optional<int64_t> reading_;
    Lane* lane_ = nullptr;  // while it reads
    // What it asks for; no `wanted_` means that it asks to read.
    std::optional<int64_t> wanted_;
    int64_t wanted_own_ = 0;
    int64_t buffered_ = 0;  // while it waits
    std::list<Ticket*>::iterator place_;
    std::atomic<bool> waiting_ = false;
  };

 private:
  bool IsLarge(int64_t bytes) const;
  int64_t GuessOf(const Ticket& ticket) const;
  int64_t ChargeOf(const Ticket& ticket) const;
  bool Fits(const Ticket& ticket, int64_t charge) const;
  bool TryGrant(Ticket& ticket, bool out_of_turn = false);
  void Charge(Ticket& ticket, int64_t bytes, int64_t own);
  Verdict Wait(Ticket& ticket, int64_t buffered);
  void Dequeue(Ticket& ticket);
  void JoinReaders(Ticket& ticket, Lane* lane);
  void LeaveReaders(Ticket& ticket);
  void GrantWaiters();
  void NoteContention();

  const Options options_;
  const std::function<void(const Usage&)> on_change_;
  std::atomic<std::chrono::steady_clock::time_point> last_contended_{};

  mutable std::mutex mutex_;
  Usage usage_;
  Usage reported_;
  int64_t large_bytes_ = 0;
  ReadTurns turns_;
  std::list<Ticket*> waiters_;  // those that hold memory first
  int64_t buffered_bytes_ = 0;
  std::chrono::steady_clock::time_point last_retry_{};
  std::unordered_map<std::string, std::shared_ptr<Peer>> peers_;
};

}  // namespace poold

#endif  // POOLD_SERVER_ADMISSION_H_
