// max_unpool: checks each index and puts its value there.
#ifndef POOLD_CORE_UNPOOL_H_
#define POOLD_CORE_UNPOOL_H_

#include "absl/status/status.h"
#include "core/bands.h"
#include "core/numbering.h"
#include "core/operands.h"

namespace poold {

// Immutable. An index may point anywhere in its plane, but nearly always points close by. So a task
// places its own rows of x in its own band, and a second phase repairs what strayed across bands.
// Each index is checked as it is used, so indices that change meanwhile cannot reach outside y.
class Unpool {
 public:
  explicit Unpool(const Problem& problem);

  int64_t tasks() const { return bands_.tasks(); }
  absl::Status RunTask(int64_t task, const Operands& operands) const;

  int64_t repairs() const { return bands_.per_item > 1 ? tasks() : 0; }
  absl::Status RunRepair(int64_t task, const Operands& operands) const;

  int64_t workspace_bytes() const;

 private:
  // What lies between an index and its place: nothing, other channels, or reversed axes.
  enum class Decoding { kPlain, kInterleaved, kColumnMajor };
  // Places the elements `sources` of x that land in `owned`, and widens `reach` to at least all
  // their targets. The result is zeroed from `zeroed` on as far as they need, and that moves on.
  absl::Status Place(const Operands& operands, Range sources, Range owned, int64_t& zeroed,
                     Range& reach) const;
  template <typename Bits, Decoding kDecoding>
  absl::Status PlaceAs(const Operands& operands, Range sources, Range owned, int64_t& zeroed,
                       Range& reach) const;
  absl::Status BadIndex(int64_t element, int64_t index, int64_t first) const;
  Range OwnedBy(int64_t task) const;
  Range PartOf(int64_t task, int64_t part) const;

  Bands bands_;
  Numbering numbering_;
  IndexConvention convention_;
  std::array<int64_t, kMaxSpatialAxes> sizes_;
  int64_t channels_;
  int64_t element_bytes_;
  int64_t position_weight_;  // from one element of a plane to the next, unless column-major
};

}  // namespace poold

#endif  // POOLD_CORE_UNPOOL_H_
