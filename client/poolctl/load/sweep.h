// The search for the highest rate that passes.
#ifndef POOLD_CLIENT_POOLCTL_LOAD_SWEEP_H_
#define POOLD_CLIENT_POOLCTL_LOAD_SWEEP_H_

#include <cmath>

namespace poold::ctl {

// Doubles or halves the rate until it has seen a pass and a failure, then bisects between them.
class RateSearch {
 public:
  explicit RateSearch(double first_rate) : rate_(first_rate) {}

  // The rate to try next.
  double rate() const { return rate_; }
  // Whether the best rate is known to within 5%.
  bool done() const { return failed_ <= passed_ * 1.05; }

  void Record(bool passed) {
    (passed ? passed_ : failed_) = rate_;
    const bool bracketed = passed_ > 0 && std::isfinite(failed_);
    rate_ = bracketed ? std::sqrt(passed_ * failed_) : rate_ * (passed ? 2 : 0.5);
  }

 private:
  double rate_;
  double passed_ = 0;
  double failed_ = INFINITY;
};

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_LOAD_SWEEP_H_
