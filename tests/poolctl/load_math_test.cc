// The arithmetic behind the load tester's figures.
#include <gtest/gtest.h>

#include <random>

#include "client/poolctl/load/histogram.h"
#include "client/poolctl/load/sweep.h"

namespace poold::ctl {
namespace {

TEST(HistogramTest, PercentilesAreCloseToThoseOfTheSortedSamples) {
  std::mt19937_64 random(1);
  std::vector<int64_t> samples;
  Histogram halves[2];
  for (int i = 0; i < 10000; ++i) {
    samples.push_back(static_cast<int64_t>(random() >> (20 + random() % 44)));
    halves[i % 2].Add(std::chrono::nanoseconds(samples.back()));
  }
  Histogram& all = halves[0];
  all.Merge(halves[1]);
  std::sort(samples.begin(), samples.end());
  for (int per_mille = 1; per_mille <= 1000; ++per_mille) {
    const double want = static_cast<double>(samples[per_mille * 10 - 1]) / 1e6;
    EXPECT_NEAR(all.PercentileMs(per_mille / 10.0), want, want * 0.004) << per_mille;
  }
  EXPECT_EQ(all.PercentileMs(100), static_cast<double>(samples.back()) / 1e6);
}

TEST(HistogramTest, HasNoFiguresWithoutSamplesAndClampsWildOnes) {
  Histogram histogram;
  EXPECT_TRUE(std::isnan(histogram.PercentileMs(50)));
  EXPECT_TRUE(std::isnan(histogram.MeanMs()));
  histogram.Add(std::chrono::seconds(-1));
  histogram.Add(std::chrono::hours(1000));
  EXPECT_EQ(histogram.PercentileMs(50), 0);
  EXPECT_GT(histogram.PercentileMs(100), 19 * 3600e3);
  EXPECT_EQ(histogram.MeanMs(), histogram.PercentileMs(100) / 2);
}

TEST(RateSearchTest, EndsWithinFivePercentOfTheLimit) {
  for (const double limit : {7.0, 99.0, 100.0, 333.0, 5000.0}) {
    RateSearch search(100);
    double best = 0;
    for (int step = 0; step < 12 && !search.done(); ++step) {
      if (search.rate() <= limit) best = search.rate();
      search.Record(search.rate() <= limit);
    }
    EXPECT_TRUE(search.done()) << limit;
    EXPECT_GE(best * 1.05, limit);
  }
}

}  // namespace
}  // namespace poold::ctl
