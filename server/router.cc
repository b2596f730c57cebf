#include "server/router.h"

#include "absl/strings/str_cat.h"

namespace poold {
namespace {

// Per method and loop. A call that finds none of these waits in gRPC for the next.
constexpr int kOpenAccepts = 8;

}  // namespace

void Router::Add(const std::string& service, const std::string& method, Handler handler, bool counted) {
  routes_.push_back({absl::StrCat("/", service, "/", method), method, handler,
                     counted ? context_.metrics->AddMethod(method) : nullptr});
  AddMethod(new grpc::internal::RpcServiceMethod(routes_.back().path.c_str(),
                                                 grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
  MarkMethodRaw(static_cast<int>(routes_.size()) - 1);
}

void Router::AcceptOn(EventLoop& loop) {
  for (int index = 0; index < std::ssize(routes_); ++index) {
    for (int i = 0; i < kOpenAccepts; ++i) Serve(index, loop);
  }
}

Detached Router::Serve(int index, EventLoop& loop) {
  loop.Hold();
  const auto call = std::make_shared<Call>(context_, loop);
  const auto request = [&](grpc::ServerContext* grpc, Call::Stream* stream, void* tag) {
    RequestAsyncBidiStreaming(index, grpc, stream, &loop.queue(), &loop.queue(), tag);
  };
  const bool accepted = co_await call->Accept(std::ref(request));
  if (accepted) {
    Serve(index, loop);
    const Route& route = routes_[index];
    const absl::Status status = co_await route.handler(*call);
    co_await call->Finish(status, route.method, route.metrics.get());
  }
  loop.Unhold();
}

}  // namespace poold
