// Compiles the stencils that only floats have, once per instruction set.
#include "core/kernels/stencil.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/float_stencils.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/stencil-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

StencilFinder ChooseHopefulStencils([[maybe_unused]] DataType dtype) {
  if constexpr (MaxOp<float>::kX86) {
    if (dtype == DataType::kFloat32) return StencilOf<ReducingBody, HopefulMaxOp<float>>;
  }
  return nullptr;
}

StencilFinder ChooseSumStencils() { return StencilOf<ReducingBody, SumOp<float>>; }

StencilFinder ChooseWinnerStencils([[maybe_unused]] bool hopeful) {
#if HWY_TARGET == HWY_SSE4
  return nullptr;  // as in max_stencils.cc
#elif HWY_ARCH_X86
  return hopeful ? StencilOf<WinnerBody, HopefulMaxOp<float>> : StencilOf<WinnerBody, MaxOp<float>>;
#else
  return StencilOf<WinnerBody, MaxOp<float>>;
#endif
}

#else

StencilFinder ChooseHopefulStencils(DataType /*dtype*/) { return nullptr; }
StencilFinder ChooseSumStencils() { return nullptr; }
StencilFinder ChooseWinnerStencils(bool /*hopeful*/) { return nullptr; }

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
StencilFinder Float32WinnerStencils(bool hopeful) {
  return HWY_DYNAMIC_DISPATCH(ChooseWinnerStencils)(hopeful);
}

}  // namespace poold::kernels
#endif
