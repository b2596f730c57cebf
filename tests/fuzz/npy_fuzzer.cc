// libFuzzer entry point for the .npy reader. Whatever it accepts must read the same in pieces as
// whole, and must survive being written out again.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "client/poolctl/npy_reader.h"

namespace poold::ctl {
namespace {

void Require(bool condition) {
  if (!condition) std::abort();
}

// The reader is valid until the next call.
absl::StatusOr<NpyReader> Open(std::span<const std::byte> contents, bool as_bfloat16) {
  static const int descriptor = memfd_create("npy", 0);
  Require(ftruncate(descriptor, 0) == 0);
  Require(pwrite(descriptor, contents.data(), contents.size(), 0) == std::ssize(contents));
  return NpyReader::Open("/proc/self/fd/" + std::to_string(descriptor), as_bfloat16);
}

void Check(std::span<const std::byte> contents, bool as_bfloat16) {
  auto reader = Open(contents, as_bfloat16);
  if (!reader.ok()) return;
  Require(reader->Prepare(std::filesystem::temp_directory_path()).ok());
  const auto whole = reader->ReadAll();
  Require(whole.ok());

  const std::string header = FormatNpyHeader(reader->header().type, whole->shape());
  const auto header_bytes = std::as_bytes(std::span(header));
  std::vector<std::byte> rewritten(header_bytes.begin(), header_bytes.end());
  rewritten.resize(header.size() + whole->data().size());
  const auto data = std::span(rewritten).subspan(header.size());
  const size_t cut = data.size() / 3;
  Require(reader->ReadAt(0, data.first(cut)).ok());
  Require(reader->ReadAt(static_cast<int64_t>(cut), data.subspan(cut)).ok());
  Require(std::equal(data.begin(), data.end(), whole->data().begin()));

  const auto again = Open(rewritten, as_bfloat16);
  Require(again.ok() && again->header().desc == whole->desc());
}

}  // namespace
}  // namespace poold::ctl

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const bool as_bfloat16 : {false, true}) {
    poold::ctl::Check(std::as_bytes(std::span(data, size)), as_bfloat16);
  }
  return 0;
}
