// Compiles the loops for sums, once per lane type and instruction set.
#include "core/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/sum_reducers.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

const Reducer* ChooseSumReducer(Accumulator lane) {
  if (lane == Accumulator::kInt16) return VectorReducer<SumOp<int16_t>>();
  if (lane == Accumulator::kFloat) return VectorReducer<SumOp<float>>();
  return VectorReducer<SumOp<double>>();
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseSumReducer);
const Reducer* SumReducer(Accumulator lane) { return HWY_DYNAMIC_DISPATCH(ChooseSumReducer)(lane); }

}  // namespace poold::kernels
#endif
