// Lifting and finishing for average.
#include "core/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/average_maps.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {
namespace {

// Rounds to nearest, ties to even. Requires a magnitude below a quarter of the mantissa's range.
template <typename Real>
HWY_INLINE auto RoundToInteger(Real v) {
  using Integer = SignedOfSize<sizeof(Real)>;
  constexpr Real kShift = 1.5 / std::numeric_limits<Real>::epsilon();
  return std::bit_cast<Integer>(v + kShift) - std::bit_cast<Integer>(kShift);
}

template <typename T>
bool LiftSmallIntegers(const MapArgs& args) {
  const double limit = args.parameter;
  if (limit > std::ldexp(1.0, 8 * sizeof(T))) return Widen<T, double>(args);
  return MapElements<T, double, double>(args.src, args.dst, args.count, Unchanged(),
                                        [=](double v) POOLD_LAMBDA { return std::abs(v) < limit; });
}

// Divides 16-bit sums by 2^bits, to nearest with ties to even, without leaving 16-bit lanes.
template <typename T>
bool ShiftRounding(const MapArgs& args, int bits) {
  const auto below_half = static_cast<int16_t>((1 << (bits - 1)) - 1);
  const auto unit = static_cast<int16_t>(1 << bits);
  const auto inverse = static_cast<int16_t>(1 << (16 - bits));
  return MapElements<int16_t, int16_t, T>(
      args.src, args.dst, args.count,
      [=](int16_t sum, int64_t /*unused*/) POOLD_LAMBDA {
        const auto raised = static_cast<int16_t>(sum + below_half + ((sum & unit) != 0 ? 1 : 0));
        return static_cast<int16_t>(raised * inverse >> 16);
      },
      Always());
}

// The planner keeps integer sums so small that the rounded quotient of floats is the exact one.
template <typename T, typename Sum, class Trusted>
bool Divide(const MapArgs& args) {
  using Real = std::conditional_t<std::is_integral_v<Sum>, float, Sum>;
  using Divisor = std::conditional_t<sizeof(Sum) <= 4, float, double>;
  const auto map = [&](auto quotient) POOLD_LAMBDA {
    const auto result = [=](Real sum, int64_t i) POOLD_LAMBDA {
      if constexpr (kIsFloat<T>) {
        return quotient(sum, i);
      } else {
        return RoundToInteger(quotient(sum, i));
      }
    };
    return MapElements<Sum, Real, T>(args.src, args.dst, args.count, result, Trusted());
  };
  if (const std::byte* divisors = args.divisors; divisors != nullptr) {
    return map([=](Real sum, int64_t i) POOLD_LAMBDA { return sum / Get<Divisor>(divisors, i); });
  }
  const auto divisor = static_cast<Real>(args.divisor);
  const bool power_of_two = (std::bit_cast<uint64_t>(args.divisor) << 12) == 0;
  if constexpr (std::is_same_v<Sum, int16_t>) {
    if (power_of_two && divisor >= 4 && divisor <= 128)
      return ShiftRounding<T>(args, std::ilogb(divisor));
  }
  if (const Real inverse = 1 / divisor; power_of_two) {
    return map([=](Real sum, int64_t /*unused*/) POOLD_LAMBDA { return sum * inverse; });
  }
  if constexpr (kHasFmaAndFloat16 && std::is_same_v<Real, float>) {
    // One step of correction makes the product what division gives, in half the time.
    return map([=, inverse = 1 / divisor](Real sum, int64_t /*unused*/) POOLD_LAMBDA {
      const Real estimate = sum * inverse;
      return __builtin_fmaf(__builtin_fmaf(-estimate, divisor, sum), inverse, estimate);
    });
  }
  return map([=](Real sum, int64_t /*unused*/) POOLD_LAMBDA { return sum / divisor; });
}

template <typename T>
bool DivideInt128(const MapArgs& args) {
  for (int64_t i = 0; i < args.count; ++i) {
    const auto sum = Get<Int128>(args.src, i);
    const auto divisor = static_cast<int64_t>(
        args.divisors != nullptr ? Get<double>(args.divisors, i) : args.divisor);
    const Int128 magnitude = sum < 0 ? -sum : sum;
    Int128 quotient = magnitude / divisor;
    const auto twice_rest = static_cast<int64_t>(magnitude - quotient * divisor) * 2;
    quotient += twice_rest + (quotient & 1) > divisor ? 1 : 0;
    Put(args.dst, i, static_cast<T>(sum < 0 ? -quotient : quotient));
  }
  return true;
}

// `Safer` is the accumulator that takes over when a sum is not `Trusted`.
template <typename T, typename Sum, class Trusted = Always, typename Safer = Sum>
Arithmetic Summing(const Reducer* reducer) {
  Arithmetic arithmetic{.reducer = reducer, .finish = Divide<T, Sum, Trusted>};
  if constexpr (!std::is_same_v<T, Sum>) {
    arithmetic.lift = Widen<T, Sum>;
    arithmetic.lift_cost = sizeof(Sum);
  }
  if constexpr (std::is_same_v<Sum, float>) arithmetic.stencils = Float32SumStencils();
  if constexpr (!std::is_same_v<Sum, Safer>) arithmetic.promote = Widen<Sum, Safer, Trusted>;
  return arithmetic;
}

template <typename T>
Arithmetic FloatAverage(Accumulator lane) {
  if constexpr (std::is_same_v<T, double>) {
    if (lane == Accumulator::kWide) return Summing<T, long double>(LongDoubleSumReducer());
    return Summing<T, double, Finite, long double>(SumReducer(lane));
  } else {
    if (lane == Accumulator::kFloat) return Summing<T, float, Finite, double>(SumReducer(lane));
    return Summing<T, double>(SumReducer(lane));
  }
}

template <typename T>
Arithmetic IntegerAverage(Accumulator lane) {
  if constexpr (sizeof(T) == 1) {
    if (lane == Accumulator::kInt16) return Summing<T, int16_t>(SumReducer(lane));
  }
  if constexpr (sizeof(T) <= 2) {
    if (lane == Accumulator::kFloat) return Summing<T, float>(SumReducer(lane));
  }
  if (lane == Accumulator::kWide) {
    return {.lift = Widen<T, Int128>,
            .reducer = Int128SumReducer(),
            .finish = DivideInt128<T>,
            .lift_cost = 64};
  }
  Arithmetic arithmetic = Summing<T, double, Always, Int128>(SumReducer(lane));
  arithmetic.lift = LiftSmallIntegers<T>;
  return arithmetic;
}

}  // namespace

Arithmetic ChooseAverage(DataType dtype, Accumulator lane) {
  Arithmetic arithmetic = VisitType(dtype, [&]<typename T>(T /*unused*/) {
    if constexpr (kIsFloat<T>) {
      return FloatAverage<T>(lane);
    } else {
      return IntegerAverage<T>(lane);
    }
  });
  arithmetic.lifting_fold = LiftingSum(dtype, lane);
  return arithmetic;
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseAverage);
Arithmetic AverageArithmetic(DataType dtype, Accumulator lane) {
  return HWY_DYNAMIC_DISPATCH(ChooseAverage)(dtype, lane);
}

}  // namespace poold::kernels
#endif
