// Lifting and finishing for lp. A power of a nonzero element never rounds to zero, so the sums
// alone show whether underflow or overflow could have spoiled a result.
#include "core/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/lp_maps.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/convert-inl.h"
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {
namespace {

// Whether a sum of powers lies well inside its type's range. A float sum that is NaN may have
// overflowed (see Total); a double one holds a NaN element.
struct InRange {
  HWY_INLINE bool operator()(float sum) const {
    return static_cast<bool>((sum == 0) | ((sum > 0x1p-64F) & Finite()(sum)));
  }
  HWY_INLINE bool operator()(double sum) const {
    return !static_cast<bool>(((sum > 0) & (sum < 0x1p-930)) | (sum > 0x1p1000));
  }
};

struct Magnitude {
  template <typename Real>
  HWY_INLINE Real operator()(Real v, int64_t /*unused*/) const {
    return std::abs(v);
  }
};

struct Square {
  template <typename Real>
  HWY_INLINE Real operator()(Real v, int64_t /*unused*/) const {
    const Real least = v != 0 ? std::numeric_limits<Real>::min() : 0;
    return v * v < least ? least : v * v;
  }
};

struct SquareRoot {
  template <typename Real>
  HWY_INLINE Real operator()(Real v, int64_t /*unused*/) const {
    return std::sqrt(v);
  }
};

template <typename From, typename Value, typename To, class Apply, class Trusted = Always>
bool Mapping(const MapArgs& args) {
  return MapElements<From, Value, To>(args.src, args.dst, args.count, Apply(), Trusted());
}

// Doubles have the digits to spare for a plain logarithm.
template <class D>
HWY_INLINE hn::Vec<D> AnyPower(D d, hn::Vec<D> base, double exponent) {
  using Real = hn::TFromD<D>;
  if constexpr (std::is_same_v<Real, double>) {
    const auto log = hn::Mul(hn::Log(d, base), hn::Set(d, exponent));
    return hn::Exp(d, hn::Clamp(log, hn::Set(d, -700.0), hn::Set(d, 700.0)));
  } else {
    // Floats do not, so with base = m * 2^e, the whole part of exponent * e stays out of the sum.
    const hn::RebindToSigned<D> di;
    const auto bits = hn::BitCast(di, base);
    const auto e =
        hn::ShiftRight<23>(hn::Sub(bits, hn::Set(di, std::bit_cast<int32_t>(0.70710678F))));
    const auto m = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(e)));
    const auto leading =
        std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(exponent)) & ~0xFFFU);
    const auto exact = hn::Mul(hn::ConvertTo(d, e), hn::Set(d, leading));
    const auto whole = hn::Round(exact);
    const auto rest =
        hn::MulAdd(hn::ConvertTo(d, e), hn::Set(d, static_cast<float>(exponent - leading)),
                   hn::Sub(exact, whole));
    const auto power =
        hn::Exp(d, hn::MulAdd(hn::Log(d, m), hn::Set(d, static_cast<float>(exponent)),
                              hn::Mul(rest, hn::Set(d, 0.69314718F))));
    // In two steps, so that it overflows and underflows as it should.
    const auto n = hn::NearestInt(hn::Clamp(whole, hn::Set(d, -250.0F), hn::Set(d, 250.0F)));
    const auto scale = [&](auto by) POOLD_LAMBDA {
      return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(by, hn::Set(di, 127))));
    };
    return hn::Mul(hn::Mul(power, scale(hn::ShiftRight<1>(n))),
                   scale(hn::Sub(n, hn::ShiftRight<1>(n))));
  }
}

