#include "client/unary_call.h"

#include "core/buffer_pool.h"
#include "proto/protocol.h"

namespace poold::internal {
namespace {

constexpr std::chrono::seconds kKeepBuffersFor(5);

}  // namespace

Outcome UnaryCall::Run() {
  grpc::CompletionQueue queue;
  Start(queue, this);
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok) && !Advance()) {
  }
  return std::move(outcome_);
}

void UnaryCall::Start(grpc::CompletionQueue& queue, void* tag) {
  queue_ = &queue;
  tag_ = tag;
  Send();
}

void UnaryCall::Send() {
  WireWriter writer;
  outcome_ = cancelled_ ? Outcome{absl::CancelledError("the client was destroyed")}
                        : exchange_.Encode(writer, lease_);
  if (!outcome_.status.ok()) return WakeAt(absl::InfinitePast());
  Attempt& attempt = attempt_.emplace(writer.size());
  attempt.context.set_deadline(absl::ToChronoTime(retries_.deadline()));
  attempt.context.AddMetadata(kSizeHintHeader, std::to_string(attempt.bytes));
  if (connections_.backlog().Add(attempt.bytes) || exchange_.always_held()) {
    attempt.context.AddMetadata(kHeldHeader, "1");
    attempt.request = writer.Finish();
    attempt.held = connections_.Next().PrepareCall(&attempt.context, exchange_.method(), queue_);
    attempt.held->StartCall(tag_);
    return;
  }
  attempt.reader = connections_.Next().PrepareUnaryCall(&attempt.context, exchange_.method(),
                                                        writer.Finish(), queue_);
  attempt.reader->StartCall();
  attempt.reader->Finish(&attempt.reply, &attempt.status, tag_);
}

// Returns false if there are no more. Once the call has failed, the rest end at once.
bool UnaryCall::StartHeldStep(Attempt& attempt) {
  switch (attempt.steps++) {
    case 0:
      attempt.held->ReadInitialMetadata(tag_);
      return true;
    case 1:
      attempt.held->WriteLast(attempt.request, {}, tag_);
      return true;
    case 2:
      attempt.held->Read(&attempt.reply, tag_);
      return true;
    case 3:
      attempt.held->Finish(&attempt.status, tag_);
      return true;
    default:
      return false;
  }
}

bool UnaryCall::Advance() {
  alarm_.reset();
  if (std::exchange(backing_off_, false)) {
    Send();
    return false;
  }
  if (attempt_) {
    if (attempt_->held && StartHeldStep(*attempt_)) return false;
    connections_.backlog().Remove(attempt_->bytes);
    outcome_ = Outcome::Of(attempt_->status, attempt_->context);
    exchange_.Decode(WireMessage(attempt_->reply).bytes(), outcome_);
    attempt_.reset();
  }
  if (const auto next = cancelled_ ? std::nullopt : retries_.After(outcome_)) {
    backing_off_ = true;
    WakeAt(*next);
    return false;
  }
  // The transport can hold slices of a failed call for a moment longer.
  if (lease_.use_count() > 1) {
    outcome_.retryable = false;
    WakeAt(absl::Now() + absl::Microseconds(100));
    return false;
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  return true;
}

void UnaryCall::Cancel() {
  cancelled_ = true;
  if (attempt_) attempt_->context.TryCancel();
  if (alarm_) alarm_->Cancel();
}

void UnaryCall::WakeAt(absl::Time time) {
  alarm_.emplace().Set(queue_, absl::ToChronoTime(std::max(time, absl::UnixEpoch())), tag_);
}

Poller::~Poller() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    for (Entry& entry : open_) {
      const std::lock_guard entry_lock(entry.mutex);
      entry.call.Cancel();
    }
    if (open_.empty()) queue_.Shutdown();
  }
  thread_.join();
}

void Poller::Start(Connections& connections, Exchange& exchange, Retries retries,
                   std::function<void(Outcome&)> done) {
  std::unique_lock lock(mutex_);
  Entry& entry = open_.emplace_front(connections, exchange, retries);
  entry.self = open_.begin();
  entry.done = std::move(done);
  const std::lock_guard entry_lock(entry.mutex);
  if (closing_) entry.call.Cancel();
  lock.unlock();
  entry.call.Start(queue_, &entry);
}

void Poller::Poll() {
  while (true) {
    void* tag = nullptr;
    bool ok = false;
    const auto next =
        queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kKeepBuffersFor);
    if (next == grpc::CompletionQueue::SHUTDOWN) return;
    if (next == grpc::CompletionQueue::TIMEOUT) {
      BufferPool::Default().Release(kKeepBuffersFor);
      continue;
    }
    Entry& entry = *static_cast<Entry*>(tag);
    if (const std::lock_guard lock(entry.mutex); !entry.call.Advance()) continue;
    std::exchange(entry.done, nullptr)(entry.call.outcome());
    const std::lock_guard lock(mutex_);
    open_.erase(entry.self);
    if (closing_ && open_.empty()) queue_.Shutdown();
  }
}

}  // namespace poold::internal
