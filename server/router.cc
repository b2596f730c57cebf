#include "server/router.h"

#include "absl/strings/str_cat.h"

namespace poold {
namespace {

// Per method and loop. A call that finds none of these waits in gRPC for the next.
constexpr int kOpenAccepts = 8;

}  // namespace

void Router::Add(const std::string& service, const std::string& method, Handler handler,
                 bool counted) {
  RawService& raw = services_[service];
  routes_.push_back({raw, raw.methods, absl::StrCat("/", service, "/", method), method, handler,
                     counted ? context_.metrics->AddMethod(method) : nullptr});
  raw.Declare(routes_.back().path);
}

// gRPC keeps a pointer into `path`.
void Router::RawService::Declare(const std::string& path) {
  AddMethod(new grpc::internal::RpcServiceMethod(
      path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
  MarkMethodRaw(methods++);
}

void Router::Register(grpc::ServerBuilder& builder) {
  for (auto& [name, service] : services_) builder.RegisterService(&service);
}

void Router::AcceptOn(EventLoop& loop) {
  for (const Route& route : routes_) {
    const auto open = std::make_shared<int>(0);
    for (int i = 0; i < kOpenAccepts; ++i) Serve(route, loop, open);
  }
}

// `open` counts the accepts of this route and loop.
Detached Router::Serve(const Route& route, EventLoop& loop, std::shared_ptr<int> open) {
  loop.Hold();
  ++*open;
  const auto call = std::make_shared<Call>(context_, loop);
  const auto request = [&](grpc::ServerContext* grpc, Call::Stream* stream, void* tag) {
    route.service.RequestAsyncBidiStreaming(route.index, grpc, stream, &loop.queue(), &loop.queue(),
                                            tag);
  };
  const bool accepted = co_await call->Accept(std::ref(request));
  if (accepted) {
    // Preparing the next call can wait until this one has its answer, unless few are left.
    const bool pressing = --*open < kOpenAccepts / 2;
    if (pressing) Serve(route, loop, open);
    const absl::Status status = co_await route.handler(*call);
    co_await call->Finish(status, route.method, route.metrics.get());
    if (!pressing) Serve(route, loop, open);
  }
  loop.Unhold();
}

}  // namespace poold
