// The handlers of poold.v1.PoolingService.
#include "server/pool_item.h"
#include "server/pool_stream.h"
#include "server/router.h"

namespace poold {
namespace {

using Items = std::vector<absl::StatusOr<PoolInputs>>;

absl::StatusOr<PoolInputs> DecodeRequest(const v1::PoolRequest& request, const Payloads& payloads) {
  if (!request.has_spec()) return Invalid("spec is missing; give op, layout and a window");
  if (!request.has_x()) return Invalid("x is missing; give the tensor's dtype, shape and data");
  PoolInputs inputs{
      .y_destination = request.has_y_destination() ? &request.y_destination() : nullptr,
      .indices_destination =
          request.has_indices_destination() ? &request.indices_destination() : nullptr,
      .reply_as_values = !request.x().values().empty()};
  POOLD_ASSIGN_OR_RETURN(inputs.spec, DecodeSpec(request.spec()));
  POOLD_ASSIGN_OR_RETURN(inputs.x, DecodeTensor(request.x(), payloads, "x"));
  if (request.has_indices()) {
    POOLD_ASSIGN_OR_RETURN(inputs.indices, DecodeTensor(request.indices(), payloads, "indices"));
  }
  if (request.has_grad()) {
    POOLD_ASSIGN_OR_RETURN(inputs.grad, DecodeTensor(request.grad(), payloads, "grad"));
  }
  return inputs;
}

void WriteResponse(const PoolOutputs& outputs, WireWriter& writer) {
  WriteTensor(v1::PoolResponse::kYFieldNumber, outputs.y, writer);
  if (outputs.indices) WriteTensor(v1::PoolResponse::kIndicesFieldNumber, *outputs.indices, writer);
}

class PoolOne final : public PoolProtocol {
  WireSchema schema() const override { return kPoolRequestSchema; }

  absl::StatusOr<Items> Decode(const Rope& wire) override {
    auto& request = New<v1::PoolRequest>();
    POOLD_ASSIGN_OR_RETURN(const Payloads payloads, ParseMessage(wire, schema(), request));
    Items items;
    items.push_back(DecodeRequest(request, payloads));
    return items;
  }

  absl::Status Encode(std::span<const absl::StatusOr<PoolOutputs>> results,
                      WireWriter& writer) override {
    if (results[0].ok()) WriteResponse(*results[0], writer);
    return results[0].status();
  }
};

class PoolMany final : public PoolProtocol {
  WireSchema schema() const override { return kBatchRequestSchema; }

  absl::StatusOr<Items> Decode(const Rope& wire) override {
    auto& batch = New<v1::PoolBatchRequest>();
    POOLD_ASSIGN_OR_RETURN(const Payloads payloads, ParseMessage(wire, schema(), batch));
    if (batch.requests_size() > kMaxBatchItems) {
      return Invalid("requests has %d entries, over the limit of %d; split the batch",
                     batch.requests_size(), kMaxBatchItems);
    }
    Items items;
    items.reserve(batch.requests_size());
    for (const v1::PoolRequest& request : batch.requests())
      items.push_back(DecodeRequest(request, payloads));
    return items;
  }

  absl::Status Encode(std::span<const absl::StatusOr<PoolOutputs>> results,
                      WireWriter& writer) override {
    for (const absl::StatusOr<PoolOutputs>& result : results) {
      writer.Message(v1::PoolBatchResponse::kResultsFieldNumber, [&] {
        if (result.ok()) {
          return writer.Message(v1::PoolResult::kResponseFieldNumber,
                                [&] { WriteResponse(*result, writer); });
        }
        v1::PoolResult failure;
        failure.mutable_error()->set_code(result.status().raw_code());
        failure.mutable_error()->set_message(std::string(result.status().message()));
        writer.Fields(failure);
      });
    }
    return absl::OkStatus();
  }
};

Task<absl::Status> ServeInferShape(Call& call) {
  v1::InferShapeRequest request;
  POOLD_CO_RETURN_IF_ERROR(co_await call.ReadSmall(request));
  POOLD_CO_ASSIGN_OR_RETURN(const PoolSpec spec, DecodeSpec(request.spec()));
  POOLD_CO_ASSIGN_OR_RETURN(const InferredShape shape, InferShape(spec, DecodeDesc(request)));
  co_return call.Reply(EncodeShape(shape));
}

Task<absl::Status> ServeGetServerInfo(Call& call) {
  v1::GetServerInfoRequest request;
  POOLD_CO_RETURN_IF_ERROR(co_await call.ReadSmall(request));
  const ServerOptions& options = call.context.options;
  v1::GetServerInfoResponse info;
  info.set_version(POOLD_VERSION);
  info.set_simd_target(SimdTarget());
  info.set_threads(options.threads);
  info.set_max_message_bytes(options.max_message_size);
  info.set_memory_budget_bytes(options.memory_budget);
  info.set_max_batch_items(kMaxBatchItems);
  info.set_shared_memory(!options.shm_socket.empty());
  co_return call.Reply(info);
}

}  // namespace

void AddPoolingService(Router& router) {
  router.Add(kPoolingService, "Pool", ServePooling<PoolOne>);
  router.Add(kPoolingService, "PoolBatch", ServePooling<PoolMany>);
  router.Add(kPoolingService, "PoolStream", ServePoolStream);
  router.Add(kPoolingService, "InferShape", ServeInferShape);
  router.Add(kPoolingService, "GetServerInfo", ServeGetServerInfo);
}

}  // namespace poold
