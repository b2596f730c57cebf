#include "tests/bench/onednn_pool.h"

#include <algorithm>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "absl/strings/match.h"
#include "core/errors.h"
#include "poold/shape.h"
#include "tests/bench/timing.h"

namespace poold::bench {
namespace {

using dnnl::algorithm;
using dnnl::memory;
using Tag = memory::format_tag;

// Each for 1, 2 and 3 spatial axes.
constexpr Tag kFirst[] = {Tag::ncw, Tag::nchw, Tag::ncdhw};
constexpr Tag kLast[] = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
constexpr Tag kBlocksOf8[] = {Tag::nCw8c, Tag::nChw8c, Tag::nCdhw8c};
constexpr Tag kBlocksOf16[] = {Tag::nCw16c, Tag::nChw16c, Tag::nCdhw16c};

const dnnl::engine& Engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

// The library's own scratch memory would tie a primitive to the thread that made it.
dnnl::primitive_attr OwnScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// In huge pages, like the tensors of every other contender.
Tensor Allocate(const memory::desc& desc) {
  return Tensor({DataType::kUint8, {static_cast<int64_t>(desc.get_size())}});
}

// Primitives that run in turn, each on the result of the one before.
using Route = std::vector<dnnl::primitive_desc_base>;

class RoutePool final : public OneDnnPool {
 public:
  explicit RoutePool(const Route& route) : tensors_{Unbound(route.front().src_desc(0))} {
    for (const dnnl::primitive_desc_base& step : route) {
      primitives_.emplace_back(step.get());
      tensors_.push_back(&step == &route.back() ? Unbound(step.dst_desc(0))
                                                : Owned(step.dst_desc(0)));
      scratch_.push_back(Owned(step.scratchpad_desc()));
    }
  }

  void Run(const void* x, void* y) override {
    tensors_.front().set_data_handle(const_cast<void*>(x));
    tensors_.back().set_data_handle(y);
    for (size_t i = 0; i < primitives_.size(); ++i) {
      // Unlike its C++ wrapper, the C call allocates no map of arguments.
      const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, tensors_[i].get()},
                                           {DNNL_ARG_DST, tensors_[i + 1].get()},
                                           {DNNL_ARG_SCRATCHPAD, scratch_[i].get()}};
      dnnl::error::wrap_c_api(
          dnnl_primitive_execute(primitives_[i].get(), stream_.get(), 3, arguments),
          "could not execute a primitive");
    }
    stream_.wait();
  }

 private:
  static memory Unbound(const memory::desc& desc) { return {desc, Engine(), DNNL_MEMORY_NONE}; }
  memory Owned(const memory::desc& desc) {
    return {desc, Engine(), storage_.emplace_back(Allocate(desc)).data().data()};
  }

  dnnl::stream stream_{Engine()};
  std::vector<Tensor> storage_;
  std::vector<dnnl::primitive> primitives_;
  std::vector<memory> tensors_;
  std::vector<memory> scratch_;
};

// The job in oneDNN's terms, where shapes always list the channels second.
struct Job {
  algorithm kind{};
  memory::data_type type{};
  Dims x, y, kernel, strides, gaps, before, after;
};

absl::StatusOr<memory::data_type> TypeOf(DataType dtype) {
  if (dtype == DataType::kFloat32) return memory::data_type::f32;
  if (dtype == DataType::kFloat16) return memory::data_type::f16;
  if (dtype == DataType::kBFloat16) return memory::data_type::bf16;
  if (dtype == DataType::kInt8) return memory::data_type::s8;
  if (dtype == DataType::kUint8) return memory::data_type::u8;
  return absl::UnimplementedError("no exact pooling of this type");
}