// Zero, infinity and NaN stay as they are.
template <typename Real>
HWY_NOINLINE void RaiseInPlace(std::byte* magnitudes, int64_t count, double exponent) {
  using Full = Vectors<Real, kFullBytes<Real>>;
  const typename Full::D d;
  constexpr double kMostProducts = 16;
  const int halves = exponent <= kMostProducts && 2 * exponent == std::floor(2 * exponent)
                         ? static_cast<int>(2 * exponent)
                         : 0;
  const auto raise = [&](std::byte* at) POOLD_LAMBDA {
    const auto base = Full::Load(at);
    auto power = halves == 0       ? AnyPower(d, base, exponent)
                 : halves % 2 == 1 ? hn::Sqrt(base)
                                   : base;
    for (int left = (halves - 1) / 2; left > 0; --left) power = hn::Mul(power, base);
    power = hn::Max(power, hn::Set(d, std::numeric_limits<Real>::min()));
    Full::Store(hn::IfThenElse(hn::And(hn::Gt(base, hn::Zero(d)), hn::IsFinite(base)), power, base),
                at);
  };
  const int64_t bytes = count * int64_t{sizeof(Real)};
  const int64_t whole = bytes - bytes % Full::kBytes;
  std::byte last[Full::kBytes] = {};
  std::memcpy(last, magnitudes + whole, bytes - whole);
  for (int64_t at = 0; at <= whole; at += Full::kBytes) raise(at < whole ? magnitudes + at : last);
  std::memcpy(magnitudes + whole, last, bytes - whole);
}

template <typename T, typename Sum>
bool LiftPowers(const MapArgs& args) {
  Mapping<T, Sum, Sum, Magnitude>(args);
  RaiseInPlace<Sum>(args.dst, args.count, args.parameter);
  return true;
}

template <typename T, typename Sum>
bool FinishRoots(const MapArgs& args) {
  SignedOfSize<sizeof(Sum)> doubts = 0;
  for (int64_t i = 0; i < args.count; ++i) doubts |= InRange()(Get<Sum>(args.src, i)) ? 0 : -1;
  RaiseInPlace<Sum>(const_cast<std::byte*>(args.src), args.count, 1 / args.parameter);
  return Mapping<Sum, Sum, T, Unchanged, InRange>(args) && doubts == 0;
}

bool PromoteToLogarithms(const MapArgs& args) {
  return MapElements<double, double, long double>(
      args.src, args.dst, args.count,
      [](long double sum, int64_t /*unused*/) { return std::log2(sum); }, InRange());
}

template <typename T>
bool LiftLogarithms(const MapArgs& args) {
  return MapElements<T, long double, long double>(
      args.src, args.dst, args.count,
      [&](long double v, int64_t /*unused*/) { return args.parameter * std::log2(std::abs(v)); },
      Always());
}

template <typename T>
bool FinishLogarithms(const MapArgs& args) {
  return MapElements<long double, long double, T>(
      args.src, args.dst, args.count,
      [&](long double log, int64_t /*unused*/) { return std::exp2(log / args.parameter); },
      Always());
}

template <typename T, typename Sum>
Arithmetic Powers(Accumulator lane, double p, Map promote) {
  const bool cheap = p == 1 || p == 2;
  return {.lift = p == 1   ? Mapping<T, Sum, Sum, Magnitude>
                  : p == 2 ? Mapping<T, Sum, Sum, Square>
                           : LiftPowers<T, Sum>,
          .reducer = SumReducer(lane),
          .finish = p == 1   ? Mapping<Sum, Sum, T, Unchanged, InRange>
                    : p == 2 ? Mapping<Sum, Sum, T, SquareRoot, InRange>
                             : FinishRoots<T, Sum>,
          .promote = promote,
          .lift_cost = int64_t{sizeof(Sum)} * (cheap ? 1 : 16),
          .stencils = std::is_same_v<Sum, float> ? Float32SumStencils() : nullptr};
}

template <typename T>
Arithmetic Lp(Accumulator lane, double p) {
  if (lane == Accumulator::kWide) {
    return {.lift = LiftLogarithms<T>,
            .reducer = LogSumReducer(),
            .finish = FinishLogarithms<T>,
            .lift_cost = 4096};
  }
  if constexpr (!std::is_same_v<T, double>) {
    if (lane == Accumulator::kFloat)
      return Powers<T, float>(lane, p, Widen<float, double, InRange>);
  }
  return Powers<T, double>(lane, p, PromoteToLogarithms);
}

}  // namespace

Arithmetic ChooseLp(DataType dtype, Accumulator lane, double p) {
  return VisitType(dtype, [&]<typename T>(T /*unused*/) -> Arithmetic {
    if constexpr (kIsFloat<T>) return Lp<T>(lane, p);
    return {};
  });
}

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

HWY_EXPORT(ChooseLp);
Arithmetic LpArithmetic(DataType dtype, Accumulator lane, double p) {
  return HWY_DYNAMIC_DISPATCH(ChooseLp)(dtype, lane, p);
}

}  // namespace poold::kernels
#endif
