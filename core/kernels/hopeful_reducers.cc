// Compiles the loops for a float max that leaves NaN to a NanWatch, once per instruction set.
#include <array>

#include "core/kernels/kernels.h"
#include "core/kernels/nan_watch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/hopeful_reducers.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

// Emulators may leave the flag out, so it is tried once.
template <typename T>
const Reducer* WatchedReducer() {
  static const Reducer* const watched = []() -> const Reducer* {
    const Reducer* reducer = VectorReducer<HopefulMaxOp<T>>();
    std::array<T, 3> lanes{std::numeric_limits<T>::quiet_NaN()};
    auto* const bytes = reinterpret_cast<std::byte*>(lanes.data());
    const NanWatch watch;
    reducer->fold({bytes, bytes + 2 * sizeof(T), {}, {}, sizeof(T)}, {}, {2, sizeof(T)});
    return NanWatch::SawNan() ? reducer : nullptr;
  }();
  return watched;
}

const Reducer* ChooseHopefulReducer([[maybe_unused]] DataType lane) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  if (lane == DataType::kFloat32) return WatchedReducer<float>();
  if (lane == DataType::kFloat64) return WatchedReducer<double>();
#endif
  return nullptr;
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseHopefulReducer);
const Reducer* HopefulMaxReducer(DataType lane) {
  return HWY_DYNAMIC_DISPATCH(ChooseHopefulReducer)(lane);
}

}  // namespace poold::kernels
#endif
