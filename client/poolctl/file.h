// An open file whose errors name it.
#ifndef POOLD_CLIENT_POOLCTL_FILE_H_
#define POOLD_CLIENT_POOLCTL_FILE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace poold::ctl {

class File {
 public:
  // `flags` are those of open(2). "-" is standard input or output. `name` is for messages.
  static absl::StatusOr<File> Open(const std::string& path, int flags, std::string name);
  // Returns an empty file without a name, on the disk of `directory`.
  static absl::StatusOr<File> Scratch(const std::string& directory);

  File() = default;
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  const std::string& name() const { return name_; }
  // The size of a regular file; nothing for a pipe or device.
  std::optional<int64_t> Size() const;

  // Returns how much was read, which is all of `into` unless the file ended.
  absl::StatusOr<int64_t> Read(std::span<std::byte> into) const;
  absl::Status ReadAt(int64_t offset, std::span<std::byte> into) const;
  absl::Status Write(std::span<const std::byte> bytes) const;
  absl::Status WriteAt(int64_t offset, std::span<const std::byte> bytes) const;
  // Appends what is left of this file to `to`, up to `limit` bytes, and returns how many.
  absl::StatusOr<int64_t> CopyTo(const File& to, int64_t limit) const;
  // Some file systems report a failed write only here.
  absl::Status Close();

 private:
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor_ = -1;
  std::string name_;
};

// Returns, for example, "cannot read x.npy: Is a directory", from errno.
absl::Status FileError(absl::string_view verb, absl::string_view name);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_FILE_H_
