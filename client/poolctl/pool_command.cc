#include "client/poolctl/pool_command.h"

#include <algorithm>

#include "client/poolctl/npy_reader.h"
#include "client/poolctl/output_file.h"
#include "client/poolctl/terminal.h"
#include "core/errors.h"

namespace poold::ctl {
namespace {

// Past this many bytes in and out, streaming is as fast as one call and needs less memory.
constexpr int64_t kLargestSingleCall = int64_t{32} << 20;

struct NpyOutput {
  std::unique_ptr<OutputFile> file;
  int64_t data_offset = 0;

  absl::Status WriteAt(int64_t offset, std::span<const std::byte> bytes) const {
    return file->WriteAt(data_offset + offset, bytes);
  }
};

// A checked request and its open files.
struct Job {
  Problem problem;
  NpyReader x;
  std::optional<NpyReader> operand;  // the indices of max_unpool, or the gradient of max_grad
  NpyOutput y;
  std::optional<NpyOutput> indices;

  int64_t RequestBytes() const {
    const TensorDesc pooled{unpools() ? DataType::kInt64 : problem.x.dtype, problem.pooled_shape};
    return problem.x.bytes() + (operand ? pooled.bytes() : 0);
  }
  int64_t ReplyBytes() const { return problem.y.bytes() + problem.ResultIndicesBytes(); }
  bool unpools() const { return problem.spec.op == Operation::kMaxUnpool; }
};

absl::Status CheckFilesFitOperation(const PoolSpec& spec, const PoolFlags& flags) {
  const struct {
    const char* flag;
    const std::string& path;
    bool needed;
    const char* user;
  } files[] = {
      {"--indices-out", flags.indices_out, ReturnsIndices(spec), "max with --indices CONVENTION"},
      {"--indices-in", flags.indices_in, spec.op == Operation::kMaxUnpool, "--op max_unpool"},
      {"--grad", flags.grad, spec.op == Operation::kMaxGrad, "--op max_grad"},
  };
  for (const auto& [flag, path, needed, user] : files) {
    if (needed && path.empty()) return Invalid("%s needs %s FILE.npy", user, flag);
    if (!needed && !path.empty()) return Invalid("%s is only for %s", flag, user);
  }
  return absl::OkStatus();
}

absl::StatusOr<NpyReader> OpenOperand(const Job& job, const Axes& axes, const PoolFlags& flags) {
  POOLD_ASSIGN_OR_RETURN(NpyReader reader, job.unpools()
                                               ? NpyReader::Open(flags.indices_in, false)
                                               : NpyReader::Open(flags.grad, flags.bfloat16));
  const TensorDesc& found = reader.header().desc;
  const Dims shape = axes.ToGivenRank(job.problem.pooled_shape);
  const bool type_fits = job.unpools()
                             ? found.dtype == DataType::kInt64 || found.dtype == DataType::kInt32
                             : found.dtype == job.problem.x.dtype;
  if (type_fits && found.shape == shape) return reader;
  return Invalid("%s is %s of shape %s; it must be %s of shape %s", reader.name(),
                 Name(found.dtype), FormatDims(found.shape),
                 job.unpools() ? "int64 or int32" : Name(job.problem.x.dtype), FormatDims(shape));
}

absl::StatusOr<NpyOutput> CreateOutput(const std::string& path, absl::string_view type,
                                       const Dims& shape) {
  const std::string header = FormatNpyHeader(type, shape);
  POOLD_ASSIGN_OR_RETURN(auto file, OutputFile::Create(path));
  POOLD_RETURN_IF_ERROR(file->WriteAt(0, std::as_bytes(std::span(header))));
  return NpyOutput{std::move(file), std::ssize(header)};
}

absl::StatusOr<Job> OpenJob(const SpecFlags& spec, const PoolFlags& flags) {
  Job job;
  POOLD_ASSIGN_OR_RETURN(job.x, NpyReader::Open(flags.input, flags.bfloat16));
  const NpyHeader& header = job.x.header();
  if (header.is_bool() && spec.spec.op != Operation::kMax &&
      spec.spec.op != Operation::kMaxUnpool) {
    return Invalid("%s is a bool mask, which %s cannot take; convert it with astype(\"float32\")",
                   job.x.name(), Name(spec.spec.op));
  }
  POOLD_ASSIGN_OR_RETURN(job.problem, MakeProblem(spec, header.desc, job.x.name()));
  POOLD_RETURN_IF_ERROR(CheckFilesFitOperation(job.problem.spec, flags));
  if (!flags.indices_in.empty() || !flags.grad.empty()) {
    POOLD_ASSIGN_OR_RETURN(job.operand, OpenOperand(job, *spec.axes, flags));
  }
  const Dims shape = spec.axes->ToGivenRank(job.problem.y.shape);
  POOLD_ASSIGN_OR_RETURN(job.y, CreateOutput(flags.output, header.type, shape));
  if (!flags.indices_out.empty()) {
    POOLD_ASSIGN_OR_RETURN(job.indices, CreateOutput(flags.indices_out, "i8", shape));
    if (job.indices->file->HasSameTarget(*job.y.file)) {
      return Invalid("--output and --indices-out are both %s; name two files", flags.output);
    }
  }
  return job;
}

Tensor WidenIndices(const Tensor& indices) {
  if (indices.dtype() == DataType::kInt64) return indices;
  Tensor wide({DataType::kInt64, indices.shape()});
  const auto narrow = indices.values<int32_t>();
  std::copy(narrow.begin(), narrow.end(), wide.values<int64_t>().begin());
  return wide;
}

absl::Status PoolInOneCall(const Client& client, const Job& job) {
  POOLD_ASSIGN_OR_RETURN(const Tensor x, job.x.ReadAll());
  Request request{job.problem.spec, {job.problem.x, x.data()}};
  Tensor operand;
  if (job.operand) {
    POOLD_ASSIGN_OR_RETURN(operand, job.operand->ReadAll());
    if (job.unpools()) operand = WidenIndices(operand);
    (job.unpools() ? request.indices : request.grad) =
        TensorView{{operand.dtype(), job.problem.pooled_shape}, operand.data()};
  }
  POOLD_ASSIGN_OR_RETURN(const Result result, client.Pool(request));
  if (result.y.desc() != job.problem.y || result.indices.has_value() != job.indices.has_value()) {
    return absl::InternalError("the server's answer does not have the shape that was asked for");
  }
  POOLD_RETURN_IF_ERROR(job.y.WriteAt(0, result.y.data()));
  return job.indices ? job.indices->WriteAt(0, result.indices->data()) : absl::OkStatus();
}

absl::Status PoolAsStream(const Client& client, const Job& job) {
  ProgressLine progress;
  StreamIo io;
  io.read_x = [&](int64_t offset, std::span<std::byte> into) {
    progress.ShowBytes("pooling", offset, job.problem.x.bytes());
    return job.x.ReadAt(offset, into);
  };
  io.write_y = std::bind_front(&NpyOutput::WriteAt, &job.y);
  if (job.indices) io.write_indices = std::bind_front(&NpyOutput::WriteAt, &*job.indices);
  return client.PoolStream(job.problem.spec, job.problem.x, io);
}

absl::Status Pool(const ConnectionFlags& connection, Job& job) {
  POOLD_ASSIGN_OR_RETURN(const Client probe, connection.ConnectImpatiently());
  POOLD_ASSIGN_OR_RETURN(const ServerInfo server, probe.GetServerInfo());
  const int64_t message_limit = connection.max_message_bytes.value_or(server.max_message_bytes);
  if (job.operand && std::max(job.RequestBytes(), job.ReplyBytes()) > message_limit) {
    return Invalid(
        "%s cannot stream, and its %s in and %s out do not fit messages of %s; split the batch or "
        "raise the server's --max-message-size",
        Name(job.problem.spec.op), FormatBytes(job.RequestBytes()), FormatBytes(job.ReplyBytes()),
        FormatBytes(message_limit));
  }
  POOLD_RETURN_IF_ERROR(job.x.Prepare(job.y.file->directory()));
  if (job.operand) {
    POOLD_RETURN_IF_ERROR(job.operand->Prepare(job.y.file->directory()));
  }
  POOLD_ASSIGN_OR_RETURN(const Client client,
                         connection.Connect({.max_message_bytes = message_limit}));
  const int64_t single_call_limit =
      std::min({kLargestSingleCall, message_limit / 2, server.memory_budget_bytes / 8});
  const bool streams = !job.operand && job.ReplyBytes() > single_call_limit - job.RequestBytes();
  return streams ? PoolAsStream(client, job) : PoolInOneCall(client, job);
}

}  // namespace

absl::Status RunPool(const ConnectionFlags& connection, const SpecFlags& spec,
                     const PoolFlags& flags) {
  POOLD_ASSIGN_OR_RETURN(Job job, OpenJob(spec, flags));
  POOLD_RETURN_IF_ERROR(connection.Explain(Pool(connection, job)));
  if (job.indices) {
    POOLD_RETURN_IF_ERROR(job.indices->file->Commit());
  }
  return job.y.file->Commit();
}

}  // namespace poold::ctl
