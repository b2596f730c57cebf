#include "core/strategy.h"

namespace poold {
namespace {

using kernels::Accumulator;

// A float32 result must stay within 1e-6, which is 16 roundings, the final ones included.
bool FloatSumsSuffice(const Problem& problem, const Space& space) {
  if (problem.x.dtype == DataType::kFloat64 || space.largest_divisor > 0x1p100) return false;
  int roundings = space.largest_divisor > 0x1p24 ? 3 : 1;
  for (const Pass& pass : ChoosePasses(space, *kernels::SumReducer(Accumulator::kFloat))) {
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
  if ((p != 1 && p != 2) || problem.x.dtype == DataType::kFloat64) {
    return {in(Accumulator::kDouble), in(Accumulator::kWide), p};
  }
  if (FloatSumsSuffice(problem, space)) return {in(Accumulator::kFloat), in(Accumulator::kDouble)};
  return {in(Accumulator::kDouble)};
}

}  // namespace

Strategy ChooseStrategy(const Problem& problem, const Space& space) {
  if (problem.spec.op == Operation::kLp) return Lp(problem, space);
  if (problem.spec.op != Operation::kAverage) return {kernels::MaxArithmetic(problem.x.dtype)};
  return IsFloat(problem.x.dtype) ? FloatAverage(problem, space)
                                  : IntegerAverage(problem.x.dtype, space);
}

}  // namespace poold
