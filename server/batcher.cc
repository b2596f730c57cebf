#include "server/batcher.h"

#include <algorithm>
#include <new>

#include "core/errors.h"

namespace poold {
namespace {

// In the units of Program::work, of which a core does some 40,000 in a microsecond. A job may also
// take as long as reading it did, up to a limit: its input is then in this core's cache.
constexpr double kInlineWork = 2e6;
constexpr double kInlineWorkPerByteRead = 4;
constexpr double kMostInlineWork = 16e6;
constexpr double kWorkPerTurn = 2e6;
// An idle oneTBB worker spins before it sleeps, at the cost of the threads that read requests.
constexpr std::chrono::milliseconds kLinger(5);

Range TasksOf(const Job& job) {
  if (job.phase >= job.program->phases()) return {};
  return job.only_tasks.value_or(Range{0, job.program->tasks(job.phase)});
}

// Returns false if the job has no more phases.
bool NextPhase(Job& job) {
  if (!job.status.ok() || job.only_tasks || job.phase + 1 >= job.program->phases()) return false;
  ++job.phase;
  job.untaken = TasksOf(job);
  return true;
}

absl::Status RunTasks(const Job& job, int phase, Range tasks, const std::atomic<bool>& cancelled) {
  try {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      if (cancelled.load(std::memory_order_relaxed))
        return absl::CancelledError("the caller has left");
      POOLD_RETURN_IF_ERROR(job.program->RunTask(phase, task, job.operands));
    }
  } catch (const std::bad_alloc&) {
    return absl::UnavailableError("the server is out of memory; try again");
  }
  return absl::OkStatus();
}

double WorkPerTask(const Job& job) {
  return job.program->work() / static_cast<double>(job.program->tasks(job.phase));
}

}  // namespace

double Job::Work() const {
  return only_tasks ? WorkPerTask(*this) * static_cast<double>(only_tasks->size())
                    : program->work();
}

Batcher::Batcher(int threads, Metrics& metrics)
    : threads_(threads),
      metrics_(metrics),
      pool_size_(tbb::global_control::max_allowed_parallelism, threads + 1),
      arena_(threads, 0) {}

Batcher::~Batcher() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return workers_ == 0; });
}

bool Batcher::IsSmall(const Submission& submission) {
  double work = 0;
  for (const Job* job : submission.jobs) work += job->Work();
  return work <=
         std::min(kMostInlineWork, kInlineWork + kInlineWorkPerByteRead *
                                                     static_cast<double>(submission.bytes_read));
}

void Batcher::RunHere(std::span<Submission* const> batch) {
  size_t size = 0;
  for (const Submission* submission : batch) size += submission->jobs.size();
  metrics_.batch_size.Observe(static_cast<double>(size));
  for (Submission* submission : batch) {
    Start(*submission);
    for (Job* job : submission->jobs) {
      do {
        job->status = RunTasks(*job, job->phase, TasksOf(*job), *submission->cancelled);
      } while (NextPhase(*job));
    }
    Finish(*submission);
  }
}

void Batcher::Enqueue(Submission& submission) {
  submission.unfinished = submission.jobs.size();
  queue_depth_ += std::ssize(submission.jobs);
  const std::lock_guard lock(mutex_);
  Clock::time_point due = submission.submitted;
  for (Job* job : submission.jobs) {
    job->submission = &submission;
    job->untaken = TasksOf(*job);
    due += std::chrono::nanoseconds(static_cast<int64_t>(job->Work()));
    job->place = queue_.emplace(due, job);
  }
  arrivals_ += std::ssize(submission.jobs);
  WakeWorkers();
}

void Batcher::Drop(Submission& submission) {
  const std::lock_guard lock(mutex_);
  for (Job* job : submission.jobs) {
    if (!job->place) continue;
    queue_.erase(*job->place);
    job->place = queue_.emplace(Clock::time_point::min(), job);
  }
}

void Batcher::Offload(std::function<void()> work) { arena_.enqueue(std::move(work)); }

void Batcher::WakeWorkers() {
  // Each wakes the next if it leaves work behind.
  if (queue_.empty()) return;
  if (lingering_ > 0) return queued_.notify_one();
  if (workers_ == threads_) return;
  ++workers_;
  arena_.enqueue([this] { Work(); });
}

bool Batcher::AwaitJob(std::unique_lock<std::mutex>& lock) {
  ++lingering_;
  const bool found = queued_.wait_for(lock, kLinger, [this] { return !queue_.empty(); });
  --lingering_;
  return found;
}

void Batcher::Work() {
  std::unique_lock lock(mutex_);
  while (AwaitJob(lock)) {
    if (arrivals_ > 0) {
      metrics_.batch_size.Observe(static_cast<double>(std::exchange(arrivals_, 0)));
    }
    const auto [due, job] = *queue_.begin();
    Submission& submission = *job->submission;
    if (!submission.started) {
      queue_depth_ -= std::ssize(submission.jobs);
      Start(submission);
    }
    Range& untaken = job->untaken;
    // A job that has failed gives up the rest of its tasks.
    const bool runs = job->status.ok() && untaken.size() > 0;
    const int64_t turn = runs ? static_cast<int64_t>(kWorkPerTurn / WorkPerTask(*job)) + 1 : 0;
    const Range tasks{untaken.begin, std::min(untaken.end, untaken.begin + turn)};
    untaken.begin = runs ? tasks.end : untaken.end;
    if (untaken.size() == 0) queue_.erase(*std::exchange(job->place, std::nullopt));
    ++job->running;
    WakeWorkers();
    lock.unlock();
    const absl::Status status = RunTasks(*job, job->phase, tasks, *submission.cancelled);
    lock.lock();
    job->status.Update(status);
    if (--job->running == 0 && untaken.size() == 0) Settle(*job, due, lock);
  }
  --workers_;
  idle_.notify_all();
}

// Moves on a job whose phase has ended.
void Batcher::Settle(Job& job, Clock::time_point due, std::unique_lock<std::mutex>& lock) {
  if (NextPhase(job)) {
    job.place = queue_.emplace(due, &job);
  } else if (--job.submission->unfinished == 0) {
    lock.unlock();
    Finish(*job.submission);
    lock.lock();
  }
}

void Batcher::Start(Submission& submission) {
  submission.started = Clock::now();
  metrics_.queue_duration.Observe(Seconds(*submission.started - submission.submitted));
  submission.dropped = *submission.cancelled;
}

void Batcher::Finish(Submission& submission) {
  metrics_.compute_duration.Observe(Seconds(Clock::now() - *submission.started));
  std::exchange(submission.done, nullptr)();
}

}  // namespace poold
