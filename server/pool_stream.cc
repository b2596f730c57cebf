#include "server/pool_stream.h"

#include <deque>

#include "proto/protocol.h"
#include "server/input_window.h"
#include "server/pool_item.h"

namespace poold {
namespace {

constexpr int64_t kIndexBytes = sizeof(int64_t);

// Three coroutines, so that reading, pooling and writing overlap. Each waits while the next is
// behind, which is what pushes back on a fast sender or a slow reader.
class Stream {
 public:
  Stream(Call& call, std::shared_ptr<const Program> program, int64_t step_bytes)
      : call_(call),
        program_(std::move(program)),
        problem_(program_->problem()),
        rows_(program_->rows()),
        step_bytes_(step_bytes),
        element_bytes_(SizeOf(problem_.x.dtype)),
        output_bytes_(element_bytes_ + (ReturnsIndices(problem_.spec) ? kIndexBytes : 0)) {}

  Task<absl::Status> Run(WireMessage first, Rope first_data) {
    POOLD_CO_RETURN_IF_ERROR(co_await ReserveFor(std::max(step_bytes_, first.bytes().size())));
    workspace_ = BufferPool::Default().Allocate(program_->workspace_bytes());
    POOLD_CO_RETURN_IF_ERROR(Take(std::move(first), first_data));
    v1::PoolStreamResponse accepted;
    *accepted.mutable_start() = EncodeShape(problem_.Shape());
    Outgoing greeting{Serialize(accepted)};
    POOLD_CO_RETURN_IF_ERROR(co_await call_.Write(greeting));
    Task<bool> parts[] = {AbortOnError(ReadAll()), AbortOnError(PoolAll()),
                          AbortOnError(WriteAll())};
    for (Task<bool>& part : parts) part.Start();
    for (Task<bool>& part : parts) co_await part;
    POOLD_CO_RETURN_IF_ERROR(call_.Interruption());
    call_.context.metrics->CountTensor(problem_.spec.op, problem_.x.dtype);
    co_return absl::OkStatus();
  }

 private:
  struct Part {
    Range elements;
    std::shared_ptr<std::byte> buffer;  // indices, if any, then y
  };

  bool sliced() const { return program_->phases() > 1; }
  bool running() { return call_.Interruption().ok(); }

  Task<bool> AbortOnError(Task<absl::Status> part) {
    const absl::Status status = co_await part;
    call_.Abort(status);
    co_return status.ok();
  }

  Task<absl::Status> ReserveFor(int64_t message_bytes) {
    largest_message_ = message_bytes;
    // One row of tasks with its step, the read-ahead, and a message at either end.
    const int64_t input = std::min(problem_.x.bytes(), rows_.most_inputs * element_bytes_ +
                                                           2 * step_bytes_ + message_bytes) +
                          message_bytes;
    // One part being written while the next is pooled.
    const int64_t all_output = problem_.y.elements() * output_bytes_;
    const int64_t output =
        sliced() ? all_output
                 : std::min(all_output, 2 * (rows_.most_outputs * output_bytes_ + step_bytes_));
    const int64_t own = output + WorkingBytes(*program_, call_.context.options.threads);
    if (input + own > call_.context.options.memory_budget) {
      co_return absl::ResourceExhaustedError(absl::StrFormat(
          "streaming x of shape %s in messages of %s holds %s for the open windows, over the "
          "server's "
          "--memory-budget of %s; split the tensor across its inner axes or raise that limit",
          FormatDims(problem_.x.shape), FormatBytes(message_bytes), FormatBytes(input + own),
          FormatBytes(call_.context.options.memory_budget)));
    }
    POOLD_CO_RETURN_IF_ERROR(co_await call_.Reserve(input, own));
    call_.context.memory.MakeRoom(own);
    co_return absl::OkStatus();
  }

  absl::Status Take(WireMessage message, const Rope& data) {
    if (data.size() > problem_.x.bytes() - input_.end())
      return WrongLength("at least ", input_.end() + data.size());
    input_.Append(std::move(message), data);
    input_.DropBefore(keep_from_);
    call_.changed.Notify();
    return absl::OkStatus();
  }

  absl::Status WrongLength(const char* bound, int64_t bytes) const {
    return Invalid(
        "the stream's data has %s%d bytes, but %s of shape %s needs %d; fix the data, shape or "
        "dtype",
        bound, bytes, Name(problem_.x.dtype), FormatDims(problem_.x.shape), problem_.x.bytes());
  }

  Task<absl::Status> ReadAll() {
    while (true) {
      while (running() && input_.end() >= needed_end_ + step_bytes_ &&
             input_.end() < problem_.x.bytes())
        co_await call_.changed;
      POOLD_CO_RETURN_IF_ERROR(call_.Interruption());
      POOLD_CO_ASSIGN_OR_RETURN(std::optional<WireMessage> message,
                                co_await call_.ReadNext(/*idle=*/false));
      if (!message)
        co_return input_.end() == problem_.x.bytes() ? absl::OkStatus()
                                                     : WrongLength("", input_.end());
      if (message->bytes().size() > largest_message_ + 64) {
        POOLD_CO_RETURN_IF_ERROR(co_await ReserveFor(message->bytes().size()));
      }
      v1::PoolStreamRequest request;
      POOLD_CO_ASSIGN_OR_RETURN(const Payloads payloads,
                                ParseMessage(message->bytes(), kStreamRequestSchema, request));
      if (request.has_start())
        co_return Invalid("start came again; send it in the first message only");
      POOLD_CO_RETURN_IF_ERROR(Take(*std::move(message), payloads.Of(request.data())));
    }
  }

