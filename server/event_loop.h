// One thread and its completion queue. A call lives on one loop, so its state needs no lock.
#ifndef POOLD_SERVER_EVENT_LOOP_H_
#define POOLD_SERVER_EVENT_LOOP_H_

#include <chrono>
#include <coroutine>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "grpcpp/alarm.h"
#include "grpcpp/completion_queue.h"

namespace poold {

using Clock = std::chrono::steady_clock;

class EventLoop;

// `co_await signal` waits for the next Notify. Waiters check their own condition again.
class Signal {
 public:
  explicit Signal(EventLoop& loop) : loop_(loop) {}

  // The waiters run once the loop has control again.
  void Notify();

  auto operator co_await() {
    struct Waiter : std::suspend_always {
      void await_suspend(std::coroutine_handle<> waiter) const {
        signal->waiters_.push_back(waiter);
      }
      Signal* signal;
    };
    return Waiter{{}, this};
  }

 private:
  EventLoop& loop_;
  absl::InlinedVector<std::coroutine_handle<>, 3> waiters_;
};

// The tag of one gRPC operation.
struct Step {
  explicit Step(Signal& done) : signal(done) {}

  void* Begin() {
    pending = true;
    return this;
  }

  Signal& signal;
  bool pending = false;
  bool ok = false;
};

// All but Post and Stop must be called on the loop's thread, or before Start.
class EventLoop {
 public:
  // `on_tick` is told what share of the time since the last tick the thread was running.
  EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue, std::function<void(double)> on_tick)
      : queue_(std::move(queue)), on_tick_(std::move(on_tick)) {}

  void Start();
  // Waits until nothing holds the loop, and ends its thread. Requires a server that is shut down.
  void Stop();

  void Post(std::function<void()> work);

  // Runs `work` once the events that have already arrived are handled, or soon in any case.
  void WhenQuiet(std::function<void()> work) { when_quiet_.push_back(std::move(work)); }

  // Keeps the loop running between the two.
  void Hold() { ++holds_; }
  void Unhold() { --holds_; }

  // Notifies `signal` every few tens of milliseconds, or less often in a crowd, so that its waiters
  // can look at the time.
  void Watch(Signal& signal) { watched_.insert(&signal); }
  void Unwatch(Signal& signal) { watched_.erase(&signal); }

  grpc::ServerCompletionQueue& queue() { return *queue_; }

 private:
  friend class Signal;

  void Run();
  bool HandleEvent(std::chrono::milliseconds patience);
  void RunReady();

  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  const std::function<void(double)> on_tick_;
  std::thread thread_;
  std::vector<std::coroutine_handle<>> ready_;
  std::vector<std::function<void()>> when_quiet_;
  absl::flat_hash_set<Signal*> watched_;
  int64_t holds_ = 0;
  bool stopping_ = false;

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  std::optional<grpc::Alarm> doorbell_;
  bool stopped_ = false;
};

}  // namespace poold

#endif  // POOLD_SERVER_EVENT_LOOP_H_
