#include "server/log.h"

#include <chrono>
#include <mutex>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "proto/grpc_versions.h"
#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace poold {
namespace {

constexpr int kFailuresPerSecond = 5;

struct Log {
  spdlog::logger logger{"poold", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  bool json = false;
  std::mutex mutex;
  std::chrono::steady_clock::time_point second_began;
  int written = 0;
  int64_t dropped = 0;
};

Log& TheLog() {
  static auto* const log = new Log;  // gRPC's threads may log while the process exits
  return *log;
}

// One line, whatever the message holds.
void Write(spdlog::level::level_enum level, absl::string_view message) {
  const std::string text =
      TheLog().json
          ? nlohmann::json(std::string(message))
                .dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)
          : absl::StrReplaceAll(absl::CHexEscape(message), {{"\\\"", "\""}, {"\\'", "'"}});
  TheLog().logger.log(level, spdlog::string_view_t(text));
}

}  // namespace

void StartLog(bool json) {
  TheLog().json = json;
  TheLog().logger.set_pattern(
      json ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":%v})" : "%Y-%m-%dT%T.%eZ %l %v",
      spdlog::pattern_time_type::utc);
  RedirectGrpcLog([](absl::string_view message) { LogFailure("gRPC", message); });
}

void LogInfo(absl::string_view message) { Write(spdlog::level::info, message); }

void LogFatal(absl::string_view message) { Write(spdlog::level::err, message); }

void LogFailure(absl::string_view source, absl::string_view message) {
  Log& log = TheLog();
  std::unique_lock lock(log.mutex);
  if (const auto now = std::chrono::steady_clock::now();
      now - log.second_began >= std::chrono::seconds(1)) {
    log.second_began = now;
    log.written = 0;
  }
  if (log.written == kFailuresPerSecond) {
    ++log.dropped;
    return;
  }
  ++log.written;
  const int64_t dropped = std::exchange(log.dropped, 0);
  lock.unlock();
  Write(
      spdlog::level::warn,
      absl::StrCat(source, ": ", message,
                   dropped > 0 ? absl::StrCat(" (after ", dropped, " failures not logged)") : ""));
}

}  // namespace poold
