// Reads a spec from the scalar parameters of an Open Inference Protocol request.
#ifndef POOLD_SERVER_INFERENCE_PARAMETERS_H_
#define POOLD_SERVER_INFERENCE_PARAMETERS_H_

#include <string>

#include "absl/status/statusor.h"
#include "inference/inference.pb.h"
#include "poold/spec.h"

namespace poold {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// An unknown parameter is refused by name; those that Triton reserves are ignored.
absl::StatusOr<PoolSpec> SpecFromParameters(Operation op, const Parameters& parameters,
                                            int64_t spatial_axes);

// For the parameters of the tensor `name`, none of which poold can honour.
absl::Status CheckTensorParameters(const std::string& name, const Parameters& parameters);

}  // namespace poold

#endif  // POOLD_SERVER_INFERENCE_PARAMETERS_H_
