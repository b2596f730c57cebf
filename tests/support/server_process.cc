#include "tests/support/server_process.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

namespace poold::test {
namespace {

using Strings = std::vector<std::string>;

bool HasSetting(const Strings& settings, const std::string& name) {
  return std::any_of(settings.begin(), settings.end(), [&](const std::string& setting) {
    return setting == name || setting.starts_with(name + "=");
  });
}

Strings CommandLine(const Strings& flags, const Strings& environment) {
  const char* binary = std::getenv("POOLD_BINARY");
  Strings words = {binary != nullptr ? binary : POOLD_BUILT_BINARY};
  const struct {
    const char* flag;
    const char* variable;
    const char* value;
  } defaults[] = {{"--listen", "POOLD_LISTEN", "127.0.0.1:0"},
                  {"--metrics-listen", "POOLD_METRICS_LISTEN", "127.0.0.1:0"},
                  {"--drain-delay", "POOLD_DRAIN_DELAY", "0s"}};
  for (const auto& [flag, variable, value] : defaults) {
    if (!HasSetting(flags, flag) && !HasSetting(environment, variable)) {
      words.insert(words.end(), {flag, value});
    }
  }
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

std::vector<char*> NullTerminated(Strings& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::transform(strings.begin(), strings.end(), pointers.begin(),
                 [](std::string& text) { return text.data(); });
  return pointers;
}

pid_t Spawn(Strings words, Strings environment, int output_fd) {
  if (access(words[0].c_str(), X_OK) != 0) {
    throw std::runtime_error("cannot run \"" + words[0] + "\"; build poold or set POOLD_BINARY");
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!absl::StartsWith(*entry, "POOLD_")) environment.emplace_back(*entry);
  }
  const std::vector<char*> argv = NullTerminated(words);
  const std::vector<char*> envp = NullTerminated(environment);
  // The death signal follows the forking thread, and only the main one lasts as long as the test.
  const bool on_main_thread = gettid() == getpid();
  const pid_t pid = fork();
  if (pid < 0) throw std::runtime_error("cannot fork");
  if (pid > 0) return pid;
  if (on_main_thread) prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(output_fd, STDOUT_FILENO);
  dup2(output_fd, STDERR_FILENO);
  execve(argv[0], argv.data(), envp.data());
  _exit(127);
}

// Returns the name, then each label="value".
Strings SeriesParts(const std::string& series) {
  return absl::StrSplit(series, absl::ByAnyChar("{,}"), absl::SkipEmpty());
}

}  // namespace

bool WaitUntil(const std::function<bool()>& condition, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
  return true;
}

// The log is a file in memory, so the server never blocks on it.
ServerProcess::ServerProcess(const Strings& flags, const Strings& environment)
    : log_fd_(memfd_create("poold-log", MFD_CLOEXEC)) {
  fcntl(log_fd_, F_SETFL, O_APPEND);
  pid_ = Spawn(CommandLine(flags, environment), environment, log_fd_);
  const bool settled = WaitUntil([&] {
    const std::string text = log();
    const size_t begin = text.find("serving listen=");
    const size_t end = text.find('\n', begin);
    if (end != std::string::npos) start_line_ = text.substr(begin, end - begin);
    return started() || HasExited();
  });
  EXPECT_TRUE(settled) << "poold neither served nor exited:\n" << log();
}

ServerProcess::~ServerProcess() {
  const bool must_exit_cleanly = !test_owns_status_;
  Signal(SIGCONT);
  Signal(SIGINT);
  const int status = Wait();
  const std::string text = log();
  if ((must_exit_cleanly && status != 0) || absl::StrContains(text, "Sanitizer") ||
      absl::StrContains(text, "runtime error:")) {
    ADD_FAILURE() << "poold did not end cleanly (status " << status << "):\n" << text;
  }
  close(log_fd_);
}

std::string ServerProcess::log() const {
  std::string text;
  char block[4096];
  for (ssize_t got = 0; (got = pread(log_fd_, block, sizeof(block), std::ssize(text))) > 0;) {
    text.append(block, got);
  }
  return text;
}

void ServerProcess::Signal(int signal) {
  if (signal == SIGKILL) test_owns_status_ = true;
  if (!HasExited()) kill(pid_, signal);
}

int ServerProcess::Wait() {
  test_owns_status_ = true;
  while (!WaitUntil([&] { return HasExited(); }, std::chrono::minutes(1))) {
    ADD_FAILURE() << "poold did not exit:\n" << log();
    Signal(SIGKILL);
  }
  return *exit_status_;
}

std::string ServerProcess::Scrape() const {
  const std::string address = metrics_address();
  const sockaddr_in peer{.sin_family = AF_INET,
                         .sin_port = htons(std::stoi(address.substr(address.rfind(':') + 1))),
                         .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const std::string request = "GET /metrics HTTP/1.0\r\n\r\n";
  const timeval timeout{.tv_sec = 30};
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
  std::string reply;
  if (connect(fd, reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0 &&
      send(fd, request.data(), request.size(), MSG_NOSIGNAL) > 0) {
    char block[4096];
    for (ssize_t got = 0; (got = read(fd, block, sizeof(block))) > 0;) reply.append(block, got);
  }
  close(fd);
  const size_t body = reply.find("\r\n\r\n");
  if (body == std::string::npos) throw std::runtime_error("no metrics at " + address);
  return reply.substr(body + 4);
}

double ServerProcess::Metric(const std::string& selector) const {
  const Strings wanted = SeriesParts(selector);
  const Strings lines = absl::StrSplit(Scrape(), '\n');
  std::optional<double> sum;
  for (const std::string& line : lines) {
    const size_t space = line.rfind(' ');
    const Strings parts = SeriesParts(line.substr(0, space));
    if (parts.empty() || parts[0] != wanted.at(0)) continue;
    const bool matches = std::all_of(wanted.begin(), wanted.end(), [&](const std::string& part) {
      return std::find(parts.begin(), parts.end(), part) != parts.end();
    });
    sum = sum.value_or(0) + (matches ? std::stod(line.substr(space)) : 0);
  }
  return sum.value_or(NAN);
}

int64_t ServerProcess::PeakRssBytes() const {
  std::ifstream status("/proc/" + std::to_string(pid_) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoll(line.substr(line.find(':') + 1)) * 1024;
  }
  throw std::runtime_error("poold is not running:\n" + log());
}

bool ServerProcess::HasExited() {
  int status = 0;
  if (!exit_status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return exit_status_.has_value();
}

std::string ServerProcess::StartField(const std::string& name) const {
  const size_t found = start_line_.find(" " + name + "=");
  if (found == std::string::npos) throw std::runtime_error("poold did not start:\n" + log());
  const size_t begin = found + name.size() + 2;
  return start_line_.substr(begin, start_line_.find_first_of(" \"", begin) - begin);
}

}  // namespace poold::test
