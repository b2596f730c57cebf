// Latencies in fixed memory, for any number of samples.
#ifndef POOLD_CLIENT_POOLCTL_LOAD_HISTOGRAM_H_
#define POOLD_CLIENT_POOLCTL_LOAD_HISTOGRAM_H_

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <vector>

namespace poold::ctl {

// Each power of two has 128 buckets, so a percentile is within 0.4% of a real sample.
class Histogram {
 public:
  void Add(std::chrono::nanoseconds time) {
    const int64_t value = std::clamp<int64_t>(time.count(), 0, kLargest);
    const int shift = std::max<int>(std::bit_width(static_cast<uint64_t>(value)) - kBits - 1, 0);
    ++buckets_[(shift << kBits) + (value >> shift)];
    ++count_;
    sum_ += static_cast<double>(value);
    max_ = std::max(max_, value);
  }

  void Merge(const Histogram& other) {
    for (size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
    count_ += other.count_;
    sum_ += other.sum_;
    max_ = std::max(max_, other.max_);
  }

  int64_t count() const { return count_; }

  // Both are NaN without samples. The 100th percentile is exact.
  double MeanMs() const { return count_ == 0 ? NAN : sum_ / static_cast<double>(count_) / 1e6; }
  double PercentileMs(double percent) const {
    if (count_ == 0) return NAN;
    // The small term keeps rounding from pushing a whole rank to the next.
    const auto rank = std::max<int64_t>(
        static_cast<int64_t>(std::ceil(percent / 100 * static_cast<double>(count_) - 1e-6)), 1);
    int64_t bucket = 0;
    for (int64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
    const int64_t shift = std::max<int64_t>((bucket >> kBits) - 1, 0);
    const int64_t middle = ((bucket - (shift << kBits)) << shift) + (int64_t{1} << shift) / 2;
    return static_cast<double>(rank == count_ ? max_ : std::min(middle, max_)) / 1e6;
  }

 private:
  static constexpr int kBits = 7;
  static constexpr int kOctaves = 46;  // 19 hours
  static constexpr int64_t kLargest = (int64_t{1} << kOctaves) - 1;

  std::vector<int64_t> buckets_ = std::vector<int64_t>((kOctaves - kBits + 1) << kBits);
  int64_t count_ = 0;
  double sum_ = 0;
  int64_t max_ = 0;
};

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_LOAD_HISTOGRAM_H_
