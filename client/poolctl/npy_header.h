// The header of NumPy's .npy format, versions 1 to 3.
#ifndef POOLD_CLIENT_POOLCTL_NPY_HEADER_H_
#define POOLD_CLIENT_POOLCTL_NPY_HEADER_H_

#include <string>

#include "client/poolctl/file.h"
#include "poold/tensor.h"

namespace poold::ctl {

struct NpyHeader {
  TensorDesc desc;   // accepted by CheckedBytes; bool is uint8
  std::string type;  // NumPy's code without the byte order, such as "f4"
  bool big_endian = false;
  bool fortran_order = false;
  int64_t data_offset = 0;

  bool is_bool() const { return type == "b1"; }
};

// Reads up to the first byte of data. NumPy has no bfloat16: with `as_bfloat16`, 16-bit integers
// and the raw pairs of bytes that ml_dtypes saves are taken for it.
absl::StatusOr<NpyHeader> ReadNpyHeader(const File& file, bool as_bfloat16);

// Returns what precedes the data of a little-endian, row-major array.
std::string FormatNpyHeader(absl::string_view type, const Dims& shape);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_NPY_HEADER_H_
