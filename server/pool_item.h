// The one path from a decoded request to its result, whichever RPC brought it.
#ifndef POOLD_SERVER_POOL_ITEM_H_
#define POOLD_SERVER_POOL_ITEM_H_

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "google/protobuf/arena.h"
#include "proto/codec.h"
#include "server/call.h"

namespace poold {

struct PoolInputs {
  PoolSpec spec;
  ReceivedTensor x;
  std::optional<ReceivedTensor> indices{};
  std::optional<ReceivedTensor> grad{};
  const v1::SharedSpan* y_destination = nullptr;
  const v1::SharedSpan* indices_destination = nullptr;
  bool reply_as_values = false;
};

// What a handler writes its reply from.
struct PoolOutputs {
  const PoolInputs& inputs;
  SentTensor y;
  std::optional<SentTensor> indices;
};

// The messages of one RPC that pools.
class PoolProtocol {
 public:
  virtual ~PoolProtocol() = default;
  virtual WireSchema schema() const = 0;
  // An item that fails by itself harms no other. What the items point to must last as long as this.
  virtual absl::StatusOr<std::vector<absl::StatusOr<PoolInputs>>> Decode(const Rope& wire) = 0;
  virtual absl::Status Encode(std::span<const absl::StatusOr<PoolOutputs>> results,
                              WireWriter& writer) = 0;

 protected:
  template <class Message>
  Message& New() {
    return NewOn<Message>(arena_);
  }

 private:
  alignas(std::max_align_t) char first_block_[1024];
  google::protobuf::Arena arena_{first_block_, sizeof(first_block_)};
};

// Decodes, plans, reserves memory, computes and encodes. Leaves the call charged for the reply.
Task<absl::StatusOr<Outgoing>> PoolMessage(Call& call, WireMessage request, PoolProtocol& protocol);

// The whole of a unary call.
template <class Protocol>
Task<absl::Status> ServePooling(Call& call) {
  POOLD_CO_ASSIGN_OR_RETURN(WireMessage request, co_await call.AdmitAndRead());
  Protocol protocol;
  POOLD_CO_ASSIGN_OR_RETURN(Outgoing reply,
                            co_await PoolMessage(call, std::move(request), protocol));
  call.SetReply(std::move(reply));
  co_return absl::OkStatus();
}

// Refuses a call that would take far longer than the size of its tensors suggests.
class WorkLimit {
 public:
  absl::Status Add(const Program& program);

 private:
  double limit_ = 2e11;  // about ten seconds of one core
  double work_ = 0;
};

// The memory that running `program` on `threads` takes besides its inputs and outputs.
int64_t WorkingBytes(const Program& program, int threads);

}  // namespace poold

#endif  // POOLD_SERVER_POOL_ITEM_H_
