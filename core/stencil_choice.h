// Decides whether a stencil kernel can pool a problem, and which.
#ifndef POOLD_CORE_STENCIL_CHOICE_H_
#define POOLD_CORE_STENCIL_CHOICE_H_

#include <cstdint>
#include <optional>

#include "core/passes.h"
#include "core/space.h"

namespace poold {

// Returns a pass that pools the width of `space`, and as many axes before it as a stencil can,
// up to `from`.
std::optional<Pass> StencilPassOf(const Space& space, const kernels::Arithmetic& arithmetic,
                                  Dim from);

int64_t StencilScratchBytes(const Space& space, const kernels::StencilShape& shape,
                            const kernels::Reducer& reducer);

}  // namespace poold

#endif  // POOLD_CORE_STENCIL_CHOICE_H_
