#include "tests/core/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "poold/plan.h"
#include "tests/support/compare.h"
#include "tests/support/planes.h"

namespace poold::test {
namespace {

enum Placement { kPageBefore, kPageAfter, kMisaligned, kPlacements };

constexpr const char* kPlacementNames[] = {"after a guard page", "before a guard page",
                                           "misaligned"};

// Bytes between two inaccessible pages, with a pattern in the room to spare.
class GuardedBuffer {
 public:
  GuardedBuffer(size_t size, Placement placement) : room_((size / page_ + 2) * page_) {
    void* mapping = mmap(nullptr, room_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    begin_ = static_cast<std::byte*>(mapping) + page_;
    mprotect(begin_, room_, PROT_READ | PROT_WRITE);
    std::memset(begin_, kPattern, room_);
    const size_t offsets[] = {0, room_ - size, 257 + 2 * (size % 31)};
    bytes_ = {begin_ + offsets[placement], size};
  }
  // A read-only copy.
  GuardedBuffer(const Tensor& input, Placement placement)
      : GuardedBuffer(input.data().size(), placement) {
    std::copy_n(input.data().data(), bytes_.size(), bytes_.data());
    mprotect(begin_, room_, PROT_READ);
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(begin_ - page_, room_ + 2 * page_); }

  std::span<std::byte> bytes() const { return bytes_; }

  bool PatternIsIntact() const {
    static const std::vector<char> kClean(2 * page_, kPattern);
    const size_t before = bytes_.data() - begin_;
    const size_t end = before + bytes_.size();
    return std::memcmp(begin_, kClean.data(), before) == 0 &&
           std::memcmp(begin_ + end, kClean.data(), room_ - end) == 0;
  }

  Tensor ToTensor(const TensorDesc& desc) const {
    Tensor tensor(desc);
    std::copy_n(bytes_.data(), bytes_.size(), tensor.data().data());
    return tensor;
  }

 private:
  // Large and positive in every type, so that it shows if it gets into a maximum or a sum.
  static constexpr char kPattern = 0x7B;

  const size_t page_ = sysconf(_SC_PAGESIZE);
  size_t room_;
  std::byte* begin_;
  std::span<std::byte> bytes_;
};

absl::StatusOr<Result> RunGuarded(const Case& c, Placement placement) {
  const auto plan = Plan::Create(c.spec, c.x.desc());
  if (!plan.ok()) return plan.status();
  const TensorDesc indices_desc{DataType::kInt64, plan->output().shape};
  const GuardedBuffer x(c.x, placement);
  const GuardedBuffer y(plan->output().bytes(), placement);
  Buffers buffers{.x = x.bytes(), .y = y.bytes()};
  // No operation has more than one further buffer.
  std::optional<GuardedBuffer> third;
  if (c.indices) buffers.indices = third.emplace(*c.indices, placement).bytes();
  if (c.grad) buffers.grad = third.emplace(*c.grad, placement).bytes();
  if (ReturnsIndices(c.spec)) {
    buffers.y_indices = third.emplace(indices_desc.bytes(), placement).bytes();
  }
  const absl::Status status = plan->Run(buffers);
  if (!y.PatternIsIntact() || (third && !third->PatternIsIntact())) {
    return absl::DataLossError("the run wrote outside its outputs");
  }
  if (!status.ok()) return status;
  Result result{y.ToTensor(plan->output())};
  if (ReturnsIndices(c.spec)) result.indices = third->ToTensor(indices_desc);
  return result;
}

// While it lives, a crash prints `text` before taking its usual course.
class CrashNote {
 public:
  explicit CrashNote(const std::string& text) {
    note_ = "\nCrashed in " + text + "\n";
    struct sigaction action {};
    action.sa_handler = [](int signal) {
      std::ignore = write(STDERR_FILENO, note_.data(), note_.size());
      sigaction(signal, &previous_[signal], nullptr);
    };
    for (const int signal : kSignals) sigaction(signal, &action, &previous_[signal]);
  }
  ~CrashNote() {
    for (const int signal : kSignals) sigaction(signal, &previous_[signal], nullptr);
  }

 private:
  static constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  static inline std::string note_;
  static inline struct sigaction previous_[NSIG];
};

Planes Flipped(Planes planes) {
  planes.layout =
      planes.layout == Layout::kChannelsFirst ? Layout::kChannelsLast : Layout::kChannelsFirst;
  return planes;
}

std::optional<Tensor> Transposed(const std::optional<Tensor>& tensor, Layout layout) {
  if (!tensor) return std::nullopt;
  const Planes from(layout, tensor->shape());
  const Planes to = Flipped(from);
  Tensor result({tensor->dtype(), to.Shape()});
  const int64_t size = SizeOf(result.dtype());
  const std::byte* source = tensor->data().data();
  std::byte* target = result.data().data();
  from.ForEach([&](int64_t i, int64_t c, int64_t q) {
    std::memcpy(target + to.Offset(i, c, q) * size, source + from.Offset(i, c, q) * size, size);
  });
  return result;
}

}  // namespace

void ForEachTarget(const std::function<void()>& run) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_EQ(SimdTarget(), hwy::TargetName(target));
    run();
  }
  hwy::SetSupportedTargetsForTest(0);
}

void ExpectOnEveryTarget(const Case& c, const Judge& judge) {
  // A large case gets one placement per target, in turn.
  const int placements = c.x.desc().elements() > 2000 ? 1 : kPlacements;
  int64_t turn = c.x.desc().elements();
  std::string mismatch;
  const std::string description = Describe(c);
  ForEachTarget([&] {
    for (int i = 0; i < placements && mismatch.empty(); ++i) {
      const auto placement = static_cast<Placement>(turn++ % kPlacements);
      const std::string where =
          description + " (" + SimdTarget() + ", " + kPlacementNames[placement] + ")";
      const CrashNote note(where);
      mismatch = judge(RunGuarded(c, placement));
      if (!mismatch.empty()) ADD_FAILURE() << mismatch << "\n  in " << where;
    }
  });
}

void ExpectMatchesReference(const Case& c) {
  const auto want = Reference(c.request());
  ASSERT_TRUE(want.has_value()) << "the reference refuses " << Describe(c);
  ExpectOnEveryTarget(c, [&](const auto& got) { return Mismatch(want, got); });
}

void ExpectValues(const Case& c, const Reals& values) {
  const auto shape = InferShape(c.spec, c.x.desc());
  ASSERT_TRUE(shape.ok()) << shape.status() << " in " << Describe(c);
  const ConformanceCase want{c, Result{MakeTensor(shape->y.dtype, shape->y.shape, values)}};
  ASSERT_EQ(shape->y.elements() % std::ssize(values), 0) << Describe(c);
  ExpectOnEveryTarget(c, [&](const auto& got) { return Mismatch(want, got); });
}

Case InOtherLayout(const Case& c) {
  const Layout layout = c.spec.layout;
  Case other{c.spec, *Transposed(c.x, layout), Transposed(c.indices, layout),
             Transposed(c.grad, layout), c.name};
  other.spec.layout = Flipped({layout, c.x.shape()}).layout;
  if (!c.spec.output_shape.empty()) {
    other.spec.output_shape = Flipped({layout, c.spec.output_shape}).Shape();
  }
  return other;
}

Result InOtherLayout(const Result& result, Layout layout) {
  return {*Transposed(result.y, layout), Transposed(result.indices, layout)};
}

}  // namespace poold::test
