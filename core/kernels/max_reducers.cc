// Compiles the loops for max, once per lane type and instruction set.
#include "core/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/max_reducers.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

const Reducer* ChooseMaxReducer(DataType lane) {
  return VisitType(lane, []<typename T>(T /*unused*/) -> const Reducer* {
    if constexpr (std::is_arithmetic_v<T>) return VectorReducer<MaxOp<T>>();
    return nullptr;
  });
}

const char* ChosenTargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseMaxReducer);
const Reducer* MaxReducer(DataType lane) { return HWY_DYNAMIC_DISPATCH(ChooseMaxReducer)(lane); }

HWY_EXPORT(ChosenTargetName);
const char* TargetName() { return HWY_DYNAMIC_DISPATCH(ChosenTargetName)(); }

}  // namespace poold::kernels
#endif
