#include "client/poolctl/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "poold/names.h"

namespace poold::ctl {

std::string Printable(absl::string_view text) {
  std::string printable;
  for (const char c : text) {
    printable += absl::ascii_iscntrl(c) ? absl::StrFormat("\\x%02x", c) : std::string(1, c);
  }
  return printable;
}

ProgressLine::~ProgressLine() {
  if (shown_) absl::FPrintF(stderr, "\r\033[K");
}

void ProgressLine::Show(absl::string_view text) {
  const Clock::time_point now = Clock::now();
  if (now < next_update_) return;
  next_update_ = now + std::chrono::milliseconds(100);
  winsize terminal{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0) return;
  // A line that wraps could not be rewritten.
  absl::FPrintF(stderr, "\r%s\033[K", text.substr(0, size_t{terminal.ws_col} - 1));
  shown_ = true;
}

void ProgressLine::ShowBytes(absl::string_view activity, int64_t done, int64_t total) {
  const auto bytes = static_cast<double>(done);
  Show(absl::StrFormat("%s: %.0f%% of %s, %.0f MB/s", activity,
                       100 * bytes / static_cast<double>(total), FormatBytes(total),
                       bytes / 1e6 / Seconds(Clock::now() - start_)));
}

}  // namespace poold::ctl
