// What all calls share.
#ifndef POOLD_SERVER_CONTEXT_H_
#define POOLD_SERVER_CONTEXT_H_

#include <algorithm>
#include <atomic>
#include <memory>

#include "poold/plan.h"
#include "server/admission.h"
#include "server/batcher.h"
#include "server/memory_keeper.h"
#include "server/metrics.h"
#include "server/options.h"
#include "server/shared_regions.h"

namespace poold {

enum class Lifecycle {
  kServing,
  kDraining,  // not ready, but still serving
  kStopping,  // open calls are finishing
};

// How much of a call gRPC takes in before the call is admitted.
struct FlowWindows {
  // Probing saves a round trip, but grows the windows past what a small budget can spare. Without
  // it they are so narrow that a thousand calls can wait in an eighth of the budget.
  explicit FlowWindows(int64_t budget)
      : probes(budget >= int64_t{2} << 30),
        initial(probes ? 4 << 20 : std::clamp<int64_t>(budget >> 14, 16 << 10, 64 << 10)),
        largest(probes ? 4 * initial : initial) {}

  bool probes;
  int64_t initial;
  int64_t largest;
};

struct Context {
  explicit Context(ServerOptions given) : options(std::move(given)) {}

  // A message larger than the budget could never be served.
  int64_t max_request_bytes() const {
    return std::min(options.max_message_size, options.memory_budget);
  }

  const ServerOptions options;
  std::atomic<Lifecycle> lifecycle = Lifecycle::kServing;
  const std::shared_ptr<Metrics> metrics = std::make_shared<Metrics>(SimdTarget());
  const FlowWindows windows{options.memory_budget};
  MemoryKeeper memory{options.memory_budget, options.threads};
  Admission admission{{.budget = options.memory_budget,
                       .max_message = options.max_message_size,
                       .lookahead = windows.largest,
                       .read_ahead = options.threads * (int64_t{1} << 20)},
                      [this](const Admission::Usage& usage) { memory.Follow(usage); }};
  SharedRegions regions{options};
  Batcher batcher{options.threads, *metrics};
};

}  // namespace poold

#endif  // POOLD_SERVER_CONTEXT_H_
