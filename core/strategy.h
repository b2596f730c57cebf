// Chooses the arithmetic of a reduction: the narrowest accumulators that are right for ordinary
// data, and wider ones that take over a tile where those were not.
#ifndef POOLD_CORE_STRATEGY_H_
#define POOLD_CORE_STRATEGY_H_

#include <optional>

#include "core/kernels/kernels.h"
#include "core/passes.h"
#include "core/problem.h"
#include "core/space.h"

namespace poold {

struct Strategy {
  kernels::Arithmetic fast;
  std::optional<kernels::Arithmetic> safe;
  double parameter = 0;  // see kernels::MapArgs
};

// For max without indices, average and lp.
Strategy ChooseStrategy(const Problem& problem, const Space& space);

}  // namespace poold

#endif  // POOLD_CORE_STRATEGY_H_
