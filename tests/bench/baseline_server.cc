// baseline-server: the ordinary gRPC server that poold is measured against. It uses generated
// stubs and default settings, and its Pool calls oneDNN with a cached primitive.
// OMP_NUM_THREADS sets the threads of one call.
#include <grpcpp/grpcpp.h>

#include <iostream>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "core/errors.h"
#include "poold/shape.h"
#include "poold/v1/pooling.grpc.pb.h"
#include "tests/bench/onednn_pool.h"

namespace poold::bench {
namespace {

template <typename List>
Dims ToDims(const List& list) {
  return {list.begin(), list.end()};
}

// poold's own codec is part of what is measured, so the baseline does without it.
absl::StatusOr<PoolSpec> ToSpec(const v1::PoolSpec& spec) {
  if (!spec.has_window() || spec.indices() != 0 || spec.has_divisor_override()) {
    return absl::UnimplementedError("the baseline serves only plain sliding windows");
  }
  const v1::Window& window = spec.window();
  return PoolSpec{
      .op = static_cast<Operation>(spec.op()),
      .layout = static_cast<Layout>(spec.layout()),
      .window = Window{.kernel = ToDims(window.kernel()),
                       .strides = ToDims(window.strides()),
                       .dilations = ToDims(window.dilations()),
                       .pads_before = ToDims(window.pads_before()),
                       .pads_after = ToDims(window.pads_after()),
                       .auto_pad = window.auto_pad() == 0 ? AutoPad::kExplicit
                                                          : static_cast<AutoPad>(window.auto_pad()),
                       .ceil_mode = window.ceil_mode()},
      .count_include_pad = spec.count_include_pad()};
}

class Pooler {
 public:
  grpc::Status Pool(const v1::PoolRequest& request, v1::PoolResponse& response) {
    const absl::Status status = Compute(request, *response.mutable_y());
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
  }

 private:
  // What is cached for one spec, type and shape. Calls at the same time each take a pool.
  struct Entry {
    PoolSpec spec;
    TensorDesc x;
    TensorDesc y;
    OneDnnPool::Factory make;
    std::vector<std::unique_ptr<OneDnnPool>> idle{};
  };

  absl::Status Compute(const v1::PoolRequest& request, v1::Tensor& y) {
    POOLD_ASSIGN_OR_RETURN(const PoolSpec spec, ToSpec(request.spec()));
    const TensorView x{{static_cast<DataType>(request.x().dtype()), ToDims(request.x().shape())},
                       std::as_bytes(std::span(request.x().data()))};
    POOLD_RETURN_IF_ERROR(CheckDataSize(x.desc, std::ssize(x.data), "x"));

    std::unique_lock lock(mutex_);
    POOLD_ASSIGN_OR_RETURN(Entry* const entry, Find(spec, x));
    if (entry->idle.empty()) entry->idle.push_back(entry->make());
    std::unique_ptr<OneDnnPool> pool = std::move(entry->idle.back());
    entry->idle.pop_back();
    lock.unlock();

    y.set_dtype(request.x().dtype());
    y.mutable_shape()->Add(entry->y.shape.begin(), entry->y.shape.end());
    y.mutable_data()->resize(entry->y.bytes());
    pool->Run(x.data.data(), y.mutable_data()->data());

    lock.lock();
    entry->idle.push_back(std::move(pool));
    return absl::OkStatus();
  }

  // Requires the lock.
  absl::StatusOr<Entry*> Find(const PoolSpec& spec, const TensorView& x) {
    for (Entry& entry : entries_) {
      if (entry.x == x.desc && entry.spec == spec) return &entry;
    }
    POOLD_ASSIGN_OR_RETURN(const InferredShape shape, InferShape(spec, x.desc));
    POOLD_ASSIGN_OR_RETURN(OneDnnPool::Factory make, OneDnnPool::Choose(spec, x));
    entries_.push_back({spec, x.desc, shape.y, std::move(make)});
    return &entries_.back();
  }

  std::mutex mutex_;
  std::list<Entry> entries_;  // a benchmark sends only a few kinds of request
};

class SyncService final : public v1::PoolingService::Service {
  grpc::Status Pool(grpc::ServerContext* /*context*/, const v1::PoolRequest* request,
                    v1::PoolResponse* response) override {
    return pooler_.Pool(*request, *response);
  }

  Pooler pooler_;
};

class CallbackService final : public v1::PoolingService::CallbackService {
  grpc::ServerUnaryReactor* Pool(grpc::CallbackServerContext* context,
                                 const v1::PoolRequest* request,
                                 v1::PoolResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(pooler_.Pool(*request, *response));
    return reactor;
  }

  Pooler pooler_;
};

// Serves on a free port of the loopback interface until it is killed.
template <typename Service>
int Serve() {
  constexpr int kMaxMessageBytes = 256 << 20;
  Service service;
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .SetMaxReceiveMessageSize(kMaxMessageBytes)
                          .SetMaxSendMessageSize(kMaxMessageBytes)
                          .RegisterService(&service)
                          .BuildAndStart();
  if (server == nullptr) return 1;
  std::cerr << absl::StrFormat("serving listen=127.0.0.1:%d\n", port);
  server->Wait();
  return 0;
}

}  // namespace
}  // namespace poold::bench

int main(int argc, char** argv) {
  const std::string api = argc == 2 ? argv[1] : "";
  if (api == "--sync") return poold::bench::Serve<poold::bench::SyncService>();
  if (api == "--callback") return poold::bench::Serve<poold::bench::CallbackService>();
  std::cerr << "usage: baseline-server --sync | --callback\n";
  return 2;
}
