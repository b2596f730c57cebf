#include "server/server.h"

#include <csignal>
#include <exception>
#include <optional>

#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "core/buffer_pool.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "prometheus/exposer.h"
#include "proto/tls.h"
#include "server/listener.h"
#include "server/log.h"

namespace poold {
namespace {

constexpr int kLargestHealthRequest = 4 << 10;

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

void AddGauges(Context& context) {
  Metrics& metrics = *context.metrics;
  metrics.AddGauge("poold_inflight_bytes", "The part of the memory budget that open calls hold.",
                   [&] { return context.admission.usage().charged; });
  metrics.AddGauge("poold_memory_budget_bytes", "The value of --memory-budget.",
                   [&] { return context.options.memory_budget; });
  metrics.AddGauge("poold_kept_bytes", "Unused result buffers that are kept for reuse.",
                   [] { return BufferPool::Default().kept_bytes(); });
  metrics.AddGauge("poold_waiting_calls", "Calls that wait for admission.",
                   [&] { return context.admission.usage().waiting; });
  metrics.AddGauge("poold_queue_depth", "Tensors that wait for a worker.",
                   [&] { return context.batcher.queue_depth(); });
  metrics.AddGauge("poold_threads", "The value of --threads.",
                   [&] { return context.options.threads; });
  metrics.AddGauge("poold_shm_regions", "Shared-memory regions that are mapped.",
                   [&] { return context.regions.count(); });
  metrics.AddGauge("poold_shm_bytes", "The size of those regions.",
                   [&] { return context.regions.bytes(); });
}

absl::Status StartService(Context& context, Listener& listener) {
  const ServerOptions& options = context.options;
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::InsecureServerCredentials();
  if (options.tls()) {
    POOLD_ASSIGN_OR_RETURN(credentials,
                           ServerTls({options.tls_cert, options.tls_key, options.tls_client_ca}));
  }
  AddPoolingService(listener.router());
  AddInferenceService(listener.router());
  AddHealthService(listener.router());
  grpc::ServerBuilder& builder = listener.builder();
  builder.SetMaxReceiveMessageSize(static_cast<int>(context.max_request_bytes()));
  builder.SetResourceQuota(context.memory.quota());
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, context.windows.probes ? 1 : 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             static_cast<int>(context.windows.initial));
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  // Finds the streams of callers that vanished without a word.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  if (options.max_connection_age.count() > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(options.max_connection_age.count()));
  }
  // Loops take turns at one epoll set, so a further one pays only if there are cores to spare.
  return listener.Start("--listen", options.listen, credentials, std::max(1, options.threads / 2));
}

absl::Status StartHealthPort(const ServerOptions& options, Listener& listener) {
  if (options.health_listen == kOff) return absl::OkStatus();
  AddHealthService(listener.router());
  listener.builder().SetMaxReceiveMessageSize(kLargestHealthRequest);
  listener.builder().SetResourceQuota(grpc::ResourceQuota("health").Resize(16 << 20));
  return listener.Start("--health-listen", options.health_listen, grpc::InsecureServerCredentials(),
                        1);
}

// Serves the metrics for as long as it lives. The HTTP server stays until the process exits, since
// stopping it takes up to two seconds.
class MetricsPort {
 public:
  explicit MetricsPort(const Context& context) : context_(context) {}
  ~MetricsPort() {
    if (exposer_ != nullptr) exposer_->RemoveCollectable(context_.metrics);
  }

  // Returns the address that it serves on.
  absl::StatusOr<std::string> Start() {
    const std::string& address = context_.options.metrics_listen;
    if (address == kOff) return address;
    POOLD_RETURN_IF_ERROR(CheckHostPort("--metrics-listen", address));
    try {
      // As for gRPC, [::] means IPv4 too, which the HTTP server spells with a plus.
      exposer_ = new prometheus::Exposer(absl::StrReplaceAll(address, {{"[::]:", "+"}}));
    } catch (const std::exception&) {
      return Invalid(
          "cannot listen on --metrics-listen %s: it is in use, or not an address of this machine; "
          "pick another, or off",
          address);
    }
    exposer_->RegisterCollectable(context_.metrics);
    return WithPort(address, exposer_->GetListeningPorts().front());
  }

 private:
  static inline prometheus::Exposer* exposer_ = nullptr;

  const Context& context_;
};

// Tends memory until a stop signal, which it returns, or until `end`, when it returns nothing.
std::optional<int> AwaitSignal(Context& context, Clock::time_point end) {
  const sigset_t signals = StopSignals();
  while (Clock::now() < end) {
    const timespec interval{.tv_nsec = context.memory.interval().count()};
    if (const int signal = sigtimedwait(&signals, nullptr, &interval); signal > 0) return signal;
    context.memory.Tend(context.metrics->received_bytes.Value(), context.admission.contended());
  }
  return std::nullopt;
}

}  // namespace

absl::Status RunServer(const ServerOptions& options) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // Debian's Abseil has this on, and gRPC pays for it at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  Context context(options);
  AddGauges(context);
  // Listeners that are made after this call get reflection.
  Listener health(context);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  Listener service(context);
  MetricsPort metrics(context);
  POOLD_RETURN_IF_ERROR(StartService(context, service));
  POOLD_RETURN_IF_ERROR(context.regions.Listen());
  POOLD_RETURN_IF_ERROR(StartHealthPort(options, health));
  POOLD_ASSIGN_OR_RETURN(const std::string metrics_address, metrics.Start());
  LogInfo(
      absl::StrFormat("poold %s serving listen=%s metrics=%s health=%s threads=%d simd=%s "
                      "memory_budget=%dMiB tls=%s",
                      POOLD_VERSION, service.address(), metrics_address, health.address(),
                      options.threads, SimdTarget(), options.memory_budget >> 20,
                      !options.tls()                  ? kOff
                      : options.tls_client_ca.empty() ? "on"
                                                      : "mutual"));

  const bool lingers = AwaitSignal(context, Clock::time_point::max()) == SIGTERM;
  context.lifecycle = Lifecycle::kDraining;
  LogInfo("draining");
  // Balancers take a while to notice. Ctrl-C does not wait for them.
  const Clock::time_point end = Clock::now() + options.drain_delay;
  while (lingers && AwaitSignal(context, end) == SIGTERM) {
  }
  context.lifecycle = Lifecycle::kStopping;
  service.Stop(options.drain_timeout);
  health.Stop(std::chrono::milliseconds(200));
  LogInfo("stopped");
  return absl::OkStatus();
}

}  // namespace poold
