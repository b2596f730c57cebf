// Callers repeat their shapes, and planning takes longer than pooling a small tensor does.
#ifndef POOLD_SERVER_PLAN_CACHE_H_
#define POOLD_SERVER_PLAN_CACHE_H_

#include <array>
#include <memory>

#include "absl/hash/hash.h"
#include "core/errors.h"
#include "core/program.h"

namespace poold {

// Each thread remembers a fixed number of programs; a new one replaces whichever shares its slot.
inline absl::StatusOr<std::shared_ptr<const Program>> CachedProgram(const PoolSpec& spec,
                                                                    const TensorDesc& x) {
  thread_local std::array<std::shared_ptr<const Program>, 256> slots;
  size_t hash = absl::HashOf(spec.op, spec.layout, x.dtype, x.shape);
  if (const auto* window = std::get_if<Window>(&spec.window))
    hash = absl::HashOf(hash, window->kernel, window->strides);
  std::shared_ptr<const Program>& slot = slots[hash % slots.size()];
  if (!slot || slot->problem().x != x || slot->problem().spec != spec) {
    POOLD_ASSIGN_OR_RETURN(slot, Program::Create(spec, x));
  }
  return slot;
}

}  // namespace poold

#endif  // POOLD_SERVER_PLAN_CACHE_H_
