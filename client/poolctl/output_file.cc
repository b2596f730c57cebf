#include "client/poolctl/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <limits>
#include <random>

#include "client/poolctl/signals.h"
#include "core/errors.h"

namespace poold::ctl {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path) {
  auto output = std::make_unique<OutputFile>();
  // /dev/stdout may lead to a regular file, which its opener still holds and must not lose.
  const bool is_stream = path == "-" || path == "/dev/stdout" ||
                         fs::path(path).filename().empty() ||
                         (fs::exists(path) && !fs::is_regular_file(path));
  POOLD_RETURN_IF_ERROR(is_stream ? output->StartStream(path) : output->StartFile(path));
  return output;
}

absl::Status OutputFile::StartFile(const std::string& path) {
  target_ = fs::weakly_canonical(fs::absolute(path));  // writes through a symbolic link
  struct stat replaced {};
  const bool replaces = stat(target_.c_str(), &replaced) == 0;
  if (replaces && access(target_.c_str(), W_OK) != 0) return FileError("write", path);
  directory_ = target_.parent_path();
  draft_path_ = absl::StrFormat("%s/.poolctl-%08x.partial", directory_, std::random_device()());
  RemoveOnSignal(draft_path_.c_str());
  POOLD_ASSIGN_OR_RETURN(draft_, File::Open(draft_path_, O_WRONLY | O_CREAT | O_EXCL, path));
  // Not every file system has modes.
  if (replaces) chmod(draft_path_.c_str(), replaced.st_mode & ACCESSPERMS);
  return absl::OkStatus();
}

absl::Status OutputFile::StartStream(const std::string& path) {
  target_ = path == "/dev/stdout" ? "-" : path;
  directory_ = fs::temp_directory_path();
  POOLD_ASSIGN_OR_RETURN(stream_, File::Open(target_, O_WRONLY, path));
  POOLD_ASSIGN_OR_RETURN(draft_, File::Scratch(directory_));
  return absl::OkStatus();
}

OutputFile::~OutputFile() {
  if (draft_path_.empty()) return;
  unlink(draft_path_.c_str());
  KeepOnSignal(draft_path_.c_str());
}

absl::Status OutputFile::Commit() {
  if (stream_) return draft_.CopyTo(*stream_, std::numeric_limits<int64_t>::max()).status();
  POOLD_RETURN_IF_ERROR(draft_.Close());
  if (std::rename(draft_path_.c_str(), target_.c_str()) == 0) return absl::OkStatus();
  return FileError("write", draft_.name());
}

}  // namespace poold::ctl
