// A real poold server as a child process, for tests.
#ifndef POOLD_TESTS_SUPPORT_SERVER_PROCESS_H_
#define POOLD_TESTS_SUPPORT_SERVER_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace poold::test {

// Polls `condition`. Returns false if it still does not hold after `timeout`.
[[nodiscard]] bool WaitUntil(const std::function<bool()>& condition,
                             std::chrono::milliseconds timeout = std::chrono::seconds(30));

// The const methods are thread-safe.
class ServerProcess {
 public:
  // Runs the program that POOLD_BINARY names, or else this build's poold, and returns once it
  // serves or has exited. It listens on free loopback ports and has no drain delay, unless `flags`
  // or `environment` ("NAME=value") say otherwise. It inherits no POOLD_* variable.
  explicit ServerProcess(const std::vector<std::string>& flags = {},
                         const std::vector<std::string>& environment = {});
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  // Stops the server. Fails the test on a sanitizer report, and on an exit status other than 0
  // unless the test sent SIGKILL or took the status from Wait.
  ~ServerProcess();

  // If false, Wait gives the exit status and log the message.
  bool started() const { return !start_line_.empty(); }
  // All that it has written so far to stdout and stderr.
  std::string log() const;
  pid_t pid() const { return pid_; }

  // As in the start-up line. They throw, quoting the log, if the server did not start.
  std::string address() const { return StartField("listen"); }
  std::string metrics_address() const { return StartField("metrics"); }
  std::string health_address() const { return StartField("health"); }

  void Signal(int signal);
  // Returns the exit status, or 128 plus the signal that ended it. Kills it after a minute.
  int Wait();

  // The body of GET /metrics.
  std::string Scrape() const;
  // The sum of the series that have this name and at least these labels, in any order, as in
  // `poold_requests_total{code="OK"}`. NaN if no series has the name.
  double Metric(const std::string& selector) const;
  // Requires a running server.
  int64_t PeakRssBytes() const;

 private:
  bool HasExited();
  std::string StartField(const std::string& name) const;

  int log_fd_;
  pid_t pid_;
  std::string start_line_;
  std::optional<int> exit_status_;
  bool test_owns_status_ = false;
};

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_SERVER_PROCESS_H_
