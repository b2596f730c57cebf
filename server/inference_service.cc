// The handlers of the Open Inference Protocol. gRPC answers its other methods with UNIMPLEMENTED.
#include "server/inference_codec.h"
#include "server/router.h"

namespace poold {
namespace {

using inference::ModelStreamInferResponse;

class Infer : public PoolProtocol {
 protected:
  WireSchema schema() const override { return kInferRequestSchema; }

  absl::StatusOr<std::vector<absl::StatusOr<PoolInputs>>> Decode(const Rope& wire) override {
    POOLD_ASSIGN_OR_RETURN(const Payloads payloads, ParseMessage(wire, schema(), request_));
    std::vector<absl::StatusOr<PoolInputs>> items;
    items.push_back(DecodeInferRequest(request_, payloads));
    return items;
  }

  absl::Status Encode(std::span<const absl::StatusOr<PoolOutputs>> results,
                      WireWriter& writer) override {
    if (results[0].ok()) WriteInferResponse(request_, *results[0], writer);
    return results[0].status();
  }

  inference::ModelInferRequest& request_ = New<inference::ModelInferRequest>();
};

class StreamedInfer final : public Infer {
 public:
  // All of a reply but its tensors.
  ModelStreamInferResponse Envelope(const absl::Status& status) const {
    ModelStreamInferResponse envelope;
    envelope.set_error_message(std::string(status.message()));
    envelope.mutable_infer_response()->set_id(request_.id());
    (*envelope.mutable_infer_response()->mutable_parameters())["triton_final_response"]
        .set_bool_param(true);
    return envelope;
  }

