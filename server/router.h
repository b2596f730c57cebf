// Connects RPC names to handlers, and keeps each loop accepting calls.
#ifndef POOLD_SERVER_ROUTER_H_
#define POOLD_SERVER_ROUTER_H_

#include <deque>
#include <memory>
#include <string>

#include "grpcpp/impl/service_type.h"
#include "server/call.h"

namespace poold {

inline constexpr char kPoolingService[] = "poold.v1.PoolingService";
inline constexpr char kInferenceService[] = "inference.GRPCInferenceService";

using Handler = Task<absl::Status> (*)(Call& call);

// Every method is declared as a stream of raw bytes, whatever its callers take it for: only then
// does gRPC leave a message unread until it is asked for, and unparsed.
class Router : public grpc::Service {
 public:
  explicit Router(Context& context) : context_(context) {}

  // Call before the server is built. A method that is not `counted` stays out of the metrics.
  void Add(const std::string& service, const std::string& method, Handler handler, bool counted = true);

  // Call once the server has started, before the loop does.
  void AcceptOn(EventLoop& loop);

 private:
  struct Route {
    std::string path;
    std::string method;
    Handler handler;
    std::unique_ptr<MethodMetrics> metrics;
  };

  Detached Serve(int index, EventLoop& loop);

  Context& context_;
  std::deque<Route> routes_;
};

void AddPoolingService(Router& router);
void AddInferenceService(Router& router);
void AddHealthService(Router& router);

}  // namespace poold

#endif  // POOLD_SERVER_ROUTER_H_
