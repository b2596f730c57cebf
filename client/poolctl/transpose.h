// Turns a Fortran-order array on disk into a row-major one, in one pass and bounded memory.
#ifndef POOLD_CLIENT_POOLCTL_TRANSPOSE_H_
#define POOLD_CLIENT_POOLCTL_TRANSPOSE_H_

#include "client/poolctl/file.h"
#include "poold/tensor.h"

namespace poold::ctl {

// The array starts at `offset` in `from`, and will at 0 in `to`. Requires at least two elements.
absl::Status CopyToRowMajor(const TensorDesc& desc, const File& from, int64_t offset,
                            const File& to);

}  // namespace poold::ctl

#endif  // POOLD_CLIENT_POOLCTL_TRANSPOSE_H_
