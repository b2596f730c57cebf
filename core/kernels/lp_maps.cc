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

// For magnitudes. Zero, infinity and NaN stay as they are.
template <class D>
HWY_INLINE hn::Vec<D> Power(D d, hn::Vec<D> base, double exponent, int whole) {
  auto power = base;
  if (whole > 0) {
    for (int i = 1; i < whole; ++i) power = hn::Mul(power, base);
  } else {
    const auto log = hn::Mul(hn::Log(d, base), hn::Set(d, exponent));
    power = hn::Exp(d, hn::Clamp(log, hn::Set(d, -700.0), hn::Set(d, 700.0)));
  }
  power = hn::Max(power, hn::Set(d, std::numeric_limits<double>::min()));
  return hn::IfThenElse(hn::And(hn::Gt(base, hn::Zero(d)), hn::IsFinite(base)), power, base);
}

HWY_NOINLINE void RaiseInPlace(std::byte* magnitudes, int64_t count, double exponent) {
  constexpr double kMostProducts = 16;
  const int whole = exponent <= kMostProducts && exponent == std::floor(exponent)
                        ? static_cast<int>(exponent)
                        : 0;
  using Full = Vectors<double, kFullBytes<double>>;
  const int64_t bytes = count * int64_t{sizeof(double)};
  int64_t at = 0;
  for (; at + Full::kBytes <= bytes; at += Full::kBytes) {
    Full::Store(Power(Full::D(), Full::Load(magnitudes + at), exponent, whole), magnitudes + at);
  }
  if (at == bytes) return;
  std::byte last[Full::kBytes] = {};
  std::memcpy(last, magnitudes + at, bytes - at);
  Full::Store(Power(Full::D(), Full::Load(last), exponent, whole), last);
  std::memcpy(magnitudes + at, last, bytes - at);
}

template <typename T>
bool LiftPowers(const MapArgs& args) {
  Mapping<T, double, double, Magnitude>(args);
  RaiseInPlace(args.dst, args.count, args.parameter);
  return true;
}

template <typename T>
bool FinishRoots(const MapArgs& args) {
  int64_t doubts = 0;
  for (int64_t i = 0; i < args.count; ++i) doubts |= InRange()(Get<double>(args.src, i)) ? 0 : -1;
  RaiseInPlace(const_cast<std::byte*>(args.src), args.count, 1 / args.parameter);
  return Mapping<double, double, T, Unchanged, InRange>(args) && doubts == 0;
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

template <typename T, typename Sum, class Trusted>
Arithmetic FirstOrSecondPower(Accumulator lane, double p, Map promote) {
  return {.lift = p == 1 ? Mapping<T, Sum, Sum, Magnitude> : Mapping<T, Sum, Sum, Square>,
          .reducer = SumReducer(lane),
          .finish = p == 1 ? Mapping<Sum, Sum, T, Unchanged, Trusted>
                           : Mapping<Sum, Sum, T, SquareRoot, Trusted>,
          .promote = promote,
          .lift_cost = sizeof(Sum)};
}

template <typename T>
Arithmetic Lp(Accumulator lane, double p) {
  if (lane == Accumulator::kWide) {
    return {.lift = LiftLogarithms<T>,
            .reducer = LogSumReducer(),
            .finish = FinishLogarithms<T>,
            .lift_cost = 4096};
  }
  if (p != 1 && p != 2) {
    return {.lift = LiftPowers<T>,
            .reducer = SumReducer(lane),
            .finish = FinishRoots<T>,
            .promote = PromoteToLogarithms,
            .lift_cost = 128};
  }
  if constexpr (std::is_same_v<T, double>) {
    return FirstOrSecondPower<T, double, InRange>(lane, p, PromoteToLogarithms);
  } else if (lane == Accumulator::kFloat) {
    return FirstOrSecondPower<T, float, InRange>(lane, p, Widen<float, double, InRange>);
  } else {
    return FirstOrSecondPower<T, double, Always>(lane, p, nullptr);
  }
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
