// Stencils on rows of lanes are fastest with whole vectors, which read and write past a row. This
// finds the few planes and rows where they must not, and has those run guarded.
#ifndef POOLD_CORE_ROW_GUARD_H_
#define POOLD_CORE_ROW_GUARD_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/stencil.h"
#include "core/passes.h"

namespace poold {

class RowGuard {
 public:
  // `job` has `rows` output rows in each plane.
  RowGuard(const Pass& pass, const kernels::StencilJob& job, int64_t rows, int64_t vector_bytes);

  // Returns what the kernel does, and leaves `job` as it was.
  bool Run(kernels::StencilJob& job) const;

 private:
  int64_t LastRow(const kernels::StencilGroup& band) const;
  bool RunPlane(kernels::StencilJob& job) const;

  const Pass& pass_;
  const int64_t rows_;
  // Bounds on the start of a row that is read.
  const std::byte* lowest_;
  const std::byte* highest_;
  // How far a row is overwritten, which is harmless where results are yet to come.
  int64_t spill_;
};

}  // namespace poold

#endif  // POOLD_CORE_ROW_GUARD_H_
