#include "server/admission.h"

#include <algorithm>
#include <utility>

namespace poold {
namespace {

// What gRPC and the server keep for any open call.
constexpr int64_t kCallBytes = 16 << 10;
// A connection that gives no hints may surprise us with this many large messages at once.
constexpr int kUnhintedReads = 4;
constexpr size_t kRememberedPeers = 8192;
constexpr std::chrono::milliseconds kContentionMemory(500);
constexpr std::chrono::milliseconds kShortestRetry(100);
constexpr std::chrono::milliseconds kLongestRetry(2000);
constexpr std::chrono::milliseconds kRetrySpacing(2);

}  // namespace

// Large calls queue, and leave a sixteenth of the budget to small ones, which pass them.
bool Admission::IsLarge(int64_t bytes) const {
  return bytes > std::clamp<int64_t>(options_.budget / 64, 4 * kCallBytes, 1 << 20);
}

int64_t Admission::GuessOf(const Ticket& ticket) const {
  if (!ticket.peer_) return ticket.hint_;
  return ticket.peer_->recent_bytes.value_or(std::min(options_.max_message, options_.budget / 8));
}

// A call that is yet to be read gets room for a result as large as its message.
int64_t Admission::ChargeOf(const Ticket& ticket) const {
  if (ticket.wanted_) return *ticket.wanted_;
  const int64_t guess = GuessOf(ticket);
  return std::max(guess, std::min(2 * guess + kCallBytes, options_.budget / 16 * 15));
}

bool Admission::Fits(const Ticket& ticket, int64_t charge) const {
  if (charge <= ticket.charged_) return true;
  if (usage_.charged - ticket.charged_ + charge > options_.budget) return false;
  const int64_t other_large = large_bytes_ - (IsLarge(ticket.charged_) ? ticket.charged_ : 0);
  return !IsLarge(charge) || other_large == 0 || other_large + charge <= options_.budget / 16 * 15;
}

bool Admission::TryGrant(Ticket& ticket, bool out_of_turn) {
  const bool reads = !ticket.wanted_;
  if (reads && ticket.peer_ && ticket.peer_->reading >= kUnhintedReads) return false;
  const int64_t charge = ChargeOf(ticket);
  const int64_t guess = reads ? GuessOf(ticket) : 0;
  // What fits in the lookahead arrives whether or not it is read.
  const bool paced = guess > ticket.lookahead_ && !out_of_turn;
  Lane* const lane = IsLarge(charge) ? &turns_.large : paced ? &turns_.medium : nullptr;
  if (reads && lane != nullptr && lane->has_waiter) return false;
  const bool fits = Fits(ticket, charge);
  if (!fits) NoteContention();
  if (!fits || (paced && !turns_.HasRoom(*lane, guess))) {
    if (lane != nullptr) lane->has_waiter = true;
    return false;
  }
  if (reads) JoinReaders(ticket, lane);
  Charge(ticket, charge, ticket.wanted_own_);
  return true;
}

void Admission::Charge(Ticket& ticket, int64_t bytes, int64_t own) {
  large_bytes_ += (IsLarge(bytes) ? bytes : 0) - (IsLarge(ticket.charged_) ? ticket.charged_ : 0);
  usage_.charged += bytes - std::exchange(ticket.charged_, bytes);
  usage_.own += own - std::exchange(ticket.own_, own);
  if (std::abs(usage_.charged - reported_.charged) + std::abs(usage_.own - reported_.own) >
      options_.budget / 64) {
    reported_ = usage_;
    on_change_(usage_);
  }
}

Admission::Verdict Admission::Enter(Ticket& ticket, std::optional<int64_t> hint,
                                    const std::string& peer, bool held) {
  if (hint > std::min(options_.max_message, options_.budget)) return Verdict::kTooLarge;
  const std::lock_guard lock(mutex_);
  ticket.hint_ = std::max<int64_t>(hint.value_or(0), 0);
  ticket.lookahead_ = held ? 0 : options_.lookahead;
  if (!hint) {
    if (peers_.size() >= kRememberedPeers) peers_.clear();
    std::shared_ptr<Peer>& known = peers_[peer];
    ticket.peer_ = known = known ? known : std::make_shared<Peer>();
  }
  if (TryGrant(ticket)) return Verdict::kGranted;
  // A new connection's guess is far too high for a burst of small calls.
  const bool stranger = ticket.peer_ && !ticket.peer_->recent_bytes;
  return Wait(ticket, kCallBytes + (stranger ? 0 : std::min(GuessOf(ticket), ticket.lookahead_)));
}

void Admission::EndRead(Ticket& ticket, std::optional<int64_t> bytes) {
  const std::lock_guard lock(mutex_);
  LeaveReaders(ticket);
  if (bytes && ticket.peer_) {
    ticket.peer_->recent_bytes = std::max(*bytes, ticket.peer_->recent_bytes.value_or(0) / 2);
  }
  // The bytes are here, whatever was guessed.
  if (bytes > ticket.charged_) Charge(ticket, *bytes, ticket.own_);
  GrantWaiters();
}

Admission::Verdict Admission::Resize(Ticket& ticket, int64_t received, int64_t own) {
  if (received + own > options_.budget) return Verdict::kTooLarge;
  const std::lock_guard lock(mutex_);
  ticket.wanted_ = received + own;
  ticket.wanted_own_ = own;
  if (TryGrant(ticket)) {
    GrantWaiters();
    return Verdict::kGranted;
  }
  // Two that hold much and want more could wait for each other.
  const auto holds_much = [&](const Ticket* other) { return IsLarge(other->charged_); };
  if (holds_much(&ticket) && std::any_of(waiters_.begin(), waiters_.end(), holds_much)) {
    GrantWaiters();
    return Verdict::kBusy;
  }
  return Wait(ticket, kCallBytes);
}

Admission::Verdict Admission::Wait(Ticket& ticket, int64_t buffered) {
  if (buffered_bytes_ + buffered > std::max<int64_t>(options_.budget / 8, 20 << 20)) {
    // Turns are for speed alone, and no reason to refuse a call.
    const bool granted = TryGrant(ticket, /*out_of_turn=*/true);
    GrantWaiters();
    return granted ? Verdict::kGranted : Verdict::kBusy;
  }
  ticket.buffered_ = buffered;
  buffered_bytes_ += buffered;
  ticket.place_ = waiters_.insert(ticket.charged_ > 0 ? waiters_.begin() : waiters_.end(), &ticket);
  ticket.waiting_ = true;
  ++usage_.waiting;
  return Verdict::kWaiting;
}

void Admission::Dequeue(Ticket& ticket) {
  waiters_.erase(ticket.place_);
  buffered_bytes_ -= ticket.buffered_;
  --usage_.waiting;
  ticket.waiting_.store(false, std::memory_order_release);
}

bool Admission::StopWaiting(Ticket& ticket) {
  const std::lock_guard lock(mutex_);
  if (!ticket.waiting()) return true;
  Dequeue(ticket);
  GrantWaiters();
  return false;
}

void Admission::JoinReaders(Ticket& ticket, Lane* lane) {
  ticket.reading_ = GuessOf(ticket);
  ticket.lane_ = lane;
  if (lane != nullptr) lane->Join(*ticket.reading_);
  if (ticket.peer_) ++ticket.peer_->reading;
}

void Admission::LeaveReaders(Ticket& ticket) {
  if (!ticket.reading_) return;
  if (ticket.lane_ != nullptr) ticket.lane_->Leave(*ticket.reading_);
  if (ticket.peer_) --ticket.peer_->reading;
  ticket.reading_.reset();
}

void Admission::Release(Ticket& ticket) {
  const std::lock_guard lock(mutex_);
  LeaveReaders(ticket);
  Charge(ticket, 0, 0);
  GrantWaiters();
}

void Admission::GrantWaiters() {
  // Bounds the time under the lock; those further back move up as these are served.
  constexpr int kMostPassedOver = 64;
  turns_.medium.has_waiter = turns_.large.has_waiter = false;
  int passed_over = 0;
  for (auto next = waiters_.begin(); next != waiters_.end() && passed_over < kMostPassedOver;) {
    Ticket& ticket = **next++;
    if (TryGrant(ticket)) {
      Dequeue(ticket);
      ticket.wake_();
    } else {
      ++passed_over;
    }
  }
}

void Admission::Pace(double busy) {
  const std::lock_guard lock(mutex_);
  if (busy > 0.85) {
    turns_.Narrow();
  } else if (busy < 0.6) {
    turns_.Widen(waiters_.empty() ? 0 : options_.budget);
    GrantWaiters();
  }
}

std::chrono::milliseconds Admission::NextRetryDelay() {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  last_retry_ = std::clamp(last_retry_ + kRetrySpacing, now + kShortestRetry, now + kLongestRetry);
  return std::chrono::duration_cast<std::chrono::milliseconds>(last_retry_ - now);
}

void Admission::NoteContention() { last_contended_ = std::chrono::steady_clock::now(); }

bool Admission::contended() const {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  const bool head_lacks_room =
      !waiters_.empty() && !Fits(*waiters_.front(), ChargeOf(*waiters_.front()));
  return head_lacks_room || now - last_contended_.load() < kContentionMemory;
}

Admission::Usage Admission::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

}  // namespace poold
