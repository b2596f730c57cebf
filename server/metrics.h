// What Prometheus sees. No label holds a caller's text.
#ifndef POOLD_SERVER_METRICS_H_
#define POOLD_SERVER_METRICS_H_

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "poold/spec.h"
#include "prometheus/counter.h"
#include "prometheus/family.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace poold {

inline double Seconds(std::chrono::nanoseconds duration) {
  return std::chrono::duration<double>(duration).count();
}

// The series of one RPC. Thread-safe.
class MethodMetrics {
 public:
  MethodMetrics(std::string method, prometheus::Family<prometheus::Counter>& requests,
                prometheus::Histogram& duration);

  void Record(absl::StatusCode code, std::chrono::nanoseconds duration);

 private:
  prometheus::Counter& CounterOf(absl::StatusCode code);

  const std::string method_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Counter& succeeded_;
  prometheus::Histogram& duration_;
};

// Thread-safe once serving starts.
class Metrics : public prometheus::Collectable {
  prometheus::Registry registry_;  // first, for the references below

 public:
  enum Refusal { kBusy, kTooLarge, kStalled };
  enum Stage { kWaiting, kQueued, kRunning };

  explicit Metrics(const std::string& simd_target);

  std::unique_ptr<MethodMetrics> AddMethod(const std::string& method);
  // `read` is called at each scrape.
  void AddGauge(const std::string& name, const std::string& help, std::function<double()> read,
                prometheus::MetricType type = prometheus::MetricType::Gauge);

  void CountTensor(Operation op, DataType dtype);
  void CountRefusal(Refusal reason) { refusals_[reason]->Increment(); }
  void CountCancellation(Stage stage) { cancellations_[stage]->Increment(); }

  std::vector<prometheus::MetricFamily> Collect() const override;

  prometheus::Counter& received_bytes;
  prometheus::Counter& sent_bytes;
  prometheus::Histogram& queue_duration;
  prometheus::Histogram& compute_duration;
  prometheus::Histogram& batch_size;

 private:
  void AddProcessGauges();

  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Family<prometheus::Histogram>& request_duration_;
  std::vector<prometheus::Counter*> tensors_;
  std::vector<prometheus::Counter*> refusals_;
  std::vector<prometheus::Counter*> cancellations_;
  std::vector<std::pair<prometheus::MetricFamily, std::function<double()>>> gauges_;
};

}  // namespace poold

#endif  // POOLD_SERVER_METRICS_H_
