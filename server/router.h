// Connects RPC names to handlers, and keeps each loop accepting calls.
#ifndef POOLD_SERVER_ROUTER_H_
#define POOLD_SERVER_ROUTER_H_

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "grpcpp/impl/service_type.h"
#include "grpcpp/server_builder.h"
#include "server/call.h"

namespace poold {

inline constexpr char kPoolingService[] = "poold.v1.PoolingService";
inline constexpr char kInferenceService[] = "inference.GRPCInferenceService";

using Handler = Task<absl::Status> (*)(Call& call);

class Router {
 public:
  explicit Router(Context& context) : context_(context) {}

  // Call before the server is built. A method that is not `counted` stays out of the metrics.
  void Add(const std::string& service, const std::string& method, Handler handler,
           bool counted = true);

  // Call after the last Add.
  void Register(grpc::ServerBuilder& builder);

  // Call once the server has started, before the loop does.
  void AcceptOn(EventLoop& loop);

 private:
  // Every method is declared as a stream of raw bytes, whatever its callers take it for: only then
  // does gRPC leave a message unread until it is asked for, and unparsed.
  struct RawService : grpc::Service {
    void Declare(const std::string& path);
    using Service::RequestAsyncBidiStreaming;

    int methods = 0;
  };

  struct Route {
    RawService& service;
    int index;  // within the service
    std::string path;
    std::string method;
    Handler handler;
    std::unique_ptr<MethodMetrics> metrics;
  };

  Detached Serve(const Route& route, EventLoop& loop, std::shared_ptr<int> open);

  Context& context_;
  std::map<std::string, RawService> services_;  // reflection lists one name for each
  std::deque<Route> routes_;
};

void AddPoolingService(Router& router);
void AddInferenceService(Router& router);
void AddHealthService(Router& router);

}  // namespace poold

#endif  // POOLD_SERVER_ROUTER_H_
