#include "server/metrics.h"

#include <ctime>
#include <filesystem>

#include "poold/names.h"
#include "server/machine.h"

namespace poold {
namespace {

using prometheus::Histogram;
using prometheus::Registry;

Histogram::BucketBoundaries TimeBuckets() {
  return {10e-6, 25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 0.001, 0.0025, 0.005, 0.01,
          0.025, 0.05,  0.1,   0.25,   0.5,    1,      2.5,   5,      10,    30};
}

auto& Counters(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

auto& Histograms(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

std::vector<prometheus::Counter*> Series(prometheus::Family<prometheus::Counter>& family,
                                         const char* label,
                                         std::initializer_list<const char*> values) {
  std::vector<prometheus::Counter*> series;
  for (const char* value : values) series.push_back(&family.Add({{label, value}}));
  return series;
}

}  // namespace

MethodMetrics::MethodMetrics(std::string method, prometheus::Family<prometheus::Counter>& requests,
                             Histogram& duration)
    : method_(std::move(method)),
      requests_(requests),
      succeeded_(CounterOf(absl::StatusCode::kOk)),
      duration_(duration) {
  // A series that starts at zero shows its first increase.
  using enum absl::StatusCode;
  for (const auto code :
       {kCancelled, kInvalidArgument, kDeadlineExceeded, kResourceExhausted, kInternal})
    CounterOf(code);
}

prometheus::Counter& MethodMetrics::CounterOf(absl::StatusCode code) {
  return requests_.Add({{"method", method_}, {"code", absl::StatusCodeToString(code)}});
}

void MethodMetrics::Record(absl::StatusCode code, std::chrono::nanoseconds duration) {
  (code == absl::StatusCode::kOk ? succeeded_ : CounterOf(code)).Increment();
  duration_.Observe(Seconds(duration));
}

Metrics::Metrics(const std::string& simd_target)
    : received_bytes(
          Counters(registry_, "poold_received_bytes_total", "Bytes of request messages.").Add({})),
      sent_bytes(Counters(registry_, "poold_sent_bytes_total", "Bytes of reply messages.").Add({})),
      queue_duration(Histograms(registry_, "poold_queue_duration_seconds",
                                "Time from being planned to starting to run.")
                         .Add({}, TimeBuckets())),
      compute_duration(Histograms(registry_, "poold_compute_duration_seconds",
                                  "Time from a call's first tile to its last.")
                           .Add({}, TimeBuckets())),
      batch_size(
          Histograms(registry_, "poold_batch_size", "Tensors that were taken up together.")
              .Add({}, Histogram::BucketBoundaries{1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096})),
      requests_(
          Counters(registry_, "poold_requests_total", "Calls that have ended, by status code.")),
      request_duration_(
          Histograms(registry_, "poold_request_duration_seconds",
                     "Time from a call's arrival until its reply is handed to gRPC.")),
      refusals_(Series(
          Counters(registry_, "poold_refusals_total", "Calls refused to protect the server."),
          "reason", {"busy", "too_large", "stalled"})),
      cancellations_(Series(
          Counters(registry_, "poold_cancellations_total",
                   "Calls whose caller left or whose deadline passed, by what they were doing."),
          "stage", {"waiting", "queued", "running"})) {
  auto& tensors = Counters(registry_, "poold_tensors_total", "Tensors pooled.");
  for (const absl::string_view op : Names<Operation>()) {
    for (const absl::string_view dtype : Names<DataType>()) {
      tensors_.push_back(&tensors.Add({{"op", std::string(op)}, {"dtype", std::string(dtype)}}));
    }
  }
  prometheus::BuildGauge()
      .Name("poold_build_info")
      .Help("Always 1; the labels describe the server.")
      .Register(registry_)
      .Add({{"version", POOLD_VERSION}, {"simd_target", simd_target}})
      .Set(1);
  AddProcessGauges();
}

void Metrics::AddProcessGauges() {
  AddGauge(
      "process_cpu_seconds_total", "User and system CPU time.",
      [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; },
      prometheus::MetricType::Counter);
  AddGauge("process_resident_memory_bytes", "Resident memory.", ResidentBytes);
  AddGauge("process_open_fds", "Open file descriptors.", [] {
    std::error_code ignored;
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {});
  });
  AddGauge(
      "process_start_time_seconds", "Start time since the Unix epoch.",
      [start = Seconds(std::chrono::system_clock::now().time_since_epoch())] { return start; });
}

std::unique_ptr<MethodMetrics> Metrics::AddMethod(const std::string& method) {
  return std::make_unique<MethodMetrics>(
      method, requests_, request_duration_.Add({{"method", method}}, TimeBuckets()));
}

void Metrics::AddGauge(const std::string& name, const std::string& help,
                       std::function<double()> read, prometheus::MetricType type) {
  gauges_.emplace_back(prometheus::MetricFamily{name, help, type, {{}}}, std::move(read));
}

void Metrics::CountTensor(Operation op, DataType dtype) {
  tensors_[(static_cast<size_t>(op) - 1) * Names<DataType>().size() + static_cast<size_t>(dtype) -
           1]
      ->Increment();
}

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  for (const auto& [family, read] : gauges_) {
    prometheus::ClientMetric& metric = families.emplace_back(family).metric[0];
    metric.counter.value = metric.gauge.value = read();
  }
  return families;
}

}  // namespace poold
