// One workload made ready to send over and over, and the check of its answers.
#ifndef POOLD_CLIENT_POOLCTL_LOAD_TARGET_H_
#define POOLD_CLIENT_POOLCTL_LOAD_TARGET_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "client/poolctl/workloads.h"
#include "poold/client.h"

namespace poold::ctl {

struct TargetOptions {
  int64_t batch = 1;         // above 1, calls are PoolBatch
  int64_t check_every = 64;  // 0 compares no data
  bool shared_memory = false;
  uint64_t seed = 1;
};

// What became of one call.
struct Outcome {
  absl::Status status;  // its error, or that of the first item of its batch that has one
  bool wrong_answer = false;
  int64_t tensors = 0;  // that were answered well
  int64_t checked = 0;  // whose data was compared
};

// Thread-safe.
class Target {
 public:
  static absl::StatusOr<std::unique_ptr<Target>> Create(const Client& client,
                                                        const Workload& workload,
                                                        const TargetOptions& options);

  // The requests of one call. They are all alike.
  std::span<const Request> requests() const { return requests_; }
  // The bytes of one tensor's inputs and outputs.
  int64_t tensor_bytes() const { return tensor_bytes_; }

  // Adds one answer to `outcome`. Every answer's shape is checked, and a sample's data.
  void Judge(const absl::StatusOr<Result>& answer, Outcome& outcome);

 private:
  bool IsRight(const Result& answer, Outcome& outcome);

  Inputs inputs_;
  std::vector<Request> requests_;
  TensorDesc y_;
  int64_t tensor_bytes_ = 0;
  int64_t check_every_ = 0;
  std::atomic<int64_t> answers_ = 0;
  std::once_flag first_answer_kept_;
  Result first_answer_;
};

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_LOAD_TARGET_H_
