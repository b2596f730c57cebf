// Three kinds of thread meet here: the client's callbacks record answers and send any call that
// waited for one; an open loop has a thread that keeps its schedule; the caller's thread only
// watches the clock.
#include "client/poolctl/load/generator.h"

#include <sys/prctl.h>

#include <condition_variable>
#include <ctime>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "client/poolctl/signals.h"
#include "client/poolctl/terminal.h"

namespace poold::ctl {
namespace {

using namespace std::chrono_literals;

// How often the watcher wakes. A closed loop waits for it after an error, so as not to spin.
constexpr auto kTick = 10ms;
// A call that is still unsent this long after it was due is given up.
constexpr auto kLongestLag = 1000ms;
// How long open calls get after Ctrl-C.
constexpr auto kInterruptGrace = 1000ms;
constexpr auto kShortestInterval = 100ms;
constexpr int kMostIntervals = 200;

class Run {
 public:
  Run(Traffic& traffic, const Schedule& schedule)
      : traffic_(traffic),
        schedule_(schedule),
        begin_(launch_ + absl::ToChronoNanoseconds(schedule.warmup)),
        end_(begin_ + absl::ToChronoNanoseconds(schedule.duration)),
        interval_begin_(begin_) {
    result_.schedule = schedule;
    result_.by_workload.resize(traffic.targets.size());
  }

  Measurement Measure() && {
    const std::clock_t cpu_at_launch = std::clock();
    std::thread pacer;
    if (schedule_.rate) pacer = std::thread([this] { Pace(); });
    Watch();
    result_.cpu_cores = static_cast<double>(std::clock() - cpu_at_launch) / CLOCKS_PER_SEC /
                        Seconds(Clock::now() - launch_);
    if (pacer.joinable()) pacer.join();
    Drain();
    result_.seconds = std::max(Seconds(end_ - begin_), 0.0);
    CloseInterval(end_);
    for (const Tally& tally : result_.by_workload) result_.total.Merge(tally);
    return std::move(result_);
  }

 private:
  // Requires the lock, and releases it.
  void Send(std::unique_lock<std::mutex>& lock, Clock::time_point due) {
    const size_t index = NextTarget();
    ++in_flight_;
    ++sending_;
    lock.unlock();
    Target* target = traffic_.targets[index].get();
    const auto requests = target->requests();
    if (requests.size() == 1) {
      traffic_.client->PoolAsync(requests[0], {}, [=, this](const absl::StatusOr<Result>& answer) {
        const Clock::time_point now = Clock::now();
        Outcome outcome;
        target->Judge(answer, outcome);
        Finish(index, due, now, outcome);
      });
    } else {
      traffic_.client->PoolBatchAsync(requests, {},
                                      [=, this](const absl::StatusOr<BatchResults>& answers) {
                                        const Clock::time_point now = Clock::now();
                                        Outcome outcome{.status = answers.status()};
                                        if (answers.ok()) {
                                          for (const auto& answer : *answers)
                                            target->Judge(answer, outcome);
                                        }
                                        Finish(index, due, now, outcome);
                                      });
    }
    --sending_;
  }

  void Finish(size_t index, Clock::time_point due, Clock::time_point now, const Outcome& outcome) {
    const bool succeeded = outcome.status.ok() && !outcome.wrong_answer;
    std::unique_lock lock(mutex_);
    --in_flight_;
    result_.answers_checked += outcome.checked;
    // No warm-up excuses a wrong answer.
    if (outcome.wrong_answer) {
      CountError(index, kWrongAnswer, "an answer has the wrong shape or differs from the first");
    } else if (!succeeded && now >= begin_) {
      CountError(index, absl::StatusCodeToString(outcome.status.code()), outcome.status.message());
    }
    if (now >= begin_) {
      for (Tally* tally : {&result_.by_workload[index], &interval_}) {
        if (succeeded) tally->latency.Add(now - due);
        if (now > end_) continue;
        tally->timely_calls += succeeded ? 1 : 0;
        tally->tensors += outcome.tensors;
        tally->bytes += outcome.tensors * traffic_.targets[index]->tensor_bytes();
      }
    }
    if (!schedule_.rate && succeeded && now < end_ && !interrupted_)
      return Send(lock, Clock::now());
    // Waking the pacer instead would cost more than a small call does.
    if (schedule_.rate && SendOverdue(lock)) return;
    if (in_flight_ == 0 || in_flight_ == schedule_.max_in_flight - 1) changed_.notify_all();
  }

  // The open loop. Latency counts from when a call was due, however late it leaves.
  void Pace() {
    prctl(PR_SET_TIMERSLACK, 1);  // by default, every sleep would be 50 us too long
    std::unique_lock lock(mutex_);
    while (const std::optional<Clock::time_point> due = NextDue()) {
      if (SendOverdue(lock)) {
        lock.lock();
      } else {
        changed_.wait_until(lock,
                            in_flight_ < schedule_.max_in_flight ? *due : Clock::now() + kTick);
      }
    }
  }

