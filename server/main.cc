// poold: reads the flags and their environment variables, and runs the server.
#include <charconv>
#include <climits>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "core/errors.h"
#include "proto/grpc_versions.h"
#include "server/log.h"
#include "server/machine.h"
#include "server/server.h"

namespace poold {
namespace {

constexpr int64_t kMiB = 1 << 20;

class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  // `read` returns an error if the text is no good.
  CLI::Option* Add(const std::string& flag, const char* type, const std::string& initial,
                   const char* help, const std::function<absl::Status(const std::string&)>& read) {
    const auto take = [read](const std::string& text) {
      const absl::Status status = read(std::string(absl::StripAsciiWhitespace(text)));
      if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
    };
    return app_.add_option_function<std::string>(flag, take, help)
        ->envname("POOLD_" +
                  absl::StrReplaceAll(absl::AsciiStrToUpper(flag.substr(2)), {{"-", "_"}}))
        ->type_name(type)
        ->default_str(initial)
        ->take_last();
  }

  CLI::Option* Text(const std::string& flag, const char* type, std::string& value,
                    const char* help) {
    return Add(flag, type, value, help, [&value, flag](const std::string& text) {
      value = text;
      return text.empty() ? Invalid("%s is empty; give a value or leave it out", flag)
                          : absl::OkStatus();
    });
  }

  void Count(const std::string& flag, int& value, int most, const char* help) {
    Add(flag, "N", std::to_string(value), help, [&value, flag, most](const std::string& text) {
      if (absl::SimpleAtoi(text, &value) && value >= 1 && value <= most) return absl::OkStatus();
      return Invalid("%s is %s; give a whole number from 1 to %d", flag, Quote(text), most);
    });
  }

  void Size(const std::string& flag, int64_t& value, int64_t least, int64_t most,
            const char* help) {
    Add(flag, "SIZE", FormatBytes(value), help,
        [&value, flag, least, most](const std::string& text) {
          POOLD_ASSIGN_OR_RETURN(value, ParseBytes(text, flag));
          if (value >= least && value <= most) return absl::OkStatus();
          return Invalid("%s is %s; give a size from %s to %s", flag, FormatBytes(value),
                         FormatBytes(least), FormatBytes(most));
        });
  }

  void Time(const std::string& flag, std::chrono::milliseconds& value, const char* help,
            absl::Duration least = {}) {
    Add(flag, "TIME", absl::FormatDuration(absl::FromChrono(value)), help,
        [&value, flag, least](const std::string& text) {
          absl::Duration time;
          if (!absl::ParseDuration(absl::StrReplaceAll(text, {{" ", ""}}), &time) || time < least ||
              time > absl::Hours(24 * 7)) {
            return Invalid(
                "%s is %s; give a time from %s to a week with its unit, such as 5s, 500ms or 2m",
                flag, Quote(text), absl::FormatDuration(least));
          }
          value = absl::ToChronoMilliseconds(time);
          return absl::OkStatus();
        });
  }

 private:
  CLI::App& app_;
};

void AddFlags(CLI::App& app, ServerOptions& options) {
  Flags flags(app);
  flags.Text("--listen", "ADDRESS", options.listen, "gRPC address: HOST:PORT or unix:PATH");
  flags.Text("--metrics-listen", "ADDRESS", options.metrics_listen, "Prometheus address, or off");
  flags.Text("--health-listen", "ADDRESS", options.health_listen,
             "A plaintext port for health checks only, or off");
  flags.Count("--threads", options.threads, 1024,
              "Threads that pool; by default the cores allowed");
  flags.Size("--memory-budget", options.memory_budget, kMiB, kMiB << 24,
             "Memory of all calls together; by default half of what is allowed");
  flags.Size("--max-message-size", options.max_message_size, 1024, 2048 * kMiB,
             "Largest request or reply");
  flags.Time("--drain-delay", options.drain_delay, "How long to go on serving after SIGTERM");
  flags.Time("--drain-timeout", options.drain_timeout, "How long open calls may take after that");
  flags.Time("--max-connection-age", options.max_connection_age,
             "When to ask a client to reconnect; 0 for never");
  flags.Time("--stall-timeout", options.stall_timeout,
             "How long a caller may pause within a message", absl::Milliseconds(100));
  flags.Text("--shm-socket", "PATH", options.shm_socket,
             "Accept shared memory on this Unix socket");
  flags.Add("--shm-socket-mode", "OCTAL", "0600", "Who may use that socket",
            [&](const std::string& text) {
              const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(),
                                                        options.shm_socket_mode, 8);
              if (error == std::errc() && *end == '\0' && options.shm_socket_mode <= 0777)
                return absl::OkStatus();
              return Invalid("--shm-socket-mode is %s; give octal permissions, such as 0660",
                             Quote(text));
            });
  flags.Count("--shm-max-regions", options.shm_max_regions, 1 << 16, "Most shared regions at once");
  flags.Size("--shm-max-size", options.shm_max_size, 4096, kMiB << 24,
             "Size of all shared regions together");
  flags.Text("--tls-cert", "FILE", options.tls_cert, "PEM certificate chain; turns TLS on");
  flags.Text("--tls-key", "FILE", options.tls_key, "Its PEM key");
  flags.Text("--tls-client-ca", "FILE", options.tls_client_ca,
             "Require client certificates signed by these");
  flags.Add("--log-format", "FORMAT", "text", "text or json", [&](const std::string& text) {
    options.json_logs = absl::EqualsIgnoreCase(text, "json");
    if (options.json_logs || absl::EqualsIgnoreCase(text, "text")) return absl::OkStatus();
    return Invalid("--log-format is %s; use text or json", Quote(text));
  });
}

// An empty variable counts as unset, which for these would quietly turn a protection off.
void RefuseEmptyTlsVariables() {
  for (const char* name : {"POOLD_TLS_CERT", "POOLD_TLS_KEY", "POOLD_TLS_CLIENT_CA"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value == '\0') {
      throw CLI::ValidationError(std::string(name) + " is empty; give a file or unset it");
    }
  }
}

}  // namespace
}  // namespace poold

int main(int argc, char** argv) {
  poold::PollOnCallingThreads();
  poold::IgnorePastMemoryPressure();
  const poold::CgroupLimits limits = poold::ReadCgroupLimits();
  poold::ServerOptions options{.threads = poold::AllowedCores(limits),
                               .memory_budget = poold::AllowedMemory(limits) / 2};
  CLI::App app("poold: exact tensor pooling over gRPC.", "poold");
  app.set_version_flag("--version", "poold " POOLD_VERSION);
  poold::AddFlags(app, options);
  try {
    app.parse(argc, argv);
    poold::RefuseEmptyTlsVariables();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.max_message_size = std::min<int64_t>(options.max_message_size, INT_MAX);

  poold::StartLog(options.json_logs);
  const absl::Status status = poold::RunServer(options);
  if (!status.ok()) poold::LogFatal(status.message());
  return status.ok() ? 0 : 1;
}
