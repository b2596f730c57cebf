#include "proto/codec.h"

#include "google/protobuf/unknown_field_set.h"
#include "proto/numbers.h"

namespace poold {
namespace {

using Field = WireField;

constexpr Field kTensor[] = {{v1::Tensor::kDataFieldNumber, Field::kPayload},
                             {v1::Tensor::kValuesFieldNumber, Field::kFixedNumbers}};
constexpr Field kRequest[] = {{v1::PoolRequest::kXFieldNumber, Field::kMessage, kTensor},
                              {v1::PoolRequest::kIndicesFieldNumber, Field::kMessage, kTensor},
                              {v1::PoolRequest::kGradFieldNumber, Field::kMessage, kTensor}};
constexpr Field kResponse[] = {{v1::PoolResponse::kYFieldNumber, Field::kMessage, kTensor},
                               {v1::PoolResponse::kIndicesFieldNumber, Field::kMessage, kTensor}};
constexpr Field kBatchRequest[] = {
    {v1::PoolBatchRequest::kRequestsFieldNumber, Field::kMessage, kRequest}};
constexpr Field kResult[] = {{v1::PoolResult::kResponseFieldNumber, Field::kMessage, kResponse}};
constexpr Field kBatchResponse[] = {
    {v1::PoolBatchResponse::kResultsFieldNumber, Field::kMessage, kResult}};
constexpr Field kStreamRequest[] = {{v1::PoolStreamRequest::kDataFieldNumber, Field::kPayload}};
constexpr Field kStreamResponse[] = {
    {v1::PoolStreamResponse::kYFieldNumber, Field::kPayload},
    {v1::PoolStreamResponse::kIndicesFieldNumber, Field::kPayload}};

using List = google::protobuf::RepeatedField<int64_t>;

Dims ToDims(const List& list) { return {list.begin(), list.end()}; }
void Assign(const Dims& dims, List* list) { list->Assign(dims.begin(), dims.end()); }

// A spec from a newer client must not be half understood.
absl::Status CheckFieldsAreKnown(const google::protobuf::Message& message, absl::string_view name) {
  const auto& unknown = message.GetReflection()->GetUnknownFields(message);
  if (unknown.empty()) return absl::OkStatus();
  return Invalid("%s has the unknown field number %d; remove it or upgrade the server", name,
                 unknown.field(0).number());
}

Window DecodeWindow(const v1::Window& message) {
  const bool unset = message.auto_pad() == v1::AUTO_PAD_UNSPECIFIED;
  return {.kernel = ToDims(message.kernel()),
          .strides = ToDims(message.strides()),
          .dilations = ToDims(message.dilations()),
          .pads_before = ToDims(message.pads_before()),
          .pads_after = ToDims(message.pads_after()),
          .auto_pad = unset ? AutoPad::kExplicit : static_cast<AutoPad>(message.auto_pad()),
          .ceil_mode = message.ceil_mode()};
}

}  // namespace

const WireSchema kPoolRequestSchema = kRequest;
const WireSchema kPoolResponseSchema = kResponse;
const WireSchema kBatchRequestSchema = kBatchRequest;
const WireSchema kBatchResponseSchema = kBatchResponse;
const WireSchema kStreamRequestSchema = kStreamRequest;
const WireSchema kStreamResponseSchema = kStreamResponse;

void EncodeSpec(const PoolSpec& spec, v1::PoolSpec& message) {
  message.set_op(static_cast<v1::Operation>(spec.op));
  message.set_layout(static_cast<v1::Layout>(spec.layout));
  if (const auto* window = std::get_if<Window>(&spec.window)) {
    v1::Window& to = *message.mutable_window();
    Assign(window->kernel, to.mutable_kernel());
    Assign(window->strides, to.mutable_strides());
    Assign(window->dilations, to.mutable_dilations());
    Assign(window->pads_before, to.mutable_pads_before());
    Assign(window->pads_after, to.mutable_pads_after());
    to.set_auto_pad(static_cast<v1::AutoPad>(window->auto_pad));
    to.set_ceil_mode(window->ceil_mode);
  } else if (const auto* adaptive = std::get_if<AdaptiveWindow>(&spec.window)) {
    Assign(adaptive->output_size, message.mutable_adaptive()->mutable_output_size());
  } else if (std::holds_alternative<GlobalWindow>(spec.window)) {
    message.mutable_global_window();
  }
  if (spec.indices) message.set_indices(static_cast<v1::IndexConvention>(*spec.indices));
  message.set_count_include_pad(spec.count_include_pad);
  if (spec.divisor_override) message.set_divisor_override(*spec.divisor_override);
  if (spec.p) message.set_p(*spec.p);
  Assign(spec.output_shape, message.mutable_output_shape());
}

absl::StatusOr<PoolSpec> DecodeSpec(const v1::PoolSpec& message) {
  POOLD_RETURN_IF_ERROR(CheckFieldsAreKnown(message, "spec"));
  PoolSpec spec{.op = static_cast<Operation>(message.op()),
                .layout = static_cast<Layout>(message.layout()),
                .count_include_pad = message.count_include_pad(),
                .output_shape = ToDims(message.output_shape())};
  int windows = 0;
  if (message.has_window()) {
    POOLD_RETURN_IF_ERROR(CheckFieldsAreKnown(message.window(), "spec.window"));
    spec.window = DecodeWindow(message.window());
    ++windows;
  }
  if (message.has_global_window()) {
    POOLD_RETURN_IF_ERROR(CheckFieldsAreKnown(message.global_window(), "spec.global_window"));
    spec.window = GlobalWindow{};
    ++windows;
  }
  if (message.has_adaptive()) {
    POOLD_RETURN_IF_ERROR(CheckFieldsAreKnown(message.adaptive(), "spec.adaptive"));
    spec.window = AdaptiveWindow{ToDims(message.adaptive().output_size())};
    ++windows;
  }
  if (windows > 1) {
    return Invalid("spec has %d of window, global_window and adaptive; give exactly one", windows);
  }
  if (message.indices() != v1::INDEX_CONVENTION_UNSPECIFIED) {
    spec.indices = static_cast<IndexConvention>(message.indices());
  }
  if (message.has_divisor_override()) spec.divisor_override = message.divisor_override();
  if (message.has_p()) spec.p = message.p();
  return spec;
}

v1::InferShapeRequest EncodeShapeRequest(const PoolSpec& spec, const TensorDesc& x) {
  v1::InferShapeRequest message;
  EncodeSpec(spec, *message.mutable_spec());
  message.set_dtype(static_cast<v1::DataType>(x.dtype));
  Assign(x.shape, message.mutable_shape());
  return message;
}

v1::InferShapeResponse EncodeShape(const InferredShape& shape) {
  v1::InferShapeResponse message;
  Assign(shape.y.shape, message.mutable_shape());
  Assign(shape.pads_before, message.mutable_pads_before());
  Assign(shape.pads_after, message.mutable_pads_after());
  return message;
}

InferredShape DecodeShape(const v1::InferShapeResponse& message, DataType dtype) {
  return {{dtype, ToDims(message.shape())},
          ToDims(message.pads_before()),
          ToDims(message.pads_after())};
}

absl::StatusOr<ReceivedTensor> DecodeTensor(const v1::Tensor& message, const Payloads& payloads,
                                            absl::string_view field) {
  ReceivedTensor tensor{DecodeDesc(message), payloads.Of(message.data())};
  const int forms = static_cast<int>(tensor.data.size() > 0) +
                    static_cast<int>(message.has_shared()) +
                    static_cast<int>(!message.values().empty());
  if (forms > 1) return Invalid("%s has %d of data, values and shared; give one", field, forms);
  if (!message.values().empty()) {
    return TensorFromNumbers<double>(
        std::move(tensor.desc),
        {message.values().data(), static_cast<size_t>(message.values_size())}, field, "values");
  }
  if (message.has_shared()) {
    POOLD_RETURN_IF_ERROR(CheckedBytes(tensor.desc, field).status());
    tensor.shared = &message.shared();
  } else {
    POOLD_RETURN_IF_ERROR(CheckDataSize(tensor.desc, tensor.data.size(), field));
  }
  return tensor;
}

void WriteTensor(int number, const SentTensor& tensor, WireWriter& writer) {
  v1::Tensor message;
  message.set_dtype(static_cast<v1::DataType>(tensor.desc.dtype));
  Assign(tensor.desc.shape, message.mutable_shape());
  if (tensor.shared != nullptr) {
    *message.mutable_shared() = *tensor.shared;
  } else if (tensor.as_values) {
    message.mutable_values()->Reserve(static_cast<int>(tensor.desc.elements()));
    VisitType(tensor.desc.dtype, [&]<typename T>(T /*unused*/) {
      for (int64_t i = 0, count = tensor.desc.elements(); i < count; ++i) {
        message.add_values(static_cast<double>(kernels::Get<T>(tensor.data.data(), i)));
      }
    });
  }
  writer.Message(number, [&] {
    writer.Fields(message);
    if (tensor.shared != nullptr || tensor.as_values) return;
    writer.Payload(v1::Tensor::kDataFieldNumber, tensor.data, tensor.owner);
  });
}

}  // namespace poold