  // Requires the lock, and releases it if it sends a call, which it then reports.
  bool SendOverdue(std::unique_lock<std::mutex>& lock) {
    const Clock::time_point now = Clock::now();
    for (auto due = NextDue(); due && *due <= now; due = NextDue()) {
      const bool too_late = now - *due >= kLongestLag;
      if (!too_late && in_flight_ >= schedule_.max_in_flight) break;
      scheduled_calls_ += schedule_.poisson ? std::exponential_distribution<double>()(random_) : 1;
      if (!too_late) {
        if (*due >= begin_) result_.send_lag.Add(now - *due);
        Send(lock, *due);
        return true;
      }
      if (*due < begin_) continue;
      CountError(NextTarget(), kNotSent,
                 "a call was a second overdue: --max-in-flight was reached, or poolctl cannot "
                 "send this fast");
    }
    return false;
  }

  void Watch() {
    const auto interval =
        std::max<Clock::duration>(kShortestInterval, (end_ - begin_) / kMostIntervals);
    for (bool first = true;; first = false) {
      if (!first) std::this_thread::sleep_for(kTick);
      std::unique_lock lock(mutex_);
      const Clock::time_point now = Clock::now();
      if (NoticeSignal(now) || now >= end_) return;
      // The last interval is closed after the calls that outlast it, and is never a sliver.
      if (now - interval_begin_ >= interval && end_ - now >= interval / 2) CloseInterval(now);
      const std::string progress = Progress(now);
      for (int64_t idle = schedule_.rate ? 0 : schedule_.concurrency - in_flight_; idle > 0;
           --idle) {
        Send(lock, Clock::now());
        lock.lock();
      }
      lock.unlock();
      progress_.Show(progress);
    }
  }

  void Drain() {
    std::unique_lock lock(mutex_);
    while (!changed_.wait_for(lock, kTick, [&] { return in_flight_ == 0 && sending_ == 0; })) {
      const Clock::time_point now = Clock::now();
      progress_.Show(absl::StrFormat("waiting for %d open calls", in_flight_));
      if (NoticeSignal(now) && now > end_ + kInterruptGrace && sending_ == 0) {
        lock.unlock();
        traffic_.client.reset();
        return;
      }
    }
  }

  // The rest require the lock.

  // Nothing once the open loop has ended.
  std::optional<Clock::time_point> NextDue() const {
    const double planned_calls = Seconds(begin_ - launch_) * *schedule_.rate +
                                 absl::ToDoubleSeconds(schedule_.duration) * *schedule_.rate;
    if (interrupted_ || scheduled_calls_ >= planned_calls) return std::nullopt;
    return launch_ + std::chrono::duration_cast<Clock::duration>(
                         std::chrono::duration<double>(scheduled_calls_ / *schedule_.rate));
  }

  size_t NextTarget() { return calls_++ % traffic_.targets.size(); }

  bool NoticeSignal(Clock::time_point now) {
    if (DeferredSignal() == 0) return false;
    interrupted_ = true;
    end_ = std::min(end_, now);
    changed_.notify_all();
    return true;
  }

  void CountError(size_t index, const std::string& code, absl::string_view message) {
    ErrorKind& kind = result_.errors_by_code[code];
    if (kind.count++ == 0) kind.first_message = std::string(message);
    ++result_.by_workload[index].errors;
    ++interval_.errors;
  }

  void CloseInterval(Clock::time_point now) {
    if (now <= interval_begin_) return;
    const Histogram& latency = interval_.latency;
    result_.timeline.push_back(
        {Seconds(now - begin_),
         static_cast<double>(interval_.tensors) / Seconds(now - interval_begin_),
         latency.PercentileMs(50), latency.PercentileMs(99), latency.PercentileMs(100),
         interval_.errors});
    earlier_errors_ += interval_.errors;
    interval_ = {};
    interval_begin_ = now;
  }

  std::string Progress(Clock::time_point now) const {
    if (result_.timeline.empty()) return now < begin_ ? "warming up" : "measuring";
    const Interval& last = result_.timeline.back();
    return absl::StrFormat(
        "%.1f of %.4g s: %.0f tensors/s, %s, %d errors, %d open", Seconds(now - begin_),
        Seconds(end_ - begin_), last.tensors_per_second,
        std::isnan(last.p99_ms) ? "no answers" : absl::StrFormat("p99 %.2f ms", last.p99_ms),
        earlier_errors_, in_flight_);
  }

  Traffic& traffic_;
  const Schedule schedule_;
  const Clock::time_point launch_ = Clock::now();
  const Clock::time_point begin_;  // when the warm-up is over
  ProgressLine progress_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<int> sending_ = 0;  // threads inside the client, which must outlive them

  std::mutex mutex_;
  std::condition_variable changed_;
  Clock::time_point end_;
  size_t calls_ = 0;
  std::mt19937_64 random_{schedule_.seed};
  double scheduled_calls_ = 0;
  int64_t in_flight_ = 0;
  Measurement result_;
  Tally interval_;
  Clock::time_point interval_begin_;
  int64_t earlier_errors_ = 0;
};

}  // namespace

Measurement GenerateLoad(Traffic& traffic, const Schedule& schedule) {
  return Run(traffic, schedule).Measure();
}

}  // namespace poold::ctl
