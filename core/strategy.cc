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
  kernels::Arithmetic exact = kernels::MaxArithmetic(dtype);
  const kernels::Arithmetic direct{.reducer = exact.reducer,
                                   .stencils = kernels::MaxStencils(dtype)};
  // A stencil makes its own keys, so then it must be the only pass.
  if (exact.lift == nullptr || IsOneStencil(ChoosePasses(space, direct))) exact = direct;
  if (const kernels::Reducer* hopeful = kernels::HopefulMaxReducer(dtype))
    return {{.reducer = hopeful, .stencils = kernels::HopefulMaxStencils(dtype)}, exact};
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
