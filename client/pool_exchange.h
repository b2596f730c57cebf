// The messages of Pool and PoolBatch, as the client writes and reads them.
#ifndef POOLD_CLIENT_POOL_EXCHANGE_H_
#define POOLD_CLIENT_POOL_EXCHANGE_H_

#include <optional>
#include <span>
#include <vector>

#include "client/shared_arena.h"
#include "client/unary_call.h"
#include "proto/codec.h"

namespace poold::internal {

class PoolExchange final : public Exchange {
 public:
  // Unless it is a `batch`, there is exactly one request. `requests` must outlive this.
  PoolExchange(std::span<const Request> requests, bool batch, int64_t max_message_bytes,
               SharedArena& arena)
      : requests_(requests), batch_(batch), max_message_bytes_(max_message_bytes), arena_(arena) {}

  const std::string& method() const override;
  Outcome Encode(WireWriter& writer, const Owner& lease) override;
  void Decode(const Rope& reply, Outcome& outcome) override;

  // Requires a call that has succeeded.
  BatchResults& results() { return results_; }

 private:
  absl::Status WriteRequest(size_t index, WireWriter& writer, const Owner& lease);
  absl::Status ReserveSharedResult(size_t index);
  absl::Status ParseReply(const Rope& reply);
  absl::StatusOr<Result> ReadResponse(size_t index, const v1::PoolResponse& response,
                                      const Payloads& payloads);

  const std::span<const Request> requests_;
  const bool batch_;
  const int64_t max_message_bytes_;
  SharedArena& arena_;
  v1::PoolRequest fields_;                             // reused from one request to the next
  std::vector<std::optional<Result>> shared_results_;  // empty if there are none
  bool names_regions_ = false;
  BatchResults results_;
};

}  // namespace poold::internal

#endif  // POOLD_CLIENT_POOL_EXCHANGE_H_
