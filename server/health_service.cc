// grpc.health.v1, on the server's own loops and outside the budget, so that load cannot fail a
// probe.
#include "grpc/health/v1/health.pb.h"
#include "server/router.h"

namespace poold {
namespace {

using Request = grpc::health::v1::HealthCheckRequest;
using Response = grpc::health::v1::HealthCheckResponse;

Response::ServingStatus StatusOf(const Context& context, const std::string& service) {
  if (service.empty()) return Response::SERVING;
  if (service != kPoolingService && service != kInferenceService) return Response::SERVICE_UNKNOWN;
  return context.lifecycle == Lifecycle::kServing ? Response::SERVING : Response::NOT_SERVING;
}

Task<absl::Status> Check(Call& call) {
  Request request;
  POOLD_CO_RETURN_IF_ERROR(co_await call.ReadSmall(request));
  Response response;
  response.set_status(StatusOf(call.context, request.service()));
  if (response.status() != Response::SERVICE_UNKNOWN) co_return call.Reply(response);
  co_return absl::NotFoundError(
      absl::StrFormat("service is %s; use \"\" for liveness or %s for readiness",
                      Quote(request.service()), kPoolingService));
}

Task<absl::Status> Watch(Call& call) {
  Request request;
  POOLD_CO_RETURN_IF_ERROR(co_await call.ReadSmall(request));
  for (Response response; call.Interruption().ok(); co_await call.changed) {
    const bool last = call.context.lifecycle == Lifecycle::kStopping;
    if (const auto status = StatusOf(call.context, request.service());
        status != response.status()) {
      response.set_status(status);
      Outgoing message{Serialize(response)};
      POOLD_CO_RETURN_IF_ERROR(co_await call.Write(message));
    }
    if (last) break;
  }
  co_return call.Interruption();
}

}  // namespace

void AddHealthService(Router& router) {
  router.Add("grpc.health.v1.Health", "Check", Check, /*counted=*/false);
  router.Add("grpc.health.v1.Health", "Watch", Watch, /*counted=*/false);
}

}  // namespace poold
