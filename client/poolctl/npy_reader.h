// The data of a .npy file as the service wants it: little-endian and row-major, in bounded memory.
#ifndef POOLD_CLIENT_POOLCTL_NPY_READER_H_
#define POOLD_CLIENT_POOLCTL_NPY_READER_H_

#include <string>

#include "client/poolctl/file.h"
#include "client/poolctl/npy_header.h"

namespace poold::ctl {

class NpyReader {
 public:
  // Reads only the header. "-" is standard input.
  static absl::StatusOr<NpyReader> Open(const std::string& path, bool as_bfloat16);

  const std::string& name() const { return name_; }
  const NpyHeader& header() const { return header_; }

  // Must precede reading. Copies a pipe or a Fortran-order array to a file in `scratch_directory`.
  absl::Status Prepare(const std::string& scratch_directory);

  // The range may start and end inside an element.
  absl::Status ReadAt(int64_t offset, std::span<std::byte> into) const;
  absl::StatusOr<Tensor> ReadAll() const;

 private:
  absl::Status CheckDataBytes(int64_t found) const;

  std::string name_;
  NpyHeader header_;
  File file_;
  int64_t data_offset_ = 0;
};

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_NPY_READER_H_
