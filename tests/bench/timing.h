// How every C++ contender is timed. peers.py follows the same rules.
#ifndef POOLD_TESTS_BENCH_TIMING_H_
#define POOLD_TESTS_BENCH_TIMING_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace poold::bench {

// One run of a contender on buffers made beforehand.
using Call = std::function<void()>;

// A call this slow gains nothing from warm caches, and is timed once.
inline constexpr double kSlowSeconds = 0.2;

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Returns the median time of `call` over about `seconds`, after a warm-up a quarter as long.
inline double MedianMicroseconds(const Call& call, double seconds) {
  // Quick calls are timed in groups this long, so that reading the clock costs nothing.
  constexpr double kGroupSeconds = 20e-6;
  const auto time_group = [&](int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < calls; ++i) call();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  double quickest = time_group(1);
  if (quickest > std::max(seconds, kSlowSeconds)) return quickest * 1e6;
  for (double spent = quickest; spent < seconds / 4;) {
    const double took = time_group(1);
    quickest = std::min(quickest, took);
    spent += took;
  }
  const auto group = static_cast<int64_t>(kGroupSeconds / std::max(quickest, 1e-8)) + 1;
  std::vector<double> samples;
  for (double spent = 0; samples.empty() || spent < seconds;) {
    const double took = time_group(group);
    samples.push_back(took * 1e6 / static_cast<double>(group));
    spent += took;
  }
  return Median(std::move(samples));
}

// Returns the index of the quickest of `calls`, after a short trial of each. Requires at least one.
inline size_t Quickest(std::span<const Call> calls) {
  if (calls.size() == 1) return 0;
  std::vector<double> best(calls.size(), 1e300);
  for (int round = 0; round < 3; ++round) {
    const double leader = std::ranges::min(best);
    for (size_t i = 0; i < calls.size(); ++i) {
      if (round > 0 && best[i] > std::min(3 * leader, kSlowSeconds * 1e6)) continue;
      best[i] = std::min(best[i], MedianMicroseconds(calls[i], 0.001));
    }
  }
  return std::ranges::min_element(best) - best.begin();
}

}  // namespace poold::bench

#endif  // POOLD_TESTS_BENCH_TIMING_H_
