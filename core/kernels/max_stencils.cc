// Compiles the stencils for max on the commonest types, once per instruction set.
#include "core/kernels/stencil.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/max_stencils.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/stencil-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {

StencilFinder ChooseMaxStencils([[maybe_unused]] DataType dtype) {
  // CPUs without AVX2 are too few to be worth the build time.
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_SSE4
  switch (dtype) {
    case DataType::kFloat32:
      return StencilOf<ReducingBody, MaxOp<float>>;
    case DataType::kInt8:
      return StencilOf<ReducingBody, MaxOp<int8_t>>;
    case DataType::kUint8:
      return StencilOf<ReducingBody, MaxOp<uint8_t>>;
    case DataType::kFloat16:
      return StencilOf<ReducingBody, HalfMaxOp<Float16>>;
    case DataType::kBFloat16:
      return StencilOf<ReducingBody, HalfMaxOp<BFloat16>>;
    default:
      break;
  }
#endif
  return nullptr;
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseMaxStencils);
StencilFinder MaxStencils(DataType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseMaxStencils)(dtype); }

}  // namespace poold::kernels
#endif
