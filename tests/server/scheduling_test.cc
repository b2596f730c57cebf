// Admission, the batcher and the machine's limits, without gRPC, so that TSan can run them.
#include <unistd.h>

#include <fstream>
#include <latch>
#include <semaphore>
#include <thread>

#include "gtest/gtest.h"
#include "server/admission.h"
#include "server/batcher.h"
#include "server/machine.h"
#include "tests/support/compare.h"
#include "tests/support/random_case.h"

namespace poold::test {
namespace {

using enum Admission::Verdict;

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kBudget = 64 * kMiB;

void OnThreads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

class AdmissionTest : public testing::Test {
 protected:
  struct Caller : Admission::Ticket {
    Caller() : Ticket([this] { woken.release(); }) {}
    std::counting_semaphore<> woken{0};
  };

  std::atomic<int64_t> peak_ = 0;
  Admission admission_{
      {.budget = kBudget, .max_message = 48 * kMiB, .lookahead = 64 << 10, .read_ahead = kMiB},
      [this](const Admission::Usage& usage) { peak_ = std::max(peak_.load(), usage.charged); }};
  std::array<Caller, 12> callers_;
};

TEST_F(AdmissionTest, RefusesWhatCanNeverFit) {
  EXPECT_EQ(admission_.Enter(callers_[0], 48 * kMiB + 1, ""), kTooLarge);
  EXPECT_EQ(admission_.Resize(callers_[0], kBudget, 1), kTooLarge);
  EXPECT_EQ(admission_.Resize(callers_[0], kBudget - 1, 1), kGranted);
}

TEST_F(AdmissionTest, LargeCallsQueueInOrderAndSmallOnesPass) {
  ASSERT_EQ(admission_.Enter(callers_[0], 20 * kMiB, ""), kGranted);
  EXPECT_FALSE(admission_.contended());
  ASSERT_EQ(admission_.Enter(callers_[1], 30 * kMiB, ""), kWaiting);
  ASSERT_EQ(admission_.Enter(callers_[2], 2 * kMiB, ""), kWaiting);
  EXPECT_EQ(admission_.Enter(callers_[3], 4096, ""), kGranted);
  EXPECT_TRUE(admission_.contended());
  admission_.Release(callers_[0]);
  EXPECT_TRUE(callers_[1].woken.try_acquire());
  EXPECT_TRUE(callers_[2].waiting());
  admission_.Release(callers_[1]);
  EXPECT_TRUE(admission_.StopWaiting(callers_[2]));
}

TEST_F(AdmissionTest, AWaiterThatLeavesLetsTheNextIn) {
  ASSERT_EQ(admission_.Enter(callers_[0], 20 * kMiB, ""), kGranted);
  ASSERT_EQ(admission_.Enter(callers_[1], 30 * kMiB, ""), kWaiting);
  ASSERT_EQ(admission_.Enter(callers_[2], 2 * kMiB, ""), kWaiting);
  EXPECT_FALSE(admission_.StopWaiting(callers_[1]));
  EXPECT_FALSE(callers_[2].waiting());
}

TEST_F(AdmissionTest, TheQueueIsBounded) {
  std::vector<Caller> crowd(300);
  std::vector<Admission::Verdict> verdicts;
  verdicts.reserve(crowd.size());
  for (Caller& caller : crowd) verdicts.push_back(admission_.Enter(caller, 30 * kMiB, ""));
  EXPECT_EQ(verdicts[1], kWaiting);
  EXPECT_EQ(verdicts.back(), kBusy);
}

TEST_F(AdmissionTest, ASaturatedServerReadsFewMessagesAtOnceAndAnIdleOneAll) {
  for (int tick = 0; tick < 5; ++tick) admission_.Pace(1);
  for (int i = 0; i < 10; ++i)
    ASSERT_EQ(admission_.Enter(callers_[i], 400'000, ""), i < 2 ? kGranted : kWaiting);
  EXPECT_EQ(admission_.Enter(callers_[10], 4096, ""), kGranted);
  EXPECT_EQ(admission_.Enter(callers_[11], 10 * kMiB, ""), kGranted);
  EXPECT_FALSE(admission_.contended());
  admission_.EndRead(callers_[0], 400'000);
  EXPECT_EQ(admission_.usage().waiting, 7);
  for (int tick = 0; tick < 2; ++tick) admission_.Pace(0.1);
  EXPECT_EQ(admission_.usage().waiting, 0);
}

TEST_F(AdmissionTest, NoCallIsRefusedForWantOfATurn) {
  for (int tick = 0; tick < 5; ++tick) admission_.Pace(1);
  std::vector<Caller> crowd(300);
  for (Caller& caller : crowd) ASSERT_NE(admission_.Enter(caller, 400'000, ""), kBusy);
  EXPECT_FALSE(crowd.back().waiting());
}

TEST_F(AdmissionTest, MoreCallsCanWaitIfTheyHoldTheirMessagesBack) {
  std::vector<Caller> crowd(1000);
  for (Caller& caller : crowd) ASSERT_NE(admission_.Enter(caller, 30 * kMiB, "", true), kBusy);
}

TEST_F(AdmissionTest, ManyRefusalsSpreadTheirRetries) {
  using std::chrono::milliseconds;
  EXPECT_EQ(admission_.NextRetryDelay(), milliseconds(100));
  for (int i = 0; i < 5000; ++i) admission_.NextRetryDelay();
  EXPECT_GT(admission_.NextRetryDelay(), milliseconds(500));
  EXPECT_LE(admission_.NextRetryDelay(), milliseconds(2000));
}

TEST_F(AdmissionTest, TwoThatHoldMuchDoNotWaitForEachOther) {
  for (const int i : {0, 1}) ASSERT_EQ(admission_.Resize(callers_[i], 25 * kMiB, 0), kGranted);
  EXPECT_EQ(admission_.Resize(callers_[0], 25 * kMiB, 25 * kMiB), kWaiting);
  EXPECT_EQ(admission_.Resize(callers_[1], 25 * kMiB, 25 * kMiB), kBusy);
  admission_.Release(callers_[1]);
  EXPECT_EQ(admission_.usage().charged, 50 * kMiB);
}

TEST_F(AdmissionTest, WithoutAHintThePeersLastMessageIsTheGuess) {
  ASSERT_EQ(admission_.Enter(callers_[0], std::nullopt, "peer"), kGranted);
  EXPECT_GT(admission_.usage().charged, kBudget / 8);
  admission_.EndRead(callers_[0], 1000);
  admission_.Release(callers_[0]);
  for (const int i : {1, 2, 3, 4})
    ASSERT_EQ(admission_.Enter(callers_[i], std::nullopt, "peer"), kGranted);
  EXPECT_LT(admission_.usage().charged, kMiB);
  EXPECT_EQ(admission_.Enter(callers_[5], std::nullopt, "peer"), kWaiting);
  admission_.EndRead(callers_[1], 1000);
  EXPECT_FALSE(callers_[5].waiting());
}

TEST_F(AdmissionTest, ManyThreadsNeverPassTheBudgetNorWaitForever) {
  std::atomic<int> served = 0;
  OnThreads(8, [&](int seed) {
    Random random(seed);
    for (int round = 0; round < Rounds(1000); ++round) {
      Caller caller;
      const auto granted = [&](Admission::Verdict verdict) {
        if (verdict != kWaiting) return verdict == kGranted;
        if (!random.OneIn(4)) {
          EXPECT_TRUE(caller.woken.try_acquire_for(std::chrono::seconds(60)));
        }
        const bool in = admission_.StopWaiting(caller);
        static_cast<void>(caller.woken.try_acquire());
        return in;
      };
      const int64_t size = random.Between(1, 30 * kMiB) >> random.Pick({0, 2, 10});
      if (granted(admission_.Enter(caller, size, ""))) {
        std::this_thread::yield();
        admission_.EndRead(caller, size);
        if (granted(admission_.Resize(caller, size, random.Between(0, 30 * kMiB)))) ++served;
      }
      admission_.Release(caller);
    }
  });
  EXPECT_GT(served, 1000);
  EXPECT_LE(peak_, kBudget);
  EXPECT_EQ(admission_.usage().charged, 0);
  EXPECT_EQ(admission_.usage().waiting, 0);
}

// One case as a submission of one job.
struct Work {
  explicit Work(Case given) : c(std::move(given)) {
    job.program = Program::Create(c.spec, c.x.desc()).value();
    const Problem& problem = job.program->problem();
    result.y = Tensor(problem.y);
    if (ReturnsIndices(c.spec)) result.indices = Tensor(problem.IndicesDesc());
    workspace = Tensor({DataType::kUint8, {job.program->workspace_bytes()}});
    job.operands = {.x = Rope(c.x.data()),
                    .indices = Rope(c.indices.value_or(Tensor()).data()),
                    .grad = Rope(c.grad.value_or(Tensor()).data()),
                    .y = result.y.data().data(),
                    .y_indices = result.indices.value_or(Tensor()).data().data(),
                    .workspace = workspace.data().data()};
  }

  Case c;
  Result result;
  Tensor workspace;
  Job job;
  Job* const jobs[1] = {&job};
  std::atomic<bool> cancelled = false;
  Submission submission{.jobs = jobs, .cancelled = &cancelled};
};

// The order in which submissions end.
class Finishes {
 public:
  void Expect(Work& work) {
    work.submission.done = [this, &work] {
      const std::lock_guard lock(mutex_);
      order_.push_back(&work);
      changed_.notify_all();
    };
  }
  std::vector<const Work*> Await(size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return order_.size() >= count; });
    return order_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<const Work*> order_;
};

TEST(BatcherTest, JobsFromManyThreadsAreRightOrCancelled) {
  Metrics metrics("test");
  std::vector<std::unique_ptr<Work>> works;
  Finishes finishes;
  for (int seed = 0; seed < Rounds(120); ++seed) {
    const Size size = seed % 15 == 0 ? Size::kLarge : seed % 2 == 0 ? Size::kMedium : Size::kTiny;
    finishes.Expect(*works.emplace_back(std::make_unique<Work>(RandomCase(seed, {.size = size}))));
  }
  Batcher batcher(3, metrics);
  OnThreads(4, [&](int first) {
    for (size_t i = first; i < works.size(); i += 4) {
      Submission* const submission = &works[i]->submission;
      i % 7 == 1 ? batcher.RunHere({&submission, 1}) : batcher.Enqueue(*submission);
      if (i % 7 != 2) continue;
      works[i]->cancelled = true;
      batcher.Drop(*submission);
    }
  });
  finishes.Await(works.size());
  for (const auto& work : works) {
    if (work->cancelled && absl::IsCancelled(work->job.status)) continue;
    EXPECT_TRUE(work->job.status.ok());
    EXPECT_EQ(MismatchWithReference(work->c.request(), work->result), "") << Describe(work->c);
  }
  EXPECT_EQ(batcher.queue_depth(), 0);
  EXPECT_EQ(metrics.batch_size.Collect().histogram.sample_sum, static_cast<double>(works.size()));
}

TEST(BatcherTest, DroppedJobsEndFirstThenSmallOnesAllInOneBatch) {
  const CaseOptions large_case{.size = Size::kLarge, .op = Operation::kMax};
  Work large(RandomCase(1, large_case));
  Work dropped(RandomCase(1, large_case));
  Work small(RandomCase(1, {.op = Operation::kMax}));
  Metrics metrics("test");
  Finishes finishes;
  std::latch busy(1);
  std::latch resume(1);
  Batcher batcher(1, metrics);
  batcher.Offload([&] {
    busy.count_down();
    resume.wait();
  });
  busy.wait();
  for (Work* work : {&large, &dropped, &small}) {
    finishes.Expect(*work);
    work->submission.submitted = large.submission.submitted;
    batcher.Enqueue(work->submission);
  }
  EXPECT_EQ(batcher.queue_depth(), 3);
  dropped.cancelled = true;
  batcher.Drop(dropped.submission);
  resume.count_down();
  EXPECT_EQ(finishes.Await(3), (std::vector<const Work*>{&dropped, &small, &large}));
  EXPECT_TRUE(dropped.submission.dropped && absl::IsCancelled(dropped.job.status));
  EXPECT_EQ(metrics.batch_size.Collect().histogram.sample_count, 1U);
}

TEST(BatcherTest, UsesEveryThread) {
  Metrics metrics("test");
  // Static, since the workers leave it in their own time.
  static constinit std::latch all_here(5);
  Batcher batcher(4, metrics);
  for (int i = 0; i < 4; ++i) batcher.Offload([] { all_here.arrive_and_wait(); });
  all_here.count_down();
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!all_here.try_wait()) {
    ASSERT_LT(std::chrono::steady_clock::now(), give_up);
    std::this_thread::yield();
  }
}

CgroupLimits LimitsOf(const char* groups, const std::map<std::string, std::string>& files) {
  const std::filesystem::path root =
      testing::TempDir() + "poold-cgroup-" + std::to_string(getpid());
  const auto write = [](const std::filesystem::path& path, const std::string& text) {
    create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto& [path, text] : files) write(root / "sys/fs/cgroup" / path, text);
  const CgroupLimits limits = ReadCgroupLimits(root);
  remove_all(root);
  return limits;
}

TEST(MachineTest, TakesTheTightestLimitsOfCgroupV2) {
  const CgroupLimits limits = LimitsOf("0::/pod/box", {{"pod/cpu.max", "150000 100000"},
                                                       {"pod/memory.max", "9000"},
                                                       {"pod/box/cpu.max", "max 100000"},
                                                       {"pod/box/memory.max", "4096"},
                                                       {"other/memory.max", "1"}});
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(MachineTest, ReadsCgroupV1MountedAtTheContainersOwnGroup) {
  const CgroupLimits limits =
      LimitsOf("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n1:name=systemd:/",
               {{"cpu/cpu.cfs_quota_us", "50000"},
                {"cpu/cpu.cfs_period_us", "100000"},
                {"memory/memory.limit_in_bytes", "8192"}});
  EXPECT_EQ(limits.cpus, 0.5);
  EXPECT_EQ(AllowedCores(limits), 1);
  EXPECT_EQ(AllowedMemory(limits), 8192);
}

TEST(MachineTest, NoLimitMeansTheWholeMachine) {
  const CgroupLimits v2 = LimitsOf("0::/", {{"cpu.max", "max 100000"}, {"memory.max", "max"}});
  EXPECT_FALSE(v2.cpus || v2.memory_bytes);
  const CgroupLimits v1 =
      LimitsOf("2:cpu:/\n1:memory:/", {{"cpu/cpu.cfs_quota_us", "-1"},
                                       {"cpu/cpu.cfs_period_us", "100000"},
                                       {"memory/memory.limit_in_bytes", "9223372036854771712"}});
  EXPECT_FALSE(v1.cpus);
  EXPECT_EQ(AllowedMemory(v1), AllowedMemory({}));
  EXPECT_EQ(AllowedCores({.cpus = 1.1}), std::min(2, AllowedCores({})));
}

}  // namespace
}  // namespace poold::test
