#include "server/pool_item.h"

#include <algorithm>
#include <new>

#include "core/buffer_pool.h"
#include "server/plan_cache.h"

namespace poold {
namespace {

// Decoding or encoding that takes more memory than this is reserved first and leaves the loop.
constexpr int64_t kHeavyCodingBytes = 4 << 20;
// The framing and shapes of one result.
constexpr int64_t kResultOverhead = 128;

// Where one output goes: into the reply, or into shared memory.
struct Destination {
  TensorDesc desc;
  const v1::SharedSpan* shared = nullptr;
  std::byte* data = nullptr;
};

struct Item {
  Job job;  // its status is the item's
  Destination y;
  std::optional<Destination> indices;

  // Its place in the call's one buffer.
  int64_t offset = 0;
};

// What the items of a call need, so far.
struct Needs {
  int64_t held;  // the message and what decoding took
  int64_t results = 0;
  int64_t working = 0;
  int64_t reply = 0;
  int64_t encoding = 0;
  WorkLimit work{};

  int64_t own() const { return results + working + encoding; }
};

int64_t Aligned(int64_t bytes) { return CeilDiv(bytes, 64) * 64; }

absl::Status Locate(SharedSpans& shared, const ReceivedTensor& tensor, absl::string_view field,
                    Rope& operand) {
  operand = tensor.data;
  if (tensor.shared == nullptr) return absl::OkStatus();
  POOLD_ASSIGN_OR_RETURN(const Bytes bytes, shared.ToRead(*tensor.shared, tensor.desc, field));
  operand = Rope(bytes);
  return absl::OkStatus();
}

absl::Status Locate(SharedSpans& shared, Destination& to, absl::string_view field) {
  if (to.shared == nullptr) return absl::OkStatus();
  POOLD_ASSIGN_OR_RETURN(to.data, shared.ToWrite(*to.shared, to.desc, field));
  return absl::OkStatus();
}

absl::Status PlanItem(const PoolInputs& inputs, SharedSpans& shared, Item& item) {
  POOLD_ASSIGN_OR_RETURN(item.job.program, CachedProgram(inputs.spec, inputs.x.desc));
  const Problem& problem = item.job.program->problem();
  POOLD_RETURN_IF_ERROR(problem.CheckOperands(inputs.indices ? &inputs.indices->desc : nullptr,
                                              inputs.grad ? &inputs.grad->desc : nullptr));
  Operands& operands = item.job.operands;
  POOLD_RETURN_IF_ERROR(Locate(shared, inputs.x, "x.shared", operands.x));
  if (inputs.indices) {
    POOLD_RETURN_IF_ERROR(Locate(shared, *inputs.indices, "indices.shared", operands.indices));
  }
  if (inputs.grad) {
    POOLD_RETURN_IF_ERROR(Locate(shared, *inputs.grad, "grad.shared", operands.grad));
  }
  item.y = {problem.y, inputs.y_destination};
  POOLD_RETURN_IF_ERROR(Locate(shared, item.y, "y_destination"));
  if (ReturnsIndices(inputs.spec)) {
    item.indices = Destination{problem.IndicesDesc(), inputs.indices_destination};
    return Locate(shared, *item.indices, "indices_destination");
  }
  if (inputs.indices_destination == nullptr) return absl::OkStatus();
  return Invalid("indices_destination is set, but the request returns no indices; remove it");
}

// Adds the item to `needs`, unless it would take the call past a limit.
absl::Status Count(const ServerOptions& options, const PoolInputs& inputs, Item& item,
                   Needs& needs) {
  Needs with = needs;
  POOLD_RETURN_IF_ERROR(with.work.Add(*item.job.program));
  with.reply += kResultOverhead;
  for (const Destination* to : {&item.y, item.indices ? &*item.indices : nullptr}) {
    if (to == nullptr || to->shared != nullptr) continue;
    const int64_t sent =
        inputs.reply_as_values ? to->desc.elements() * int64_t{sizeof(double)} : to->desc.bytes();
    with.results += Aligned(to->desc.bytes());
    with.reply += sent;
    with.encoding += inputs.reply_as_values ? 4 * sent : std::min(sent, kShortestUncopied);
  }
  with.working += WorkingBytes(*item.job.program, options.threads);
  const auto too_large = [&](const char* what, int64_t bytes, const char* flag, int64_t limit) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "with y of shape %s, %s %s, over the server's %s of %s; split the request, use PoolStream "
        "or raise that limit",
        FormatDims(item.y.desc.shape), what, FormatBytes(bytes), flag, FormatBytes(limit)));
  };
  if (with.reply > options.max_message_size) {
    return too_large("the reply would have", with.reply, "--max-message-size",
                     options.max_message_size);
  }
  if (with.held + with.own() > options.memory_budget) {
    return too_large("the call would need", with.held + with.own(), "--memory-budget",
                     options.memory_budget);
  }
  item.offset = needs.results;
  needs = with;
  return absl::OkStatus();
}

