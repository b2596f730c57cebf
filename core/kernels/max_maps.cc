// Lifting and finishing for max: integer keys that sort like 16-bit floats, and keys that carry
// their position, so that a plain integer max finds the winner in any order of passes.
#include <bit>
#include <cmath>

#include "core/kernels/elements.h"
#include "core/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/max_maps.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "core/kernels/ops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace poold::kernels::HWY_NAMESPACE {
namespace {

template <typename T, bool kToKeys>
bool MapHalfKeys(const MapArgs& args) {
  const std::byte* const src = args.src;
  std::byte* const dst = args.dst;
  const int64_t bytes = args.count * int64_t{sizeof(T)};
  int64_t at = 0;
  const auto map = [&]<class Op>(Op /*unused*/) POOLD_LAMBDA {
    for (; at + Op::kBytes <= bytes; at += Op::kBytes) {
      kToKeys ? Op::Keys::Store(Op::Load(src + at), dst + at)
              : Op::Store(Op::Keys::Load(src + at), dst + at);
    }
  };
  map(HalfMaxOp<T>());
  map(HalfMaxOp<T, sizeof(T)>());
  return true;
}

// A winner's key is two `Half`s. The upper one is the value's rank: zeros tie, and NaNs tie above
// all else. The lower one is the position, counted down so that the first wins but counted up for
// NaN, and below that a float's sign.
template <typename T, typename Half>
struct WinnerKeys {
  using Low = std::make_unsigned_t<Half>;
  using Bits = SignedOfSize<sizeof(T)>;
  static constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  static constexpr Low kCountDown = static_cast<Low>(~Low{1});
  // Centres uint16 in 16 signed bits.
  static constexpr Half kBias = std::is_same_v<T, uint16_t> ? INT16_MIN : 0;

  static bool Lift(const MapArgs& args) {
    const std::byte* HWY_RESTRICT src = args.src;
    std::byte* HWY_RESTRICT dst = args.dst;
    auto position = static_cast<Low>(args.position * 2);
    for (int64_t i = 0, count = args.count; i < count; ++i, position += 2) {
      if constexpr (kIsFloat<T>) {
        const auto bits = Get<Bits>(src, i);
        const Half magnitude = bits & kMagnitude;
        const bool nan = magnitude > static_cast<Half>(kInfinityBits<T>);
        Put<Low>(dst, 2 * i, (nan ? position : position ^ kCountDown) | (bits < 0 ? 1 : 0));
        Put<Half>(dst, 2 * i + 1, nan ? kMagnitude : bits < 0 ? -magnitude : magnitude);
      } else {
        Put<Low>(dst, 2 * i, position ^ kCountDown);
        Put<Half>(dst, 2 * i + 1, static_cast<Half>(Get<T>(src, i) + kBias));
      }
    }
    return true;
  }

  static bool Finish(const MapArgs& args) {
    const std::byte* HWY_RESTRICT src = args.src;
    std::byte* HWY_RESTRICT dst = args.dst;
    std::byte* HWY_RESTRICT winners = args.winners;
    const int64_t origin = args.position;
    for (int64_t i = 0, count = args.count; i < count; ++i) {
      const auto low = Get<Low>(src, 2 * i);
      const auto rank = Get<Half>(src, 2 * i + 1);
      const bool nan = kIsFloat<T> && rank == kMagnitude;
      const auto position = static_cast<Low>(static_cast<Low>(nan ? low : low ^ kCountDown) >> 1);
      Put<int64_t>(winners, i, origin + static_cast<int64_t>(position));
      if constexpr (kIsFloat<T>) {
        const auto sign = static_cast<Bits>((low & 1) != 0 ? ~kMagnitude : 0);
        Put<Bits>(dst, i, static_cast<Bits>((rank < 0 ? -rank : rank) | sign));
      } else {
        Put<T>(dst, i, static_cast<T>(rank - kBias));
      }
    }
    return true;
  }

  static Arithmetic With(const Reducer* reducer) {
    return {.lift = Lift, .reducer = reducer, .finish = Finish, .lift_cost = 4 * sizeof(Half)};
  }
};

// Doubles hold these integers exactly, and unlike int64 they multiply quickly on every target.
template <int kDigits>
void RenumberDigits(std::byte* HWY_RESTRICT offsets, int64_t count, std::span<const Digit> given) {
  constexpr double kIntegerShift = 0x1p52;
  constexpr auto kShiftBits = std::bit_cast<int64_t>(kIntegerShift);
  Digit digits[kDigits];
  double inverses[kDigits];
  for (int d = 0; d < kDigits; ++d) {
    digits[d] = given[d];
    inverses[d] = 1 / given[d].place;
  }
  for (int64_t i = 0; i < count; ++i) {
    double rest = std::bit_cast<double>(Get<int64_t>(offsets, i) | kShiftBits) - kIntegerShift;
    double index = kIntegerShift;
#pragma GCC unroll 4
    for (int d = 0; d + 1 < kDigits; ++d) {
      const double digit = __builtin_floor((rest + 0.5) * inverses[d]);
      rest -= digit * digits[d].place;
      index += digit * digits[d].weight;
    }
    index += rest * digits[kDigits - 1].weight;
    Put<int64_t>(offsets, i, std::bit_cast<int64_t>(index) - kShiftBits);
  }
}

void RenumberOffsets(std::byte* offsets, int64_t count, std::span<const Digit> digits) {
  constexpr Renumber kByCount[] = {RenumberDigits<1>, RenumberDigits<2>, RenumberDigits<3>,
                                   RenumberDigits<4>, RenumberDigits<5>};
  kByCount[digits.size() - 1](offsets, count, digits);
}

}  // namespace

Arithmetic ChooseMax(DataType dtype) {
  return VisitType(dtype, [&]<typename T>(T /*unused*/) -> Arithmetic {
    if constexpr (kIsHalf<T>) {
      return {.lift = MapHalfKeys<T, true>,
              .reducer = MaxReducer(DataType::kInt16),
              .finish = MapHalfKeys<T, false>,
              .lift_cost = 2,
              .lifting_fold = LiftingMax(dtype)};
    }
    return {.reducer = MaxReducer(dtype)};
  });
}

Arithmetic ChooseWinner(DataType dtype, int64_t key_bytes) {
  return VisitType(dtype, [&]<typename T>(T /*unused*/) {
    if constexpr (sizeof(T) <= 2) {
      if (key_bytes == 4) return WinnerKeys<T, int16_t>::With(MaxReducer(DataType::kInt32));
    }
    if constexpr (sizeof(T) <= 4) {
      if (key_bytes == 8) return WinnerKeys<T, int32_t>::With(MaxReducer(DataType::kInt64));
    }
    return WinnerKeys<T, int64_t>::With(Int128MaxReducer());
  });
}

Renumber ChooseRenumber() { return RenumberOffsets; }

}  // namespace poold::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::kernels {

static_assert(std::endian::native == std::endian::little);

HWY_EXPORT(ChooseMax);
Arithmetic MaxArithmetic(DataType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseMax)(dtype); }

HWY_EXPORT(ChooseWinner);
Arithmetic WinnerArithmetic(DataType dtype, int64_t key_bytes) {
  return HWY_DYNAMIC_DISPATCH(ChooseWinner)(dtype, key_bytes);
}

HWY_EXPORT(ChooseRenumber);
Renumber RenumberKernel() { return HWY_DYNAMIC_DISPATCH(ChooseRenumber)(); }

}  // namespace poold::kernels
#endif
