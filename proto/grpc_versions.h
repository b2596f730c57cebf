// All that differs between the oldest gRPC that poold builds on and the current one.
#ifndef POOLD_PROTO_GRPC_VERSIONS_H_
#define POOLD_PROTO_GRPC_VERSIONS_H_

#include <cstdlib>
#include <memory>

#include "absl/strings/string_view.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "grpcpp/version_info.h"

#define POOLD_GRPC_LOGS_THROUGH_ABSEIL (GRPC_CPP_VERSION_MINOR >= 65)
#if POOLD_GRPC_LOGS_THROUGH_ABSEIL
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#else
#include "google/protobuf/stubs/logging.h"
#include "grpc/support/log.h"
#endif

namespace poold {

// Once its ResourceQuota has been full, current gRPC goes on refusing calls and connections long
// after the memory is free. A pressure of 1 is a full quota, so these are never reached, and the
// quota only reclaims, as on 1.51. For a server to call before it uses gRPC.
inline void IgnorePastMemoryPressure() {
  setenv("GRPC_EXPERIMENTAL_TARGET_MEMORY_PRESSURE", "2", /*replace=*/0);
  setenv("GRPC_EXPERIMENTAL_MEMORY_PRESSURE_THRESHOLD", "3", /*replace=*/0);
}

// Current gRPC polls sockets on threads of its own, and the hop to ours costs a third of the rate.
// For a program to call before it uses gRPC; a GRPC_EXPERIMENTS of the user's wins.
inline void PollOnCallingThreads() {
  if (GRPC_CPP_VERSION_MINOR >= 60)
    setenv("GRPC_EXPERIMENTS", "-event_engine_listener,-event_engine_client", /*replace=*/0);
}

using CertificateProvider = std::shared_ptr<grpc::experimental::CertificateProviderInterface>;

template <class Options>
void WatchCertificates(Options& options, const CertificateProvider& provider, bool identity,
                       bool roots) {
  if constexpr (requires { options.set_root_certificate_provider(provider); }) {
    if (identity) options.set_identity_certificate_provider(provider);
    if (roots) options.set_root_certificate_provider(provider);
  } else {
    options.set_certificate_provider(provider);
    if (identity) options.watch_identity_key_cert_pairs();
    if (roots) options.watch_root_certs();
  }
}

template <class Options = grpc::experimental::TlsServerCredentialsOptions>
Options ServerTlsOptions(const CertificateProvider& provider) {
  if constexpr (requires { Options::Create(provider); }) {
    return *Options::Create(provider);
  } else {
    return Options(provider);
  }
}

// Hands gRPC's warnings and errors to `write`. For a program to call once.
inline void RedirectGrpcLog(void (*write)(absl::string_view)) {
  static const auto sink = write;
#if POOLD_GRPC_LOGS_THROUGH_ABSEIL
  struct Forwarder : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      if (entry.log_severity() >= absl::LogSeverity::kWarning) sink(entry.text_message());
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Forwarder);
#else
  gpr_set_log_function([](gpr_log_func_args* entry) { sink(entry->message); });
  // Protobuf logs each string that is not UTF-8, which callers could do at any rate.
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& text) { sink(text); });
#endif
}

}  // namespace poold

#endif  // POOLD_PROTO_GRPC_VERSIONS_H_