  Task<absl::Status> PoolAll() {
    for (int64_t next = 0; next < rows_.count;) {
      TaskRow step = program_->RowAt(next++);
      needed_end_ = step.input_end * element_bytes_;
      call_.changed.Notify();
      while (running() && (input_.end() < needed_end_ || parts_.size() > 1)) co_await call_.changed;
      POOLD_CO_RETURN_IF_ERROR(call_.Interruption());
      // Further rows that have arrived too make one job with it.
      for (const int64_t first_end = needed_end_; next < rows_.count; ++next) {
        const TaskRow row = program_->RowAt(next);
        const int64_t end = row.input_end * element_bytes_;
        if (end > std::min(input_.end(), first_end + step_bytes_) ||
            step.output.size() * output_bytes_ >= step_bytes_)
          break;
        step = {{step.tasks.begin, row.tasks.end},
                row.input_end,
                row.keep_from,
                {step.output.begin, row.output.end}};
        needed_end_ = std::max(needed_end_, end);
      }
      POOLD_CO_RETURN_IF_ERROR(co_await Pool(0, step.tasks, step.output));
      input_.DropBefore(keep_from_ = step.keep_from * element_bytes_);
    }
    needed_end_ = keep_from_ = problem_.x.bytes();
    if (sliced()) {
      const Range tasks{0, program_->tasks(1)};
      const Range output{0, problem_.y.elements()};
      POOLD_CO_RETURN_IF_ERROR(co_await Pool(1, tasks, output));
    }
    pooled_all_ = true;
    co_return absl::OkStatus();
  }

  Task<absl::Status> Pool(int phase, Range tasks, Range output) {
    const Part part{output, BufferPool::Default().Allocate(output.size() * output_bytes_)};
    Job job{.program = program_, .only_tasks = tasks, .phase = phase};
    job.operands.x = input_.View(needed_end_);
    job.operands.y = part.buffer.get() + output.size() * (output_bytes_ - element_bytes_);
    job.operands.y_indices = part.buffer.get();
    job.operands.first_output = output.begin;
    job.operands.workspace = workspace_.get();
    Job* const jobs[] = {&job};
    POOLD_CO_RETURN_IF_ERROR(co_await call_.Compute(jobs));
    if (job.status.ok()) parts_.push_back(part);
    call_.changed.Notify();
    co_return job.status;
  }

  Outgoing MessageOf(const Part& part, int64_t first, int64_t count) const {
    const int64_t index_bytes = output_bytes_ - element_bytes_;
    const std::byte* const y = part.buffer.get() + part.elements.size() * index_bytes;
    WireWriter writer;
    writer.Payload(v1::PoolStreamResponse::kYFieldNumber,
                   Bytes(y + first * element_bytes_, count * element_bytes_), part.buffer);
    if (index_bytes > 0) {
      writer.Payload(v1::PoolStreamResponse::kIndicesFieldNumber,
                     Bytes(part.buffer.get() + first * index_bytes, count * index_bytes),
                     part.buffer);
    }
    return {writer.Finish()};
  }

  Task<absl::Status> WriteAll() {
    const int64_t per_message = kStreamChunkBytes / output_bytes_;
    while (true) {
      while (running() && parts_.empty() && !pooled_all_) co_await call_.changed;
      if (!running() || parts_.empty()) co_return call_.Interruption();
      const Part& part = parts_.front();
      for (int64_t first = 0; first < part.elements.size(); first += per_message) {
        const Outgoing message =
            MessageOf(part, first, std::min(per_message, part.elements.size() - first));
        POOLD_CO_RETURN_IF_ERROR(co_await call_.Write(message));
      }
      parts_.pop_front();
      call_.changed.Notify();
    }
  }

  Call& call_;
  const std::shared_ptr<const Program> program_;
  const Problem& problem_;
  const TaskRows rows_;
  const int64_t step_bytes_;  // how much to read ahead, and to pool at a time
  const int64_t element_bytes_;
  const int64_t output_bytes_;  // per element, with its index
  int64_t largest_message_ = 0;
  std::shared_ptr<std::byte> workspace_;
  InputWindow input_;
  int64_t keep_from_ = 0;
  int64_t needed_end_ = 0;
  std::deque<Part> parts_;
  bool pooled_all_ = false;
};

}  // namespace

Task<absl::Status> ServePoolStream(Call& call) {
  POOLD_CO_ASSIGN_OR_RETURN(std::optional<WireMessage> first,
                            co_await call.ReadNext(/*idle=*/true));
  if (!first) co_return Invalid("the stream is empty; begin with a message that has start");
  v1::PoolStreamRequest request;
  POOLD_CO_ASSIGN_OR_RETURN(const Payloads payloads,
                            ParseMessage(first->bytes(), kStreamRequestSchema, request));
  if (!request.has_start())
    co_return Invalid("start is missing; the first message gives spec, dtype and shape");
  POOLD_CO_ASSIGN_OR_RETURN(const PoolSpec spec, DecodeSpec(request.start().spec()));
  if (spec.op == Operation::kMaxUnpool || spec.op == Operation::kMaxGrad) {
    co_return Invalid("spec.op is %s, but PoolStream serves max, average and lp; use Pool",
                      Name(spec.op));
  }
  const int64_t step_bytes =
      std::min(call.context.options.memory_budget / 32, 2 * kStreamChunkBytes);
  POOLD_CO_ASSIGN_OR_RETURN(auto program,
                            Program::Create(spec, DecodeDesc(request.start()), 2 * step_bytes));
  POOLD_CO_RETURN_IF_ERROR(WorkLimit().Add(*program));
  Stream stream(call, std::move(program), step_bytes);
  co_return co_await stream.Run(*std::move(first), payloads.Of(request.data()));
}

}  // namespace poold
