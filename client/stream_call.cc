#include "client/stream_call.h"

#include <thread>

#include "core/buffer_pool.h"
#include "core/errors.h"
#include "proto/codec.h"

namespace poold::internal {
namespace {

constexpr std::chrono::milliseconds kCancelCheckInterval(100);

class StreamCall {
 public:
  explicit StreamCall(const StreamJob& job) : job_(job) {}

  Outcome Run(Connections& connections, const Owner& lease) {
    context_.set_deadline(absl::ToChronoTime(job_.deadline));
    // The headers go out with the first message, so starting needs no step of its own.
    context_.set_initial_metadata_corked(true);
    stream_ =
        connections.Next().PrepareCall(&context_, "/poold.v1.PoolingService/PoolStream", &queue_);
    stream_->StartCall(nullptr);
    v1::PoolStreamRequest start;
    *start.mutable_start() = EncodeShapeRequest(job_.problem.spec, job_.problem.x);
    stream_->Write(Serialize(start), Begin(writing_));
    stream_->Read(&incoming_, Begin(reading_));
    while (reading_ || writing_) {
      const auto [step, ok] = Wait();
      if (step == &writing_ && !ok) closed_ = true;
      if (step == &reading_ && ok) {
        const WireMessage message(incoming_);
        stream_->Read(&incoming_, Begin(reading_));
        if (failure_.ok()) Fail(Take(message.bytes()));
      }
      // No data flows before the server has accepted the stream.
      if (accepted_ && reading_ && !writing_ && !closed_ && failure_.ok()) Fail(SendNext(lease));
    }
    grpc::Status status;
    stream_->Finish(&status, Begin(reading_));
    Wait();
    if (!failure_.ok()) return {failure_};
    if (status.ok() &&
        (y_bytes_ != job_.problem.y.bytes() || index_bytes_ != job_.problem.ResultIndicesBytes())) {
      return {absl::InternalError("the server ended the stream before the result was whole")};
    }
    return Outcome::Of(status, context_);
  }

 private:
  static void* Begin(bool& step) {
    step = true;
    return &step;
  }

  void Fail(absl::Status status) {
    if (status.ok() || !failure_.ok()) return;
    failure_ = std::move(status);
    context_.TryCancel();
  }

  std::pair<bool*, bool> Wait() {
    const absl::Time give_up = absl::Now() + job_.patience;
    void* tag = nullptr;
    bool ok = false;
    do {
      if (job_.cancelled) Fail(absl::CancelledError("the client was destroyed"));
      if (absl::Now() > give_up) {
        Fail(absl::DeadlineExceededError("the stream has not moved for " +
                                         absl::FormatDuration(job_.patience)));
      }
    } while (queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kCancelCheckInterval) !=
             grpc::CompletionQueue::GOT_EVENT);
    *static_cast<bool*>(tag) = false;
    return {static_cast<bool*>(tag), ok};
  }

  absl::Status SendNext(const Owner& lease) {
    const int64_t size = std::min(job_.chunk_bytes, job_.problem.x.bytes() - sent_);
    if (size == 0) {
      closed_ = true;
      stream_->WritesDone(Begin(writing_));
      return absl::OkStatus();
    }
    WireWriter writer;
    if (job_.io.read_x) {
      const std::shared_ptr<std::byte> chunk = BufferPool::Default().Allocate(size);
      POOLD_RETURN_IF_ERROR(job_.io.read_x(sent_, {chunk.get(), static_cast<size_t>(size)}));
      writer.Payload(v1::PoolStreamRequest::kDataFieldNumber, Bytes(chunk.get(), size), chunk);
    } else {
      writer.Payload(v1::PoolStreamRequest::kDataFieldNumber, job_.x.subspan(sent_, size), lease);
    }
    sent_ += size;
    stream_->Write(writer.Finish(), Begin(writing_));
    return absl::OkStatus();
  }

  absl::Status Take(const Rope& wire) {
    accepted_ = true;
    v1::PoolStreamResponse message;
    POOLD_ASSIGN_OR_RETURN(const Payloads payloads,
                           ParseMessage(wire, kStreamResponseSchema, message));
    POOLD_RETURN_IF_ERROR(
        Deliver(payloads.Of(message.y()), job_.problem.y.bytes(), job_.io.write_y, y_bytes_));
    return Deliver(payloads.Of(message.indices()), job_.problem.ResultIndicesBytes(),
                   job_.io.write_indices, index_bytes_);
  }

  static absl::Status Deliver(const Rope& bytes, int64_t total,
                              const decltype(StreamIo::write_y)& write, int64_t& offset) {
    if (bytes.size() > total - offset)
      return absl::InternalError("the server sent more than the result holds");
    absl::Status status;
    bytes.ForEachPiece({0, bytes.size()}, [&](Bytes piece) {
      if (status.ok()) status = write(std::exchange(offset, offset + std::ssize(piece)), piece);
    });
    return status;
  }

  const StreamJob& job_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer incoming_;
  absl::Status failure_;
  // The addresses of these two are the tags of their steps.
  bool reading_ = false;
  bool writing_ = false;
  bool accepted_ = false;
  bool closed_ = false;
  int64_t sent_ = 0;
  int64_t y_bytes_ = 0;
  int64_t index_bytes_ = 0;
};

}  // namespace

Outcome TryStream(Connections& connections, const StreamJob& job) {
  const Owner lease = std::make_shared<int>();
  Outcome outcome = StreamCall(job).Run(connections, lease);
  while (lease.use_count() > 1) std::this_thread::sleep_for(std::chrono::microseconds(100));
  std::atomic_thread_fence(std::memory_order_acquire);
  return outcome;
}

}  // namespace poold::internal
