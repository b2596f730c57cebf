#include "tests/bench/worker.h"

#include <fstream>
#include <iostream>

#include "core/errors.h"

namespace poold::bench {
namespace {

absl::Status Save(const std::string& path, std::span<const std::byte> bytes) {
  if (bytes.empty()) return absl::OkStatus();
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  file.close();
  return file ? absl::OkStatus() : absl::InternalError("cannot write " + path);
}

absl::Status SaveInputs(const Fixture& fixture, const std::string& directory) {
  const Buffers buffers = fixture.buffers();
  POOLD_RETURN_IF_ERROR(Save(directory + "/x", buffers.x));
  POOLD_RETURN_IF_ERROR(Save(directory + "/indices", buffers.indices));
  POOLD_RETURN_IF_ERROR(Save(directory + "/grad", buffers.grad));
  POOLD_ASSIGN_OR_RETURN(const InferredShape shape,
                         InferShape(fixture.workload.spec, fixture.workload.x));
  const std::string json = absl::StrFormat(R"({"y": %s, "pads_before": %s, "pads_after": %s})",
                                           FormatDims(shape.y.shape), FormatDims(shape.pads_before),
                                           FormatDims(shape.pads_after));
  return Save(directory + "/shape.json", std::as_bytes(std::span(json)));
}

// Answers the first question about `directory`, and leaves `fixture` and `call` for later ones.
absl::StatusOr<double> PrepareAndTime(const Contender& contender, const std::string& directory,
                                      double seconds, Fixture& fixture, Call& call) {
  POOLD_ASSIGN_OR_RETURN(const auto workloads, ReadWorkloads(directory + "/workload.jsonl"));
  POOLD_ASSIGN_OR_RETURN(fixture, Fixture::Create(workloads.front(), contender.nan));
  POOLD_ASSIGN_OR_RETURN(call, contender.prepare(fixture));
  const double microseconds = MedianMicroseconds(call, seconds);
  if (contender.saves_inputs) {
    POOLD_RETURN_IF_ERROR(SaveInputs(fixture, directory));
  }
  if (contender.saves_results) {
    const std::string stem = directory + "/" + contender.name;
    POOLD_RETURN_IF_ERROR(Save(stem + ".y", fixture.buffers().y));
    POOLD_RETURN_IF_ERROR(Save(stem + ".y_indices", fixture.buffers().y_indices));
  }
  return microseconds;
}

}  // namespace

absl::Status RunWorker(const Contender& contender) {
  Fixture fixture;
  Call call;
  std::string prepared;
  std::string directory;
  for (double seconds = 0; std::getline(std::cin >> seconds >> std::ws, directory);) {
    const absl::StatusOr<double> microseconds =
        directory == prepared ? MedianMicroseconds(call, seconds)
                              : PrepareAndTime(contender, directory, seconds, fixture, call);
    prepared = microseconds.ok() ? directory : "";
    if (microseconds.ok()) {
      std::cout << *microseconds << std::endl;
    } else if (absl::IsUnimplemented(microseconds.status())) {
      std::cout << "unsupported " << microseconds.status().message() << std::endl;
    } else {
      return microseconds.status();
    }
  }
  return absl::OkStatus();
}

}  // namespace poold::bench
