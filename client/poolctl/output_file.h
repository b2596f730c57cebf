// An output that appears whole or not at all.
#ifndef POOLD_CLIENT_POOLCTL_OUTPUT_FILE_H_
#define POOLD_CLIENT_POOLCTL_OUTPUT_FILE_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "client/poolctl/file.h"

namespace poold::ctl {

// Bytes go to a draft, which a failure or a signal removes. Commit renames it over the target or,
// if that is a pipe, a device or "-", copies it there.
class OutputFile {
 public:
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& path);

  OutputFile() = default;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Where the draft lies.
  const std::string& directory() const { return directory_; }
  bool HasSameTarget(const OutputFile& other) const { return target_ == other.target_; }
  bool is_standard_output() const { return target_ == "-"; }

  absl::Status WriteAt(int64_t offset, std::span<const std::byte> bytes) const {
    return draft_.WriteAt(offset, bytes);
  }
  absl::Status Commit();

 private:
  absl::Status StartFile(const std::string& path);
  absl::Status StartStream(const std::string& path);

  std::filesystem::path target_;
  std::string directory_;
  std::string draft_path_;  // empty if the draft has no name
  File draft_;
  std::optional<File> stream_;
};

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_OUTPUT_FILE_H_
