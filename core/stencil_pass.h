// Runs a stencil kernel on one tile: cuts a row into spans, masks their edges, and takes the rows
// in blocks that keep memory streaming.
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
  struct Blocks {
    int64_t band;   // output rows
    int64_t group;  // planes
    bool long_rows;
  };

  Blocks CutBlocks(const kernels::StencilShape& shape, int64_t rows) const;
  void PlanRow(Range inputs, Range outputs, int64_t pixel);
  void AddSpan(int64_t dst, int64_t bytes, int64_t pixels);
  bool RunBlocks(const Pass& pass, const kernels::ScanAxis& rows,
                 kernels::StencilBlock& block) const;

  const Space& space_;
  const kernels::Reducer& reducer_;
  kernels::StencilSpan* const spans_;
  size_t span_count_ = 0;
  Sizes index_steps_{};
  bool far_ = false;

  // The row that the spans are for, in bytes of dst unless named otherwise.
  Range inputs_;
  Range outputs_;
  int64_t pixel_ = 0;
  int64_t src_start_ = 0;
  std::array<Range, kernels::kMostStencilTaps> inside_;
};

}  // namespace poold

#endif  // POOLD_CORE_STENCIL_PASS_H_
