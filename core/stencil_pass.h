// Runs a stencil kernel on one tile: groups its windows by the taps that they have inside the
// input.
#ifndef POOLD_CORE_STENCIL_PASS_H_
#define POOLD_CORE_STENCIL_PASS_H_

#include <cstddef>

#include "core/passes.h"
#include "core/space.h"

namespace poold {

// Requires tiles of whole pixels.
struct StencilTile {
  const Region& src;
  const Box& inputs;
  const Region& dst;
  const Box& outputs;
  // If not null, it corresponds to `dst.data`; if the two are equal, only winners are written.
  std::byte* winners;
};

// Returns false if the kernel gave up.
bool RunStencilPass(const Space& space, const kernels::Reducer& reducer, const Pass& pass,
                    const StencilTile& tile, std::byte* scratch);

}  // namespace poold

#endif  // POOLD_CORE_STENCIL_PASS_H_
