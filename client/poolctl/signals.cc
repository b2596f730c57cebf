#include "client/poolctl/signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace poold::ctl {
namespace {

std::array<std::atomic<const char*>, 4> unfinished_files;
std::atomic<int> deferred_signal;

void RemoveFilesAndDie(int signal) {
  for (const auto& slot : unfinished_files) {
    if (const char* path = slot.load()) unlink(path);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void Defer(int signal) { deferred_signal = signal; }

void ReplaceFirst(const char* from, const char* to) {
  for (auto& slot : unfinished_files) {
    if (const char* expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

}  // namespace

void InstallSignalHandlers() {
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT}) std::signal(signal, RemoveFilesAndDie);
  // nohup has asked to ignore it.
  if (std::signal(SIGHUP, RemoveFilesAndDie) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
  // These become failed writes, which are reported and cleaned up after.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

void RemoveOnSignal(const char* path) { ReplaceFirst(nullptr, path); }

void KeepOnSignal(const char* path) { ReplaceFirst(path, nullptr); }

void DeferSignals() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, Defer);
}

int DeferredSignal() { return deferred_signal; }

}  // namespace poold::ctl
