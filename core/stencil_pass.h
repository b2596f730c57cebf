// Prepares one tile's call of a stencil kernel: cuts a row into spans and masks their edges.
#ifndef POOLD_CORE_STENCIL_PASS_H_
#define POOLD_CORE_STENCIL_PASS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/kernels/stencil.h"
#include "core/passes.h"
#include "core/space.h"

namespace poold {

// Returns the shape of the stencil that would pool the height and width of `space`, if any would.
std::optional<kernels::StencilShape> StencilShapeOf(const Space& space,
                                                    const kernels::Reducer& reducer);

// Serves the tiles of one task.
class StencilPass {
 public:
  // Each boundary of a tap may add a span on either side of it.
  static constexpr int64_t kScratchBytes =
      (4 * kernels::kMostStencilTaps + 4) * sizeof(kernels::StencilSpan);

  StencilPass(const Space& space, const kernels::Reducer& reducer, std::byte* scratch)
      : space_(space),
        reducer_(reducer),
        spans_(reinterpret_cast<kernels::StencilSpan*>(scratch)) {}

  // Returns false if the kernel gave up. `winners`, if not null, corresponds to `dst.data`; if the
  // two are equal, only winners are written.
  bool Run(const Pass& pass, const Region& src, const Box& inputs, const Region& dst,
           const Box& outputs, std::byte* winners);

 private:
  void PlanRow(Range inputs, Range outputs, int64_t pixel, bool carries);
  void AddSpan(int64_t dst, int64_t bytes, int64_t pixels);
  kernels::StencilRows RowsAt(const kernels::StencilShape& shape, const kernels::ScanAxis& axis,
                              int64_t first, int64_t depth_step) const;
  bool RunRows(const Pass& pass, const kernels::ScanAxis& axis, int64_t depth_step,
               const kernels::StencilArgs& planes) const;

  const Space& space_;
  const kernels::Reducer& reducer_;
  kernels::StencilSpan* const spans_;
  size_t span_count_ = 0;
  Sizes index_steps_{};

  // The row that the spans are for, in bytes of dst unless named otherwise.
  Range inputs_;
  Range outputs_;
  int64_t pixel_ = 0;
  int64_t src_start_ = 0;
  bool skips_pad_ = false;  // whether the kernel leaves a first tap in the padding out by itself

  std::array<Range, kernels::kMostStencilTaps> inside_;
};

}  // namespace poold

#endif  // POOLD_CORE_STENCIL_PASS_H_