// Returns the buffer of all results. `workspaces` takes what is needed only while they are
// computed.
Owner Allocate(std::span<Item> items, const Needs& needs, std::vector<Owner>& workspaces) {
  const std::shared_ptr<std::byte> results = BufferPool::Default().Allocate(needs.results);
  for (Item& item : items) {
    if (!item.job.status.ok()) continue;
    std::byte* next = results.get() + item.offset;
    const auto place = [&](Destination& to) {
      if (to.shared == nullptr) to.data = std::exchange(next, next + Aligned(to.desc.bytes()));
      return to.data;
    };
    item.job.operands.y = place(item.y);
    if (item.indices) item.job.operands.y_indices = place(*item.indices);
    if (const int64_t bytes = item.job.program->workspace_bytes(); bytes > 0) {
      const std::shared_ptr<std::byte> workspace = BufferPool::Default().Allocate(bytes);
      item.job.operands.workspace = workspace.get();
      workspaces.push_back(workspace);
    }
  }
  return results;
}

absl::StatusOr<PoolOutputs> OutputsOf(const absl::StatusOr<PoolInputs>& inputs, const Item& item,
                                      const Owner& owner) {
  POOLD_RETURN_IF_ERROR(item.job.status);
  const auto sent = [&](const Destination& to) {
    return SentTensor{to.desc, Bytes(to.data, to.desc.bytes()), owner, to.shared,
                      inputs->reply_as_values};
  };
  return PoolOutputs{*inputs, sent(item.y),
                     item.indices ? std::optional(sent(*item.indices)) : std::nullopt};
}

}  // namespace

absl::Status WorkLimit::Add(const Program& program) {
  const Problem& problem = program.problem();
  const auto bytes = static_cast<double>(problem.x.bytes() + problem.y.bytes());
  // A thousand times what ordinary windows take.
  limit_ += 1e4 * bytes;
  work_ += program.work();
  // A task cannot be cancelled once it runs, so it gets far less: about half a second.
  const auto tasks = static_cast<double>(program.phases() > 0 ? program.tasks(0) : 1);
  const double excess = std::max(work_ / limit_, program.work() / tasks / (1e10 + 1e3 * bytes));
  if (excess <= 1) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "with these windows on x of shape %s, the call would take %.3g times the server's limit on "
      "work; shrink the kernel or the pads, or split a batch",
      FormatDims(problem.x.shape), excess));
}

int64_t WorkingBytes(const Program& program, int threads) {
  if (program.scratch_bytes() <= Program::kKeptScratchBytes) return program.workspace_bytes();
  int64_t tasks = 0;
  for (int phase = 0; phase < program.phases(); ++phase)
    tasks = std::max(tasks, program.tasks(phase));
  return program.workspace_bytes() + program.scratch_bytes() * std::min<int64_t>(threads, tasks);
}

Task<absl::StatusOr<Outgoing>> PoolMessage(Call& call, WireMessage request,
                                           PoolProtocol& protocol) {
  Context& context = call.context;
  const int64_t received = request.bytes().size();
  POOLD_CO_ASSIGN_OR_RETURN(const int64_t decoding, ParseCost(request.bytes(), protocol.schema()));
  if (decoding > kHeavyCodingBytes) {
    POOLD_CO_RETURN_IF_ERROR(co_await call.Reserve(received, decoding));
    context.memory.MakeRoom(decoding);
  }
  std::vector<absl::StatusOr<PoolInputs>> inputs;
  std::vector<Item> items;
  std::vector<Job*> jobs;
  SharedSpans shared(context.regions);
  Needs needs{.held = received + decoding};
  const auto plan = [&]() -> absl::Status {
    POOLD_ASSIGN_OR_RETURN(inputs, protocol.Decode(request.bytes()));
    items.resize(inputs.size());
    for (size_t i = 0; i < items.size(); ++i) {
      absl::Status& status = items[i].job.status;
      status = inputs[i].ok() ? PlanItem(*inputs[i], shared, items[i]) : inputs[i].status();
      if (status.ok()) status = Count(context.options, *inputs[i], items[i], needs);
      if (status.ok()) jobs.push_back(&items[i].job);
    }
    return absl::OkStatus();
  };
  POOLD_CO_RETURN_IF_ERROR(co_await call.Run(decoding > kHeavyCodingBytes, std::ref(plan)));

  POOLD_CO_RETURN_IF_ERROR(co_await call.Reserve(received, decoding + needs.own()));
  context.memory.MakeRoom(needs.own());
  std::vector<Owner> workspaces;
  Owner owner;
  try {
    owner = Allocate(items, needs, workspaces);
  } catch (const std::bad_alloc&) {
    co_return absl::UnavailableError("the server is out of memory; try again");
  }
  POOLD_CO_RETURN_IF_ERROR(co_await call.Compute(jobs, received));

  Outgoing reply{.sending = owner};
  const auto encode = [&]() -> absl::Status {
    std::vector<absl::StatusOr<PoolOutputs>> results;
    results.reserve(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      results.push_back(OutputsOf(inputs[i], items[i], owner));
      if (results.back().ok())
        context.metrics->CountTensor(inputs[i]->spec.op, inputs[i]->x.desc.dtype);
    }
    WireWriter writer;
    POOLD_RETURN_IF_ERROR(protocol.Encode(results, writer));
    reply.buffer = writer.Finish();
    return absl::OkStatus();
  };
  POOLD_CO_RETURN_IF_ERROR(co_await call.Run(needs.encoding > kHeavyCodingBytes, std::ref(encode)));
  static_cast<void>(WireMessage(std::move(request)));  // frees it
  workspaces.clear();
  POOLD_CO_RETURN_IF_ERROR(co_await call.Reserve(0, needs.results + needs.encoding));
  co_return reply;
}

}  // namespace poold
