// Talking to the user: text that is safe to print, and a progress line.
#ifndef POOLD_CLIENT_POOLCTL_TERMINAL_H_
#define POOLD_CLIENT_POOLCTL_TERMINAL_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace poold::ctl {

using Clock = std::chrono::steady_clock;

inline double Seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

// Escapes control characters, so that `text` stays on one line and cannot steer a terminal.
std::string Printable(absl::string_view text);

// A line on standard error that is rewritten in place and erased at the end. It shows only on a
// terminal.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // Both may be called at any rate.
  void Show(absl::string_view text);
  void ShowBytes(absl::string_view activity, int64_t done, int64_t total);

 private:
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_update_;
  bool shown_ = false;
};

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_TERMINAL_H_
