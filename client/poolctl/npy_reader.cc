#include "client/poolctl/npy_reader.h"

#include <fcntl.h>

#include <algorithm>
#include <vector>

#include "client/poolctl/transpose.h"
#include "core/errors.h"

namespace poold::ctl {
namespace {

void SwapByteOrder(DataType dtype, std::span<std::byte> bytes) {
  VisitType(dtype, [&](auto element) {
    for (auto at = bytes.begin(); at != bytes.end(); at += sizeof(element)) {
      std::reverse(at, at + sizeof(element));
    }
  });
}

}  // namespace

absl::StatusOr<NpyReader> NpyReader::Open(const std::string& path, bool as_bfloat16) {
  NpyReader reader;
  POOLD_ASSIGN_OR_RETURN(reader.file_, File::Open(path, O_RDONLY, path));
  reader.name_ = reader.file_.name();
  POOLD_ASSIGN_OR_RETURN(reader.header_, ReadNpyHeader(reader.file_, as_bfloat16));
  reader.data_offset_ = reader.header_.data_offset;
  if (const auto size = reader.file_.Size()) {
    POOLD_RETURN_IF_ERROR(reader.CheckDataBytes(*size - reader.data_offset_));
  }
  return reader;
}

absl::Status NpyReader::CheckDataBytes(int64_t found) const {
  const TensorDesc& desc = header_.desc;
  if (found < desc.bytes()) {
    return Invalid("%s is truncated: it has %d bytes of data, but %s of shape %s needs %d", name_,
                   found, Name(desc.dtype), FormatDims(desc.shape), desc.bytes());
  }
  if (found > desc.bytes()) {
    return Invalid("%s goes on after its array of shape %s; save one array to each file", name_,
                   FormatDims(desc.shape));
  }
  return absl::OkStatus();
}

absl::Status NpyReader::Prepare(const std::string& scratch_directory) {
  // A retry reads the data again, which a pipe cannot do.
  if (!file_.Size()) {
    POOLD_ASSIGN_OR_RETURN(File copy, File::Scratch(scratch_directory));
    POOLD_ASSIGN_OR_RETURN(const int64_t found, file_.CopyTo(copy, header_.desc.bytes() + 1));
    POOLD_RETURN_IF_ERROR(CheckDataBytes(found));
    file_ = std::move(copy);
    data_offset_ = 0;
  }
  if (header_.fortran_order && header_.desc.elements() > 1) {
    POOLD_ASSIGN_OR_RETURN(File copy, File::Scratch(scratch_directory));
    POOLD_RETURN_IF_ERROR(CopyToRowMajor(header_.desc, file_, data_offset_, copy));
    file_ = std::move(copy);
    data_offset_ = 0;
  }
  return absl::OkStatus();
}

absl::Status NpyReader::ReadAt(int64_t offset, std::span<std::byte> into) const {
  const int64_t size = SizeOf(header_.desc.dtype);
  const int64_t lead = offset % size;
  if (header_.big_endian && (lead != 0 || std::ssize(into) % size != 0)) {
    std::vector<std::byte> whole(((lead + into.size()) / size + 1) * size);
    whole.resize(std::min(std::ssize(whole), header_.desc.bytes() - (offset - lead)));
    POOLD_RETURN_IF_ERROR(ReadAt(offset - lead, whole));
    std::copy_n(whole.begin() + lead, into.size(), into.begin());
    return absl::OkStatus();
  }
  POOLD_RETURN_IF_ERROR(file_.ReadAt(data_offset_ + offset, into));
  if (header_.big_endian) SwapByteOrder(header_.desc.dtype, into);
  if (header_.is_bool()) {
    for (std::byte& value : into) value = std::min(value, std::byte{1});
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> NpyReader::ReadAll() const {
  Tensor tensor(header_.desc);
  POOLD_RETURN_IF_ERROR(ReadAt(0, tensor.data()));
  return tensor;
}

}  // namespace poold::ctl
