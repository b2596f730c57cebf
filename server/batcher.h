// Runs planned jobs. Small ones run in batches on the thread that read them, since waking another
// would cost more; the rest are cut into tasks for the oneTBB workers. Nothing waits for a batch to
// fill: a batch is whatever arrived while the threads were busy.
#ifndef POOLD_SERVER_BATCHER_H_
#define POOLD_SERVER_BATCHER_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "core/program.h"
#include "server/metrics.h"
#include "tbb/global_control.h"
#include "tbb/task_arena.h"

namespace poold {

struct Job;
struct Submission;

using JobQueue = std::multimap<std::chrono::steady_clock::time_point, Job*>;

struct Job {
  std::shared_ptr<const Program> program;
  Operands operands;
  // For streams: run just these tasks of this phase.
  std::optional<Range> only_tasks;
  int phase = 0;
  absl::Status status;

  // The batcher's own.
  Submission* submission = nullptr;
  std::optional<JobQueue::iterator> place;
  Range untaken;
  int running = 0;

  double Work() const;
};

// The jobs of one call. It and they must last until `done` is called, on any thread.
struct Submission {
  std::span<Job* const> jobs;
  const std::atomic<bool>* cancelled;  // drops the tasks that have not started
  std::function<void()> done;
  int64_t bytes_read = 0;  // just now, by the submitting thread
  std::chrono::steady_clock::time_point submitted = std::chrono::steady_clock::now();
  std::optional<std::chrono::steady_clock::time_point> started{};
  bool dropped = false;  // cancelled before any of it ran
  size_t unfinished = 0;
};

// Thread-safe. One per process, as it sets the size of oneTBB's pool.
class Batcher {
 public:
  Batcher(int threads, Metrics& metrics);
  // Requires that every submission is done.
  ~Batcher();

  static bool IsSmall(const Submission& submission);

  // Runs small submissions on this thread, as one batch.
  void RunHere(std::span<Submission* const> batch);
  // Hands a submission to the workers.
  void Enqueue(Submission& submission);
  // Lets a cancelled submission end without waiting for its turn, so that its memory comes back.
  void Drop(Submission& submission);
  // Runs other long work of a call on a worker. `work` must not throw.
  void Offload(std::function<void()> work);

  // Jobs that no worker has started.
  int64_t queue_depth() const { return queue_depth_; }

 private:
  using Clock = std::chrono::steady_clock;

  bool AwaitJob(std::unique_lock<std::mutex>& lock);
  void Work();
  void WakeWorkers();
  void Settle(Job& job, Clock::time_point due, std::unique_lock<std::mutex>& lock);
  void Start(Submission& submission);
  void Finish(Submission& submission);

  const int threads_;
  Metrics& metrics_;
  // oneTBB counts a calling thread among its own, and we lend it none.
  tbb::global_control pool_size_;
  tbb::task_arena arena_;
  std::atomic<int64_t> queue_depth_ = 0;

  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable idle_;
  // Ordered by when each would end on a slow machine of its own, so that small jobs pass large ones
  // but cannot starve them.
  JobQueue queue_;
  int64_t arrivals_ = 0;  // since a worker last looked
  int workers_ = 0;
  int lingering_ = 0;  // those of them that wait for a job
};

}  // namespace poold

#endif  // POOLD_SERVER_BATCHER_H_
