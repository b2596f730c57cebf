// Compiles the stencils for the commonest lane types, once per instruction set.
#include "core/kernels/stencil.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/stencils.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/stencil_bodies-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

Stencil ChooseFindStencil([[maybe_unused]] StencilKind kind,
                          [[maybe_unused]] const StencilShape& shape) {
#if HWY_TARGET != HWY_SCALAR
  switch (kind) {
    case StencilKind::kHopefulMaxFloat:
      return StencilOf<ReducingBody, HopefulMaxOp>(shape);
    case StencilKind::kMaxFloat:
      return StencilOf<ReducingBody, MaxOp<float>>(shape);
    case StencilKind::kMaxInt8:
      return StencilOf<ReducingBody, MaxOp<int8_t>>(shape);
    case StencilKind::kMaxUint8:
      return StencilOf<ReducingBody, MaxOp<uint8_t>>(shape);
    case StencilKind::kMaxFloat16:
      return StencilOf<ReducingBody, HalfMaxOp<Float16>>(shape);
    case StencilKind::kMaxBFloat16:
      return StencilOf<ReducingBody, HalfMaxOp<BFloat16>>(shape);
    case StencilKind::kSumFloat:
      return StencilOf<ReducingBody, SumOp<float>, Shape<3, 1, 1, false>>(shape);
    case StencilKind::kWinnerFloat:
      return StencilOf<WinnerBody, MaxOp<float>, Shape<2, 1, 1, false>, Shape<3, 1, 1, false>>(
          shape);
    case StencilKind::kNone:
      break;
  }
#endif
  return nullptr;
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseFindStencil);
Stencil FindStencil(StencilKind kind, const StencilShape& shape) {
  return HWY_DYNAMIC_DISPATCH(ChooseFindStencil)(kind, shape);
}

}  // namespace poold::kernels
#endif
