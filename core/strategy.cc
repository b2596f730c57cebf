#include "core/strategy.h"

namespace poold {
namespace {

using kernels::Accumulator;

// A float32 result must stay within 1e-6, which is 16 roundings, the final ones included.
bool FloatSumsSuffice(const Problem& problem, const Space& space, int other_roundings = 0) {
  if (problem.x.dtype == DataType::kFloat64 || space.largest_divisor > 0x1p100) return false;
  int roundings = other_roundings + (space.largest_divisor > 0x1p24 ? 3 : 1);
  for (const Pass& pass :
       ChoosePasses(space, kernels::AverageArithmetic(DataType::kFloat32, Accumulator::kFloat))) {
    roundings += pass.roundings;
  }
  return roundings <= 16;
}

// A quotient of floats rounds to the right integer while twice the largest element times the
// divisor fits in the mantissa.
Strategy IntegerAverage(DataType dtype, const Space& space) {
  const double largest_sum = space.largest_divisor * (SizeOf(dtype) == 1 ? 0x1p8 : 0x1p16);
  if (SizeOf(dtype) == 1 && largest_sum <= 0x1p15) {
    return {kernels::AverageArithmetic(dtype, Accumulator::kInt16)};
  }
  if (SizeOf(dtype) <= 2 && largest_sum <= 0x1p23) {
    return {kernels::AverageArithmetic(dtype, Accumulator::kFloat)};
  }
  return {kernels::AverageArithmetic(dtype, Accumulator::kDouble),
          kernels::AverageArithmetic(dtype, Accumulator::kWide), 0x1p51 / space.largest_divisor};
}

Strategy FloatAverage(const Problem& problem, const Space& space) {
  const auto in = [&](Accumulator lane) {
    return kernels::AverageArithmetic(problem.x.dtype, lane);
  };
  if (problem.x.dtype == DataType::kFloat64)
    return {in(Accumulator::kDouble), in(Accumulator::kWide)};
  if (FloatSumsSuffice(problem, space)) return {in(Accumulator::kFloat), in(Accumulator::kDouble)};
  return {in(Accumulator::kDouble)};
}

Strategy Lp(const Problem& problem, const Space& space) {
  const double p = problem.spec.p.value_or(2);
  const auto in = [&](Accumulator lane) { return kernels::LpArithmetic(problem.x.dtype, lane, p); };
  // The root multiplies the sum's error by 1/p.
  if (p < 0.01) return {in(Accumulator::kWide), std::nullopt, p};
  // Up to the sixth power, no float32 leaves the range of doubles.
  if (p < 1 || p > 6 || problem.x.dtype == DataType::kFloat64) {
    return {in(Accumulator::kDouble), in(Accumulator::kWide), p};
  }
  if (FloatSumsSuffice(problem, space, p == 1 || p == 2 ? 0 : 6))
    return {in(Accumulator::kFloat), in(Accumulator::kDouble), p};
  return {in(Accumulator::kDouble), std::nullopt, p};
}

Strategy Max(DataType dtype, const Space& space) {
  using kernels::StencilKind;
  kernels::Arithmetic exact = kernels::MaxArithmetic(dtype);
  const auto with = [](kernels::Arithmetic arithmetic, StencilKind stencils) {
    arithmetic.stencils = stencils;
    return arithmetic;
  };
  if (dtype == DataType::kFloat32) {
    const kernels::Arithmetic hopeful = with(exact, StencilKind::kHopefulMaxFloat);
    if (ChoosePasses(space, hopeful).back().hopeful)
      return {hopeful, with(exact, StencilKind::kMaxFloat)};
  } else if (SizeOf(dtype) == 1) {
    return {with(exact, dtype == DataType::kInt8 ? StencilKind::kMaxInt8 : StencilKind::kMaxUint8)};
  } else if (exact.lift != nullptr) {
    // These stencils make their own keys, so they must be the only pass.
    const kernels::Arithmetic direct =
        with({.reducer = exact.reducer},
             dtype == DataType::kFloat16 ? StencilKind::kMaxFloat16 : StencilKind::kMaxBFloat16);
    if (IsOneStencil(ChoosePasses(space, direct))) return {direct};
  }
  return {exact};
}

}  // namespace

Strategy ChooseStrategy(const Problem& problem, const Space& space) {
  if (problem.spec.op == Operation::kLp) return Lp(problem, space);
  if (problem.spec.op != Operation::kAverage) return Max(problem.x.dtype, space);
  return IsFloat(problem.x.dtype) ? FloatAverage(problem, space)
                                  : IntegerAverage(problem.x.dtype, space);
}

}  // namespace poold
