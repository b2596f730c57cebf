// One gRPC server with its address, routes and loops.
#ifndef POOLD_SERVER_LISTENER_H_
#define POOLD_SERVER_LISTENER_H_

#include <chrono>
#include <list>
#include <memory>
#include <string>

#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/router.h"

namespace poold {

class Listener {
 public:
  explicit Listener(Context& context) : admission_(context.admission), router_(context) {}
  ~Listener() { Stop({}); }

  Router& router() { return router_; }
  grpc::ServerBuilder& builder() { return builder_; }

  // `flag` names the address in errors.
  absl::Status Start(absl::string_view flag, const std::string& address,
                     const std::shared_ptr<grpc::ServerCredentials>& credentials, int loops);
  // Refuses new calls, and cancels those that are still open after `patience`.
  void Stop(std::chrono::milliseconds patience);

  // With the port that was picked, if 0 was asked for.
  const std::string& address() const { return address_; }

 private:
  Admission& admission_;
  Router router_;
  grpc::ServerBuilder builder_;
  std::list<EventLoop> loops_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_ = kOff;
};

// Refuses what is not "host:port". gRPC would take a missing port for 443, and a large one modulo.
absl::Status CheckHostPort(absl::string_view flag, const std::string& address);
std::string WithPort(const std::string& address, int port);

}  // namespace poold

#endif  // POOLD_SERVER_LISTENER_H_
