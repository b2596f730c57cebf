#include "server/inference_codec.h"

#include <algorithm>

#include "proto/numbers.h"
#include "server/inference_parameters.h"

namespace poold {
namespace {

using Contents = inference::InferTensorContents;
using InferRequest = inference::ModelInferRequest;
using Input = InferRequest::InferInputTensor;
using Field = WireField;

constexpr Field kContents[] = {{Contents::kIntContentsFieldNumber, Field::kVarintNumbers},
                               {Contents::kInt64ContentsFieldNumber, Field::kVarintNumbers},
                               {Contents::kUintContentsFieldNumber, Field::kVarintNumbers},
                               {Contents::kFp32ContentsFieldNumber, Field::kFixedNumbers},
                               {Contents::kFp64ContentsFieldNumber, Field::kFixedNumbers}};
constexpr Field kInput[] = {{Input::kContentsFieldNumber, Field::kMessage, kContents}};
constexpr Field kRequest[] = {{InferRequest::kInputsFieldNumber, Field::kMessage, kInput},
                              {InferRequest::kRawInputContentsFieldNumber, Field::kPayload}};

// In the order of DataType.
constexpr absl::string_view kDatatypes[] = {"FP16",  "BF16",  "FP32",   "FP64",  "INT8",
                                            "UINT8", "INT16", "UINT16", "INT32", "INT64"};

absl::StatusOr<ReceivedTensor> DecodeContents(const Input& input, TensorDesc desc) {
  const auto from = [&](const auto& list, absl::string_view name) {
    return TensorFromNumbers(std::move(desc), std::span(list.data(), list.size()), input.name(),
                             name);
  };
  const Contents& contents = input.contents();
  switch (desc.dtype) {
    case DataType::kFloat16:
    case DataType::kBFloat16:
      return Invalid("%s is %s, which has no typed contents; use raw_input_contents", input.name(),
                     input.datatype());
    case DataType::kFloat32:
      return from(contents.fp32_contents(), "contents.fp32_contents");
    case DataType::kFloat64:
      return from(contents.fp64_contents(), "contents.fp64_contents");
    case DataType::kUint8:
    case DataType::kUint16:
      return from(contents.uint_contents(), "contents.uint_contents");
    case DataType::kInt64:
      return from(contents.int64_contents(), "contents.int64_contents");
    default:
      return from(contents.int_contents(), "contents.int_contents");
  }
}

// `raw` is null if the request has typed contents.
absl::StatusOr<ReceivedTensor> DecodeInput(const Input& input, const Rope* raw) {
  const auto* type = std::find(std::begin(kDatatypes), std::end(kDatatypes), input.datatype());
  if (type == std::end(kDatatypes)) {
    return Invalid("%s.datatype is %s; use one of %s", input.name(), Quote(input.datatype()),
                   absl::StrJoin(kDatatypes, ", "));
  }
  TensorDesc desc{static_cast<DataType>(type - kDatatypes + 1),
                  {input.shape().begin(), input.shape().end()}};
  if (raw == nullptr) return DecodeContents(input, std::move(desc));
  if (input.contents().ByteSizeLong() > 0) {
    return Invalid("%s has contents beside raw_input_contents; give all inputs in one of them",
                   input.name());
  }
  POOLD_RETURN_IF_ERROR(CheckDataSize(desc, raw->size(), input.name()));
  return ReceivedTensor{std::move(desc), *raw};
}

absl::Status CheckOutputs(const InferRequest& request, const PoolSpec& spec) {
  const auto& outputs = request.outputs();
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    if (output->name() != "y" && !(output->name() == "indices" && ReturnsIndices(spec))) {
      return Invalid(
          "the output %s is not one of this request; ask for y, or for indices of max with the "
          "parameter indices",
          Quote(output->name()));
    }
    if (std::any_of(outputs.begin(), output,
                    [&](const auto& o) { return o.name() == output->name(); })) {
      return Invalid("the output %s is asked for twice; name it once", output->name());
    }
    POOLD_RETURN_IF_ERROR(CheckTensorParameters(output->name(), output->parameters()));
  }
  return absl::OkStatus();
}

}  // namespace

const WireSchema kInferRequestSchema = kRequest;

absl::StatusOr<Operation> FindModel(const std::string& name, const std::string& version) {
  absl::StatusOr<Operation> op = ParseName<Operation>(name, "the model");
  if (!op.ok()) return absl::NotFoundError(op.status().message());
  if (version.empty() || version == kModelVersion) return op;
  return absl::NotFoundError(
      absl::StrFormat("the model version is %s; use %s or none", Quote(version), kModelVersion));
}

absl::StatusOr<PoolInputs> DecodeInferRequest(const InferRequest& request,
                                              const Payloads& payloads) {
  POOLD_ASSIGN_OR_RETURN(const Operation op,
                         FindModel(request.model_name(), request.model_version()));
  for (const Input& input : request.inputs()) {
    if (input.name() != "x" && input.name() != "indices" && input.name() != "grad") {
      return Invalid("the input %s is unknown; use x, indices or grad", Quote(input.name()));
    }
    POOLD_RETURN_IF_ERROR(CheckTensorParameters(input.name(), input.parameters()));
  }
  const auto& raw = request.raw_input_contents();
  if (!raw.empty() && raw.size() != request.inputs_size()) {
    return Invalid("raw_input_contents has %d entries for %d inputs; give one for each", raw.size(),
                   request.inputs_size());
  }
  PoolInputs inputs;
  std::optional<ReceivedTensor> x;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const Input& input = request.inputs(i);
    std::optional<ReceivedTensor>& slot = input.name() == "x"      ? x
                                          : input.name() == "grad" ? inputs.grad
                                                                   : inputs.indices;
    if (slot) return Invalid("the input %s is given twice; give it once", input.name());
    POOLD_ASSIGN_OR_RETURN(slot, DecodeInput(input, raw.empty() ? nullptr : &payloads.Of(raw[i])));
  }
  if (!x) return Invalid("the input x is missing; give the tensor to pool");
  inputs.x = *std::move(x);
  POOLD_ASSIGN_OR_RETURN(inputs.spec, SpecFromParameters(op, request.parameters(),
                                                         std::ssize(inputs.x.desc.shape) - 2));
  POOLD_RETURN_IF_ERROR(CheckOutputs(request, inputs.spec));
  return inputs;
}

void WriteInferResponse(const InferRequest& request, const PoolOutputs& outputs,
                        WireWriter& writer) {
  inference::ModelInferResponse response;
  response.set_model_name(request.model_name());
  response.set_model_version(kModelVersion);
  response.set_id(request.id());
  const auto add = [&](const std::string& name) {
    const SentTensor& tensor = name == "y" ? outputs.y : *outputs.indices;
    auto& output = *response.add_outputs();
    output.set_name(name);
    output.set_datatype(std::string(kDatatypes[static_cast<int>(tensor.desc.dtype) - 1]));
    output.mutable_shape()->Assign(tensor.desc.shape.begin(), tensor.desc.shape.end());
    writer.Payload(inference::ModelInferResponse::kRawOutputContentsFieldNumber, tensor.data,
                   tensor.owner);
  };
  for (const auto& output : request.outputs()) add(output.name());
  if (request.outputs().empty()) {
    add("y");
    if (outputs.indices) add("indices");
  }
  writer.Fields(response);
}

}  // namespace poold
