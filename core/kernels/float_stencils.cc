// Compiles the stencils that only floats have, once per instruction set.
#include "core/kernels/stencil.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/float_stencils.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/stencil_bodies-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

StencilFinder ChooseHopefulStencils([[maybe_unused]] DataType dtype) {
  if constexpr (MaxOp<float>::kX86) {
    if (dtype == DataType::kFloat32)
      return StencilOf<ReducingBody, HopefulMaxOp<float>, Shape<5, 1, 1, false>>;
  }
  return nullptr;
}

StencilFinder ChooseSumStencils() {
  return StencilOf<ReducingBody, SumOp<float>, Shape<5, 1, 1, false>>;
}

StencilFinder ChooseWinnerStencils() {
  return StencilOf<WinnerBody, MaxOp<float>, Shape<2, 1, 1, false>>;
}

#else

StencilFinder ChooseHopefulStencils(DataType /*dtype*/) { return nullptr; }
StencilFinder ChooseSumStencils() { return nullptr; }
StencilFinder ChooseWinnerStencils() { return nullptr; }

#endif

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseHopefulStencils);
StencilFinder HopefulMaxStencils(DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseHopefulStencils)(dtype);
}

HWY_EXPORT(ChooseSumStencils);
StencilFinder Float32SumStencils() { return HWY_DYNAMIC_DISPATCH(ChooseSumStencils)(); }

HWY_EXPORT(ChooseWinnerStencils);
StencilFinder Float32WinnerStencils() { return HWY_DYNAMIC_DISPATCH(ChooseWinnerStencils)(); }

}  // namespace poold::kernels
#endif
