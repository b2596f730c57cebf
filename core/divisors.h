// The divisors of an average, for one tile at a time.
#ifndef POOLD_CORE_DIVISORS_H_
#define POOLD_CORE_DIVISORS_H_

#include <cstddef>
#include <cstdint>

#include "core/space.h"

namespace poold {

// Serves the tiles of one task, and builds a table again only if it would differ.
class Divisors {
 public:
  // `table` has room for a tile's outputs, as floats or doubles as `entry_bytes` says.
  Divisors(const Space& space, int64_t entry_bytes, std::byte* table)
      : space_(space), entry_bytes_(entry_bytes), table_(table) {}

  void Prepare(const Box& outputs);

  // The divisors from element `first` of the tile on, or null if all are uniform().
  const std::byte* From(int64_t first) const {
    return varies_ ? table_ + first * entry_bytes_ : nullptr;
  }
  double uniform() const { return uniform_; }

 private:
  template <typename Entry>
  void Fill(const Box& outputs, Entry* table) const;
  double Count(int dim, int64_t o) const;

  const Space& space_;
  const int64_t entry_bytes_;
  std::byte* const table_;
  Box tabled_{};
  bool varies_ = false;
  double uniform_ = 1;
};

}  // namespace poold

#endif  // POOLD_CORE_DIVISORS_H_
