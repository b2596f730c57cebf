// Between the Open Inference Protocol's ModelInfer messages and a pooling request.
#ifndef POOLD_SERVER_INFERENCE_CODEC_H_
#define POOLD_SERVER_INFERENCE_CODEC_H_

#include <string>

#include "inference/inference.pb.h"
#include "server/pool_item.h"

namespace poold {

inline constexpr char kModelVersion[] = "1";

extern const WireSchema kInferRequestSchema;

// Each operation is a model. Returns NOT_FOUND for any other name or version.
absl::StatusOr<Operation> FindModel(const std::string& name, const std::string& version);

absl::StatusOr<PoolInputs> DecodeInferRequest(const inference::ModelInferRequest& request,
                                              const Payloads& payloads);

// Writes the fields of a ModelInferResponse.
void WriteInferResponse(const inference::ModelInferRequest& request, const PoolOutputs& outputs,
                        WireWriter& writer);

}  // namespace poold

#endif  // POOLD_SERVER_INFERENCE_CODEC_H_
