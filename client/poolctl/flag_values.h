// Readers of single flag values. Each error names the flag, the value and what would do.
#ifndef POOLD_CLIENT_POOLCTL_FLAG_VALUES_H_
#define POOLD_CLIENT_POOLCTL_FLAG_VALUES_H_

#include <cmath>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "core/errors.h"

namespace poold::ctl {

// An empty value is most often a shell variable that was not set.
inline absl::StatusOr<std::string> ParseText(absl::string_view text, absl::string_view flag) {
  if (text.empty()) return Invalid("%s is empty; give it a value", flag);
  return std::string(text);
}

template <int64_t kLeast, int64_t kMost>
absl::StatusOr<int64_t> ParseInteger(absl::string_view text, absl::string_view flag) {
  int64_t value = 0;
  if (absl::SimpleAtoi(text, &value) && value >= kLeast && value <= kMost) return value;
  return Invalid("%s is %s; give a whole number from %d to %d", flag, Quote(text), kLeast, kMost);
}

inline absl::StatusOr<double> ParsePositive(absl::string_view text, absl::string_view flag) {
  double value = 0;
  if (absl::SimpleAtod(text, &value) && value > 0 && std::isfinite(value)) return value;
  return Invalid("%s is %s; give a finite number above 0", flag, Quote(text));
}

inline absl::StatusOr<double> ParseRate(absl::string_view text, absl::string_view flag) {
  const auto rate = ParsePositive(absl::StripSuffix(text, "/s"), flag);
  if (rate.ok() && *rate <= 1e6) return *rate;
  return Invalid("%s is %s; give calls per second, above 0 and up to 1000000", flag, Quote(text));
}

// A bare 1 is refused: it could be 1% or everything.
inline absl::StatusOr<double> ParseShare(absl::string_view text, absl::string_view flag) {
  absl::string_view number = text;
  const bool percent = absl::ConsumeSuffix(&number, "%");
  double value = 0;
  if (absl::SimpleAtod(number, &value) && value >= 0 && (percent ? value <= 100 : value < 1)) {
    return percent ? value / 100 : value;
  }
  return Invalid("%s is %s; give a percentage such as 1%%, or a fraction below 1", flag,
                 Quote(text));
}

// For latencies, where a bare number could be meant in any unit.
inline absl::StatusOr<absl::Duration> ParseTimeWithUnit(absl::string_view text,
                                                        absl::string_view flag) {
  absl::Duration time;
  if (absl::ParseDuration(text, &time) && time > absl::ZeroDuration() &&
      time <= absl::Hours(24 * 365)) {
    return time;
  }
  return Invalid("%s is %s; give a time above 0 with its unit, such as 500us, 20ms, 5s or 2m", flag,
                 Quote(text));
}

// A bare number is seconds.
inline absl::StatusOr<absl::Duration> ParseTime(absl::string_view text, absl::string_view flag) {
  const auto in_seconds = ParseTimeWithUnit(std::string(text) + "s", flag);
  double number = 0;
  return in_seconds.ok() && absl::SimpleAtod(text, &number) ? in_seconds
                                                            : ParseTimeWithUnit(text, flag);
}

inline absl::StatusOr<absl::Duration> ParseTimeOrZero(absl::string_view text,
                                                      absl::string_view flag) {
  absl::Duration time;
  if (absl::ParseDuration(text, &time) && time == absl::ZeroDuration()) return time;
  return ParseTime(text, flag);
}

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_FLAG_VALUES_H_
