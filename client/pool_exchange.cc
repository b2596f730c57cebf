#include "client/pool_exchange.h"

#include <algorithm>

#include "core/errors.h"
#include "google/protobuf/arena.h"

namespace poold::internal {
namespace {

absl::Status BadReply(absl::string_view why) {
  return absl::InternalError(absl::StrFormat("the server's reply is unusable: %s", why));
}

}  // namespace

const std::string& PoolExchange::method() const {
  static const auto* const methods = new std::array<std::string, 2>{
      "/poold.v1.PoolingService/Pool", "/poold.v1.PoolingService/PoolBatch"};
  return (*methods)[batch_ ? 1 : 0];
}

Outcome PoolExchange::Encode(WireWriter& writer, const Owner& lease) {
  shared_results_.clear();
  absl::Status status;
  for (size_t i = 0; i < requests_.size() && status.ok(); ++i) {
    const auto write = [&] { status = WriteRequest(i, writer, lease); };
    batch_ ? writer.Message(v1::PoolBatchRequest::kRequestsFieldNumber, write) : write();
  }
  if (!status.ok()) return {status, absl::IsUnavailable(status)};
  if (writer.size() <= max_message_bytes_) return {};
  return {.status = absl::ResourceExhaustedError(absl::StrFormat(
              "the request has %s, over the message limit of %s; split it, or raise "
              "--max-message-size on server and client",
              FormatBytes(writer.size()), FormatBytes(max_message_bytes_))),
          .too_large = true};
}

absl::Status PoolExchange::WriteRequest(size_t index, WireWriter& writer, const Owner& lease) {
  const Request& request = requests_[index];
  // A batch tends to repeat its spec.
  if (index == 0 || request.spec != requests_[index - 1].spec) {
    fields_.clear_spec();
    EncodeSpec(request.spec, *fields_.mutable_spec());
  }
  fields_.clear_y_destination();
  fields_.clear_indices_destination();
  const auto write = [&](int number, const TensorView& tensor) {
    const std::optional<v1::SharedSpan> shared = arena_.Find(tensor.data);
    WriteTensor(number, {tensor.desc, tensor.data, lease, shared ? &*shared : nullptr}, writer);
    names_regions_ |= shared.has_value();
    return shared.has_value();
  };
  if (write(v1::PoolRequest::kXFieldNumber, request.x)) {
    POOLD_RETURN_IF_ERROR(ReserveSharedResult(index));
  }
  if (request.indices) write(v1::PoolRequest::kIndicesFieldNumber, *request.indices);
  if (request.grad) write(v1::PoolRequest::kGradFieldNumber, *request.grad);
  writer.Fields(fields_);
  return absl::OkStatus();
}

absl::Status PoolExchange::ReserveSharedResult(size_t index) {
  const Request& request = requests_[index];
  const absl::StatusOr<InferredShape> shape = InferShape(request.spec, request.x.desc);
  if (!shape.ok()) return absl::OkStatus();  // the server refuses this request alone
  const auto reserve = [&](const TensorDesc& desc, v1::SharedSpan& span) -> absl::StatusOr<Tensor> {
    POOLD_ASSIGN_OR_RETURN(auto data, arena_.Allocate(desc.bytes()));
    Tensor tensor(desc, std::move(data));
    span = *arena_.Find(tensor.data());
    return tensor;
  };
  shared_results_.resize(requests_.size());
  Result& result = shared_results_[index].emplace();
  POOLD_ASSIGN_OR_RETURN(result.y, reserve(shape->y, *fields_.mutable_y_destination()));
  if (ReturnsIndices(request.spec)) {
    POOLD_ASSIGN_OR_RETURN(result.indices, reserve({DataType::kInt64, shape->y.shape},
                                                   *fields_.mutable_indices_destination()));
  }
  return absl::OkStatus();
}

void PoolExchange::Decode(const Rope& reply, Outcome& outcome) {
  if (outcome.status.ok()) outcome.status = ParseReply(reply);
  if (!names_regions_) return;
  // A restarted server has forgotten our regions.
  const auto forgot = [](const absl::StatusOr<Result>& result) {
    return absl::IsNotFound(result.status());
  };
  if (const auto lost = std::find_if(results_.begin(), results_.end(), forgot);
      outcome.status.ok() && lost != results_.end()) {
    outcome.status = lost->status();
  }
  if (absl::IsNotFound(outcome.status)) {
    const absl::Status reconnected = arena_.Reconnect();
    outcome.retryable = reconnected.ok() || absl::IsUnavailable(reconnected);
    if (!reconnected.ok()) outcome.status = reconnected;
  } else if (!outcome.status.ok() && !outcome.answered) {
    for (const std::optional<Result>& result : shared_results_) {
      if (result) arena_.Retire(result->y.data());
      if (result && result->indices) arena_.Retire(result->indices->data());
    }
  }
  shared_results_.clear();
}

absl::Status PoolExchange::ParseReply(const Rope& reply) {
  results_.clear();
  alignas(std::max_align_t) char first_block[1024];
  google::protobuf::Arena arena(first_block, sizeof(first_block));
  if (!batch_) {
    auto& response = NewOn<v1::PoolResponse>(arena);
    const absl::StatusOr<Payloads> payloads = ParseMessage(reply, kPoolResponseSchema, response);
    if (!payloads.ok()) return BadReply(payloads.status().message());
    return results_.emplace_back(ReadResponse(0, response, *payloads)).status();
  }
  auto& response = NewOn<v1::PoolBatchResponse>(arena);
  const absl::StatusOr<Payloads> payloads = ParseMessage(reply, kBatchResponseSchema, response);
  if (!payloads.ok()) return BadReply(payloads.status().message());
  if (response.results_size() != std::ssize(requests_))
    return BadReply("it has not one result per request");
  results_.reserve(requests_.size());
  for (const v1::PoolResult& result : response.results()) {
    if (const v1::Error& error = result.error(); error.code() != 0) {
      results_.emplace_back(
          absl::Status(static_cast<absl::StatusCode>(error.code()), error.message()));
    } else {
      results_.push_back(ReadResponse(results_.size(), result.response(), *payloads));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Result> PoolExchange::ReadResponse(size_t index, const v1::PoolResponse& response,
                                                  const Payloads& payloads) {
  if (!shared_results_.empty() && shared_results_[index]) return *shared_results_[index];
  const auto read = [&](const v1::Tensor& message,
                        absl::string_view field) -> absl::StatusOr<Tensor> {
    absl::StatusOr<ReceivedTensor> received = DecodeTensor(message, payloads, field);
    if (!received.ok()) return BadReply(received.status().message());
    if (received->shared != nullptr) return BadReply("it names shared memory unasked");
    Tensor tensor(std::move(received->desc));
    received->data.CopyTo({0, received->data.size()}, tensor.data().data());
    return tensor;
  };
  Result result;
  POOLD_ASSIGN_OR_RETURN(result.y, read(response.y(), "y"));
  if (ReturnsIndices(requests_[index].spec)) {
    POOLD_ASSIGN_OR_RETURN(result.indices, read(response.indices(), "indices"));
  }
  return result;
}

}  // namespace poold::internal