 private:
  absl::Status Encode(std::span<const absl::StatusOr<PoolOutputs>> results,
                      WireWriter& writer) override {
    absl::Status status;
    writer.Message(ModelStreamInferResponse::kInferResponseFieldNumber, [&] {
      writer.Fields(Envelope(status).infer_response());
      status = Infer::Encode(results, writer);
    });
    return status;
  }
};

// Answers one request of a stream; its failure goes in band unless the caller asked otherwise.
Task<absl::Status> AnswerInStream(Call& call, WireMessage request) {
  StreamedInfer protocol;
  absl::StatusOr<Outgoing> reply = co_await PoolMessage(call, std::move(request), protocol);
  if (!reply.ok()) {
    if (!call.Interruption().ok() || call.Header("triton_grpc_error") == "true")
      co_return reply.status();
    call.NoteFailure("ModelStreamInfer", reply.status());
    reply = Outgoing{Serialize(protocol.Envelope(reply.status()))};
  }
  co_return co_await call.Write(*std::move(reply));
}

Task<absl::Status> ServeModelStreamInfer(Call& call) {
  while (true) {
    POOLD_CO_ASSIGN_OR_RETURN(std::optional<WireMessage> request,
                              co_await call.ReadNext(/*idle=*/true));
    if (!request) co_return absl::OkStatus();
    POOLD_CO_RETURN_IF_ERROR(co_await AnswerInStream(call, *std::move(request)));
    POOLD_CO_RETURN_IF_ERROR(co_await call.Reserve(0, 0));
  }
}

// Calls `input(name, holds_indices)` and `output(name, holds_indices)` for the tensors of a model.
template <class Input, class Output>
void ListTensors(Operation op, Input input, Output output) {
  input("x", false);
  if (op == Operation::kMaxUnpool) input("indices", true);
  if (op == Operation::kMaxGrad) input("grad", false);
  output("y", false);
  if (op == Operation::kMax) output("indices", true);
}

// The protocol has one type and rank per tensor, so the commonest stand for all that are served.
constexpr int kAdvertisedRank = 4;

absl::Status Answer(const Context& /*context*/, const inference::ServerLiveRequest& /*request*/,
                    inference::ServerLiveResponse& response) {
  response.set_live(true);
  return absl::OkStatus();
}

absl::Status Answer(const Context& context, const inference::ServerReadyRequest& /*request*/,
                    inference::ServerReadyResponse& response) {
  response.set_ready(context.lifecycle == Lifecycle::kServing);
  return absl::OkStatus();
}

absl::Status Answer(const Context& context, const inference::ModelReadyRequest& request,
                    inference::ModelReadyResponse& response) {
  response.set_ready(context.lifecycle == Lifecycle::kServing &&
                     FindModel(request.name(), request.version()).ok());
  return absl::OkStatus();
}

absl::Status Answer(const Context& /*context*/, const inference::ServerMetadataRequest& /*request*/,
                    inference::ServerMetadataResponse& response) {
  response.set_name("poold");
  response.set_version(POOLD_VERSION);
  response.add_extensions("model_configuration");
  response.add_extensions("parameters");
  return absl::OkStatus();
}

absl::Status Answer(const Context& /*context*/, const inference::ModelMetadataRequest& request,
                    inference::ModelMetadataResponse& response) {
  POOLD_ASSIGN_OR_RETURN(const Operation op, FindModel(request.name(), request.version()));
  response.set_name(std::string(Name(op)));
  response.add_versions(std::string(kModelVersion));
  response.set_platform("poold");
  const auto into = [](auto* list) {
    return [list](const char* name, bool holds_indices) {
      auto& tensor = *list->Add();
      tensor.set_name(name);
      tensor.set_datatype(holds_indices ? "INT64" : "FP32");
      for (int i = 0; i < kAdvertisedRank; ++i) tensor.add_shape(-1);
    };
  };
  ListTensors(op, into(response.mutable_inputs()), into(response.mutable_outputs()));
  return absl::OkStatus();
}

absl::Status Answer(const Context& /*context*/, const inference::ModelConfigRequest& request,
                    inference::ModelConfigResponse& response) {
  POOLD_ASSIGN_OR_RETURN(const Operation op, FindModel(request.name(), request.version()));
  inference::ModelConfig& config = *response.mutable_config();
  config.set_name(std::string(Name(op)));
  config.set_platform("poold");
  config.set_backend("poold");
  const auto into = [](auto* list) {
    return [list](const char* name, bool holds_indices) {
      auto& tensor = *list->Add();
      tensor.set_name(name);
      tensor.set_data_type(holds_indices ? inference::TYPE_INT64 : inference::TYPE_FP32);
      for (int i = 0; i < kAdvertisedRank; ++i) tensor.add_dims(-1);
    };
  };
  ListTensors(op, into(config.mutable_input()), into(config.mutable_output()));
  return absl::OkStatus();
}

template <class Request, class Response>
Task<absl::Status> ServeQuery(Call& call) {
  Request request;
  POOLD_CO_RETURN_IF_ERROR(co_await call.ReadSmall(request));
  Response response;
  POOLD_CO_RETURN_IF_ERROR(Answer(call.context, request, response));
  co_return call.Reply(response);
}

}  // namespace

void AddInferenceService(Router& router) {
  using namespace inference;
  router.Add(kInferenceService, "ModelInfer", ServePooling<Infer>);
  router.Add(kInferenceService, "ModelStreamInfer", ServeModelStreamInfer);
  // Probes and descriptions would only blur the rates of real work.
  for (const auto& [method, handler] : std::initializer_list<std::pair<const char*, Handler>>{
           {"ServerLive", ServeQuery<ServerLiveRequest, ServerLiveResponse>},
           {"ServerReady", ServeQuery<ServerReadyRequest, ServerReadyResponse>},
           {"ModelReady", ServeQuery<ModelReadyRequest, ModelReadyResponse>},
           {"ServerMetadata", ServeQuery<ServerMetadataRequest, ServerMetadataResponse>},
           {"ModelMetadata", ServeQuery<ModelMetadataRequest, ModelMetadataResponse>},
           {"ModelConfig", ServeQuery<ModelConfigRequest, ModelConfigResponse>}}) {
    router.Add(kInferenceService, method, handler, /*counted=*/false);
  }
}

}  // namespace poold
