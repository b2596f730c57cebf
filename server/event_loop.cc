#include "server/event_loop.h"

#include <pthread.h>

#include <ctime>
#include <utility>

namespace poold {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 25ms;
// With more calls than this, each hears fewer ticks, or waking them would be all that the loop
// does.
constexpr size_t kWatchedPerTick = 512;
constexpr auto kIdleTick = 60'000ms;
// Bounds the wait for quiet, in events.
constexpr int kLongestBurst = 64;

std::chrono::duration<double> ThreadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

void Signal::Notify() {
  loop_.ready_.insert(loop_.ready_.end(), waiters_.begin(), waiters_.end());
  waiters_.clear();
}

void EventLoop::Start() {
  thread_ = std::thread([this] { Run(); });
  pthread_setname_np(thread_.native_handle(), "poold-io");
}

void EventLoop::Stop() {
  Post([this] { stopping_ = true; });
  thread_.join();
}

void EventLoop::Post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  posted_.push_back(std::move(work));
  if (doorbell_) return;
  // Cancelling delivers the tag from this thread; an alarm that is due would go through a timer's.
  doorbell_.emplace().Set(queue_.get(), gpr_inf_future(GPR_CLOCK_MONOTONIC), &doorbell_);
  doorbell_->Cancel();
}

void EventLoop::Run() {
  Clock::time_point last_tick = Clock::now();
  auto ran = ThreadTime();
  size_t unwatched_ticks = 0;
  while (!stopping_ || holds_ > 0) {
    HandleEvent(watched_.empty() ? kIdleTick : kTick);
    while (!when_quiet_.empty()) {
      // A lone call has nothing to wait for, as the events of a burst of new ones come together.
      for (int events = 0; watched_.size() > 1 && events < kLongestBurst && HandleEvent(0ms);
           ++events) {
      }
      for (const auto& work : std::exchange(when_quiet_, {})) work();
      RunReady();
    }
    if (const Clock::time_point now = Clock::now(); now >= last_tick + kTick) {
      const auto ran_before = std::exchange(ran, ThreadTime());
      on_tick_((ran - ran_before) / (now - std::exchange(last_tick, now)));
      if (++unwatched_ticks * kWatchedPerTick < watched_.size()) continue;
      unwatched_ticks = 0;
      for (Signal* signal : watched_) signal->Notify();
      RunReady();
    }
  }
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  queue_->Shutdown();
  while (HandleEvent(kIdleTick)) {
  }
}

bool EventLoop::HandleEvent(std::chrono::milliseconds patience) {
  void* tag = nullptr;
  bool ok = false;
  const gpr_timespec until = patience == 0ms ? gpr_inf_past(GPR_CLOCK_MONOTONIC)
                                             : gpr_time_from_millis(patience.count(), GPR_TIMESPAN);
  if (queue_->AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return false;
  if (tag == &doorbell_) {
    std::unique_lock lock(mutex_);
    doorbell_.reset();
    const auto posted = std::exchange(posted_, {});
    lock.unlock();
    for (const auto& work : posted) work();
  } else {
    Step& step = *static_cast<Step*>(tag);
    step.pending = false;
    step.ok = ok;
    step.signal.Notify();
  }
  RunReady();
  return true;
}

void EventLoop::RunReady() {
  // Resuming one may add more.
  for (size_t next = 0; next < ready_.size();) {
    const std::coroutine_handle<> handle = ready_[next++];
    handle.resume();
  }
  ready_.clear();
}

}  // namespace poold