Dims ChannelsSecond(Dims shape, Layout layout) {
  if (layout == Layout::kChannelsLast) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

absl::StatusOr<Job> Translate(const PoolSpec& spec, const TensorDesc& x, const InferredShape& out) {
  if ((spec.op != Operation::kMax && spec.op != Operation::kAverage) || spec.indices ||
      spec.divisor_override || std::holds_alternative<AdaptiveWindow>(spec.window)) {
    return absl::UnimplementedError("only plain max and average");
  }
  Job job{.kind = spec.op == Operation::kMax ? algorithm::pooling_max
                  : spec.count_include_pad   ? algorithm::pooling_avg_include_padding
                                             : algorithm::pooling_avg_exclude_padding,
          .x = ChannelsSecond(x.shape, spec.layout),
          .y = ChannelsSecond(out.y.shape, spec.layout),
          .before = out.pads_before};
  POOLD_ASSIGN_OR_RETURN(job.type, TypeOf(x.dtype));
  const auto* given = std::get_if<Window>(&spec.window);
  const Window window = given ? *given : Window{.kernel = Dims(job.x.begin() + 2, job.x.end())};
  job.kernel = window.kernel;
  for (size_t i = 0; i < job.kernel.size(); ++i) {
    job.strides.push_back(window.strides.empty() ? 1 : window.strides[i]);
    job.gaps.push_back(window.dilations.empty() ? 0 : window.dilations[i] - 1);
    // oneDNN has no ceil_mode, but more padding gives the same windows.
    const int64_t reach =
        (job.y[i + 2] - 1) * job.strides[i] + (job.kernel[i] - 1) * (job.gaps[i] + 1) + 1;
    job.after.push_back(std::max(out.pads_after[i], reach - job.x[i + 2] - job.before[i]));
    if (spec.count_include_pad && job.after[i] != out.pads_after[i]) {
      return absl::UnimplementedError("would count what ceil_mode adds");
    }
  }
  return job;
}

bool IsReference(const Route& route) {
  return std::ranges::any_of(route, [](const dnnl::primitive_desc_base& step) {
    return absl::StartsWith(step.impl_info_str(), "ref");
  });
}

std::vector<Route> Routes(const Job& job, const PoolSpec& spec) {
  constexpr bool kEmptyIfUnsupported = true;
  const size_t rank = job.kernel.size() - 1;
  const Tag given = (spec.layout == Layout::kChannelsFirst ? kFirst : kLast)[rank];
  const memory::desc x(job.x, job.type, given);
  const memory::desc y(job.y, job.type, given);
  const auto reorder = [](const memory::desc& from, const memory::desc& to) {
    return dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, OwnScratch());
  };
  std::vector<Route> routes;
  for (const Tag inner : {kFirst[rank], kLast[rank], kBlocksOf8[rank], kBlocksOf16[rank]}) {
    if (spec.layout == Layout::kChannelsLast && inner != given) continue;
    const memory::desc inner_x(job.x, job.type, inner);
    const memory::desc inner_y(job.y, job.type, inner);
    if (inner_x.get_size() > 4 * x.get_size()) continue;  // the blocks would be nearly empty
    const dnnl::pooling_forward::primitive_desc pool(
        Engine(), dnnl::prop_kind::forward_inference, job.kind, inner_x, inner_y, job.strides,
        job.kernel, job.gaps, job.before, job.after, OwnScratch(), kEmptyIfUnsupported);
    if (!pool) continue;
    routes.push_back(inner == given ? Route{pool}
                                    : Route{reorder(x, inner_x), pool, reorder(inner_y, y)});
  }
  if (std::holds_alternative<GlobalWindow>(spec.window)) {
    const dnnl::reduction::primitive_desc reduce(
        Engine(), spec.op == Operation::kMax ? algorithm::reduction_max : algorithm::reduction_mean,
        x, y, 0, 0, OwnScratch(), kEmptyIfUnsupported);
    if (reduce) routes.push_back({reduce});
  }
  // Reference code can take seconds, so it is only tried if there is nothing else.
  if (std::ranges::all_of(routes, IsReference)) {
    routes.resize(std::min<size_t>(routes.size(), 1));
  } else {
    std::erase_if(routes, IsReference);
  }
  return routes;
}

}  // namespace

absl::StatusOr<OneDnnPool::Factory> OneDnnPool::Choose(const PoolSpec& spec, const TensorView& x) {
  POOLD_ASSIGN_OR_RETURN(const InferredShape shape, InferShape(spec, x.desc));
  POOLD_ASSIGN_OR_RETURN(const Job job, Translate(spec, x.desc, shape));
  const std::vector<Route> routes = Routes(job, spec);
  if (routes.empty()) return absl::UnimplementedError("no implementation for this processor");
  const Tensor y(shape.y);
  std::vector<Call> trials;
  trials.reserve(routes.size());
  for (const Route& route : routes) {
    trials.emplace_back([pool = std::make_shared<RoutePool>(route), in = x.data.data(),
                         out = y.data().data()] { pool->Run(in, out); });
  }
  return Factory([route = routes[Quickest(trials)]] { return std::make_unique<RoutePool>(route); });
}

}  // namespace poold::bench
