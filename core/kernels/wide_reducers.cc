// Runs the ordinary loops on scalars that are wider than any vector lane.
#include <cmath>

#include "core/kernels/fold-inl.h"

namespace poold::kernels {
namespace {

template <class Self, typename Scalar>
struct ScalarOp {
  using T = Scalar;
  using V = Scalar;
  static constexpr int64_t kBytes = sizeof(T);
  static constexpr bool kIdempotent = false;
  static constexpr bool kHopeful = false;
  static constexpr int64_t kGrowth = 1;
  static constexpr bool kCompensated = false;

  static V Load(const std::byte* from) {
    V v;
    std::memcpy(&v, from, sizeof(v));
    return v;
  }
  static void Store(V v, std::byte* to) { std::memcpy(to, &v, sizeof(v)); }
  static V Identity() { return Self::kIdentity; }
  static V Combine(V a, V b) { return Self::Apply(a, b); }
  static V Combine(V a, V b, V c) { return Self::Apply(Self::Apply(a, b), c); }
};

struct Int128Max : ScalarOp<Int128Max, Int128> {
  static constexpr bool kIdempotent = true;
  static constexpr T kIdentity = -(Int128{1} << 126) * 2;
  static T Apply(T a, T b) { return std::max(a, b); }
};

template <typename T>
struct Sum : ScalarOp<Sum<T>, T> {
  static constexpr T kIdentity = 0;
  static T Apply(T a, T b) { return a + b; }
};

// Adds numbers that are held as logarithms, so that no power can leave the range.
struct LogSum : ScalarOp<LogSum, long double> {
  static constexpr T kIdentity = -std::numeric_limits<T>::infinity();
  HWY_NOINLINE static T Apply(T a, T b) {
    if (std::isnan(a) || std::isnan(b)) return a + b;
    const T larger = std::max(a, b);
    const T gap = std::min(a, b) - larger;
    return gap > -80 ? larger + std::log2(1 + std::exp2(gap)) : larger;
  }
};

template <class Op>
const Reducer* ScalarReducer() {
  static const Reducer reducer = HWY_NAMESPACE::BasicReducer<Op>();
  return &reducer;
}

}  // namespace

const Reducer* Int128MaxReducer() { return ScalarReducer<Int128Max>(); }
const Reducer* Int128SumReducer() { return ScalarReducer<Sum<Int128>>(); }
const Reducer* LongDoubleSumReducer() { return ScalarReducer<Sum<long double>>(); }
const Reducer* LogSumReducer() { return ScalarReducer<LogSum>(); }

}  // namespace poold::kernels
