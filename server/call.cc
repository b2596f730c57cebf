#include "server/call.h"

#include "proto/protocol.h"
#include "proto/wire_reader.h"
#include "server/log.h"

namespace poold {
namespace {

using std::chrono::milliseconds;
using Verdict = Admission::Verdict;

// Longer than kStallWhenContended, so that a stalled call gives way before a waiting one is
// refused.
constexpr milliseconds kLongestWait(2000);
constexpr milliseconds kStallWhenContended(1000);
// After this long, a read no longer keeps others from starting.
constexpr milliseconds kReadTurn(200);
// A unary message gets --stall-timeout and, unless others wait for its memory, a millisecond more
// for each so many bytes.
constexpr int64_t kSlowestBytesPerMs = 1000;

// The small submissions that this thread has collected for its next batch.
thread_local std::vector<Submission*> next_batch;

}  // namespace

Call::Call(Context& shared, EventLoop& loop)
    : context(shared),
      changed(loop),
      loop_(loop),
      ticket_([this] { WakeFromAnyThread(nullptr); }) {}

void Call::WakeFromAnyThread(bool* flag) {
  loop_.Post([self = shared_from_this(), flag] {
    if (flag != nullptr) *flag = true;
    self->changed.Notify();
  });
}

Task<bool> Call::Accept(std::function<void(grpc::ServerContext*, Stream*, void* tag)> request) {
  grpc_.AsyncNotifyWhenDone(ended_.Begin());
  request(&grpc_, &stream_, read_.Begin());
  while (read_.pending) co_await changed;
  if (!read_.ok) co_return false;
  arrived_ = Clock::now();
  held_ = !Header(kHeldHeader).empty();
  loop_.Watch(changed);
  co_return true;
}

absl::Status Call::Interruption() {
  if (!ended_.pending && aborted_.ok()) {
    // The caller's own timer can fire a moment before ours.
    aborted_ = std::chrono::system_clock::now() + milliseconds(5) >= grpc_.deadline()
                   ? absl::DeadlineExceededError("the deadline has passed")
                   : absl::CancelledError("the caller has left");
  }
  return aborted_;
}

absl::Status Call::Refuse(Metrics::Refusal reason, absl::string_view message) {
  refusal_ = reason;
  return absl::ResourceExhaustedError(message);
}

absl::Status Call::Busy() {
  return Refuse(Metrics::kBusy,
                absl::StrFormat("the server is busy (--memory-budget is %s); try again shortly",
                                FormatBytes(context.options.memory_budget)));
}

Task<absl::Status> Call::AwaitGrant(Verdict verdict) {
  if (verdict == Verdict::kWaiting) {
    const auto left = grpc_.deadline() - std::chrono::system_clock::now();
    const Clock::time_point give_up =
        Clock::now() + std::min<Clock::duration>(kLongestWait, left / 2);
    while (ticket_.waiting() && Interruption().ok() && Clock::now() < give_up) co_await changed;
    if (context.admission.StopWaiting(ticket_)) verdict = Verdict::kGranted;
    POOLD_CO_RETURN_IF_ERROR(Interruption());
  }
  if (verdict == Verdict::kGranted) co_return absl::OkStatus();
  co_return Busy();
}

Task<absl::StatusOr<WireMessage>> Call::AdmitAndRead() {
  const std::optional<int64_t> hint = FindNumber(grpc_.client_metadata(), kSizeHintHeader);
  const Verdict verdict = context.admission.Enter(ticket_, hint, hint ? "" : grpc_.peer(), held_);
  if (verdict == Verdict::kTooLarge) {
    const bool by_budget = context.options.memory_budget < context.options.max_message_size;
    co_return Refuse(
        Metrics::kTooLarge,
        absl::StrFormat("the request has %s, over the server's %s of %s; split it, use PoolStream "
                        "or raise that limit",
                        FormatBytes(*hint), by_budget ? "--memory-budget" : "--max-message-size",
                        FormatBytes(context.max_request_bytes())));
  }
  if (verdict != Verdict::kGranted) {
    POOLD_CO_RETURN_IF_ERROR(co_await AwaitGrant(verdict));
  }
  const int64_t expected = std::max<int64_t>(0, hint.value_or(context.max_request_bytes()));
  POOLD_CO_ASSIGN_OR_RETURN(std::optional<WireMessage> message,
                            co_await Read(Patience::kUnary, expected));
  if (!message) co_return Invalid("the call ended without a request; send one message");
  co_return *std::move(message);
}

Task<absl::Status> Call::ReadSmall(google::protobuf::MessageLite& request) {
  POOLD_CO_ASSIGN_OR_RETURN(const std::optional<WireMessage> message,
                            co_await Read(Patience::kUnary, 0));
  if (!message) co_return Invalid("the call ended without a request; send one message");
  co_return ParseMessage(message->bytes(), {}, request).status();
}

Task<absl::StatusOr<std::optional<WireMessage>>> Call::ReadNext(bool idle) {
  return Read(idle ? Patience::kIdle : Patience::kStream, 0);
}

Task<absl::StatusOr<std::optional<WireMessage>>> Call::Read(Patience patience,
                                                            int64_t expected_bytes) {
  const Clock::time_point began = Clock::now();
  const auto allowance =
      context.options.stall_timeout + milliseconds(expected_bytes / kSlowestBytesPerMs);
  bool has_turn = patience == Patience::kUnary;
  if (patience == Patience::kUnary && held_) {
    stream_.SendInitialMetadata(write_.Begin());
    co_await AwaitWrite({}, patience);
    POOLD_CO_RETURN_IF_ERROR(Interruption());
  }
  stream_.Read(&incoming_, read_.Begin());
  for (co_await changed; read_.pending; co_await changed) {
    POOLD_CO_RETURN_IF_ERROR(Interruption());
    const Clock::duration waited = Clock::now() - began;
    if (waited > kReadTurn && std::exchange(has_turn, false))
      context.admission.EndRead(ticket_, std::nullopt);
    if (patience == Patience::kIdle) {
      if (context.lifecycle == Lifecycle::kStopping)
        co_return absl::UnavailableError("the server is shutting down; call again");
    } else if ((patience == Patience::kUnary && waited > allowance) ||
               (waited > kStallWhenContended && context.admission.contended() &&
                (waited > context.options.stall_timeout ||
                 context.memory.NothingArrivedFor(kStallWhenContended)))) {
      co_return Refuse(Metrics::kStalled,
                       "the request stopped arriving; send it again without pausing");
    }
  }
  if (!read_.ok) {
    POOLD_CO_RETURN_IF_ERROR(Interruption());
    co_return std::optional<WireMessage>();
  }
  std::optional<WireMessage> message(std::in_place, incoming_);
  const int64_t size = message->bytes().size();
  context.metrics->received_bytes.Increment(static_cast<double>(size));
  context.admission.EndRead(ticket_, size);
  co_return message;
}

Task<absl::Status> Call::Reserve(int64_t received, int64_t own) {
  const Verdict verdict = context.admission.Resize(ticket_, received, own);
  if (verdict == Verdict::kGranted) co_return absl::OkStatus();
  if (verdict != Verdict::kTooLarge) co_return co_await AwaitGrant(verdict);
  co_return Refuse(
      Metrics::kTooLarge,
      absl::StrFormat("the request needs %s, over the server's --memory-budget of %s; split it, "
                      "use PoolStream or raise that limit",
                      FormatBytes(received + own), FormatBytes(context.options.memory_budget)));
}

Task<absl::Status> Call::Compute(std::span<Job* const> jobs, int64_t bytes_read) {
  if (jobs.empty()) co_return absl::OkStatus();
  bool done = false;
  Submission submission{.jobs = jobs, .cancelled = &cancelled_, .bytes_read = bytes_read};
  if (Batcher::IsSmall(submission)) {
    submission.done = [this, &done] {
      done = true;
      changed.Notify();
    };
    if (next_batch.empty()) {
      loop_.WhenQuiet([&batcher = context.batcher] {
        batcher.RunHere(next_batch);
        next_batch.clear();
      });
    }
    next_batch.push_back(&submission);
  } else {
    submission.done = [this, &done] { WakeFromAnyThread(&done); };
    context.batcher.Enqueue(submission);
  }
  for (; !done; co_await changed) {
    if (!Interruption().ok() && !cancelled_.exchange(true)) context.batcher.Drop(submission);
  }
  if (cancelled_) stage_ = submission.dropped ? Metrics::kQueued : Metrics::kRunning;
  co_return Interruption();
}

Task<absl::Status> Call::Run(bool slow, std::function<absl::Status()> work) {
  if (!slow) co_return work();
  bool done = false;
  absl::Status status;
  context.batcher.Offload([&] {
    status = work();
    WakeFromAnyThread(&done);
  });
  while (!done) co_await changed;
  co_return status;
}

// Returns whether the write succeeded. A caller that stops reading is cut off.
Task<bool> Call::AwaitWrite(std::weak_ptr<const void> sending, Patience patience) {
  Clock::time_point last_progress = Clock::now();
  for (auto unsent = sending.use_count(); write_.pending;) {
    co_await changed;
    if (!write_.pending) break;
    const Clock::time_point now = Clock::now();
    if (std::exchange(unsent, sending.use_count()) != sending.use_count()) last_progress = now;
    const Clock::duration stalled = now - last_progress;
    if ((patience == Patience::kUnary && stalled > context.options.stall_timeout) ||
        (stalled > kStallWhenContended && context.admission.contended())) {
      Abort(Refuse(Metrics::kStalled, "the caller stopped reading its reply"));
    }
    if (!aborted_.ok() && stalled > kReadTurn) grpc_.TryCancel();
  }
  co_return write_.ok;
}

Task<absl::Status> Call::Write(Outgoing message) {
  context.metrics->sent_bytes.Increment(static_cast<double>(message.buffer.Length()));
  stream_.Write(message.buffer, write_.Begin());
  message.buffer.Clear();
  const bool written = co_await AwaitWrite(message.sending, Patience::kStream);
  while (!written && Interruption().ok()) co_await changed;
  co_return Interruption();
}

absl::Status Call::Reply(const google::protobuf::MessageLite& message) {
  SetReply({Serialize(message)});
  return absl::OkStatus();
}

void Call::NoteFailure(absl::string_view method, const absl::Status& status) {
  LogFailure(method, status.ToString());
  if (absl::IsResourceExhausted(status))
    context.metrics->CountRefusal(std::exchange(refusal_, Metrics::kTooLarge));
}

grpc::string_ref Call::Header(const char* name) const {
  const auto found = grpc_.client_metadata().find(name);
  return found != grpc_.client_metadata().end() ? found->second : "";
}

Task<bool> Call::Finish(absl::Status status, const std::string& method, MethodMetrics* metrics) {
  // A cancelled call's read can end before the call does, and then looks like a short request.
  if (!status.ok() && !read_.pending && !read_.ok) {
    const Clock::time_point sure = Clock::now() + milliseconds(1);
    while (Interruption().ok() && Clock::now() < sure) co_await changed;
    if (!Interruption().ok()) status = Interruption();
  }
  // Counted first, so that a caller who has its answer finds it in the metrics.
  if (metrics != nullptr) metrics->Record(status.code(), Clock::now() - arrived_);
  if (absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) {
    if (metrics != nullptr) context.metrics->CountCancellation(stage_);
  } else if (!status.ok()) {
    if (absl::IsResourceExhausted(status)) {
      const int64_t delay =
          refusal_ == Metrics::kTooLarge ? -1 : context.admission.NextRetryDelay().count();
      grpc_.AddTrailingMetadata(kRetryHintTrailer, std::to_string(delay));
    }
    NoteFailure(method, status);
  }
  std::weak_ptr<const void> sending;
  if (status.ok() && reply_) {
    context.metrics->sent_bytes.Increment(static_cast<double>(reply_->buffer.Length()));
    stream_.WriteAndFinish(reply_->buffer, {}, grpc::Status::OK, write_.Begin());
    sending = reply_->sending;
  } else {
    stream_.Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())},
                   write_.Begin());
  }
  reply_.reset();
  aborted_ = absl::OkStatus();
  const bool sent = co_await AwaitWrite(sending, Patience::kUnary);
  if (absl::IsResourceExhausted(aborted_)) context.metrics->CountRefusal(Metrics::kStalled);
  while (read_.pending || ended_.pending) co_await changed;
  incoming_.Clear();
  context.admission.Release(ticket_);
  loop_.Unwatch(changed);
  co_return sent;
}

}  // namespace poold
