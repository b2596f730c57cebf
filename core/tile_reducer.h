// Runs the passes on one tile: turns window geometry into calls of a reducer's loops.
#ifndef POOLD_CORE_TILE_REDUCER_H_
#define POOLD_CORE_TILE_REDUCER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/kernels/kernels.h"
#include "core/passes.h"
#include "core/space.h"

namespace poold {

// Where the buffers of a TileReducer lie in its scratch, for tiles of up to a given size.
struct ReducerScratch {
  ReducerScratch() = default;
  ReducerScratch(const Space& space, const Passes& passes, const kernels::Reducer& reducer,
                 const Sizes& inputs, const Sizes& outputs);

  int64_t padded = 0;
  std::array<int64_t, 2> levels{};
  std::array<int64_t, 2> between{};
  int64_t suffixes = 0;
  int64_t windows = 0;  // or masks, or a stencil's ring
  int64_t bytes = 0;
};

// Adds a buffer of `bytes` to a layout that is `total` bytes long, and returns its offset.
inline int64_t Reserve(int64_t& total, int64_t bytes) {
  constexpr int64_t kAlignment = kernels::kMaxVectorBytes;
  return std::exchange(total, total + CeilDiv(bytes, kAlignment) * kAlignment);
}

// Serves the tiles of one task, on one thread. It remembers what its scratch already holds.
class TileReducer {
 public:
  TileReducer(const Space& space, const Passes& passes, const kernels::Reducer& reducer,
              const ReducerScratch& layout, std::byte* scratch)
      : space_(space), passes_(passes), reducer_(reducer), layout_(layout), scratch_(scratch) {}

  // Reduces `src`, which holds the accumulators of `inputs`, into `dst`, which holds `outputs`.
  // Taps outside `inputs` count as padding. Returns false if a stencil gave up; one that finds
  // winners puts them in `winners`.
  bool Reduce(Region src, const Box& inputs, const Region& dst, const Box& outputs,
              std::byte* winners = nullptr);

  // Reduces `count` copies of `src`, `step` bytes apart, into `dst`.
  void Combine(const Region& src, int64_t count, int64_t step, const Region& dst) const;

 private:
  // Rows with the identity on both sides, so that sliding along them meets no edge.
  struct PaddedRows {
    int64_t before = 0;  // all in bytes
    int64_t filled = 0;
    int64_t pitch = 0;
    int64_t count = 0;
  };

  void Fold(const Pass& pass, const Region& src, const Region& dst) const;
  void Scan(Dim dim, const Region& src, const Region& dst) const;
  void Slide(const Pass& pass, Region src, const Region& dst) const;
  void FoldMasked(const Region& src, const Region& dst);
  void Across(const Region& src, const Region& dst);
  bool NeedsPaddedRows(const Pass& pass) const;
  Region PrepareDense(std::byte* data, const Sizes& size) const;
  Region PrepareRows(const Pass& pass, const Sizes& size);

  const Space& space_;
  const Passes& passes_;
  const kernels::Reducer& reducer_;
  const ReducerScratch& layout_;
  std::byte* const scratch_;
  const Box* inputs_ = nullptr;
  const Box* outputs_ = nullptr;
  PaddedRows rows_;
  bool has_masks_ = false;
  std::array<Range, 2> listed_windows_{};  // outputs and inputs
};

}  // namespace poold

#endif  // POOLD_CORE_TILE_REDUCER_H_
