#include "tests/support/compare.h"

#include <cmath>
#include <cstring>
#include <functional>

#include "absl/strings/str_format.h"
#include "poold/names.h"
#include "tests/support/elements.h"

namespace poold::test {
namespace {

// Judges an element whose bits differ from those wanted.
using Accepts = std::function<bool(int64_t offset, Real want, Real got)>;

bool AcceptsNothing(int64_t /*offset*/, Real /*want*/, Real /*got*/) { return false; }

std::string Coordinates(int64_t offset, Dims shape) {
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
    offset /= std::exchange(*size, offset % *size);
  }
  return FormatDims(shape);
}

std::string TensorMismatch(const char* field, const Tensor& want, const Tensor& got,
                           const Accepts& accepts) {
  if (want.desc() != got.desc()) {
    return absl::StrFormat("%s is %s, want %s", field, Describe(got.desc()), Describe(want.desc()));
  }
  const std::byte* wanted = want.data().data();
  const std::byte* actual = got.data().data();
  const int64_t count = want.desc().elements();
  const int64_t size = SizeOf(want.dtype());
  if (count == 0 || std::memcmp(wanted, actual, count * size) == 0) return "";
  std::string first;
  int64_t wrong = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::memcmp(wanted + i * size, actual + i * size, size) == 0) continue;
    const Real want_value = Load(want.dtype(), wanted, i);
    const Real got_value = Load(want.dtype(), actual, i);
    if (!accepts(i, want_value, got_value) && wrong++ == 0) {
      first = absl::StrFormat("%s%s is %.19g, want %.19g", field, Coordinates(i, want.shape()),
                              got_value, want_value);
    }
  }
  if (wrong == 0) return "";
  return absl::StrFormat("%s (%d of %s wrong)", first, wrong, FormatDims(want.shape()));
}

// A null `want` asks for a refusal.
std::string ResultMismatch(const Result* want, const absl::StatusOr<Result>& got,
                           const Accepts& accepts) {
  if (want == nullptr) {
    if (absl::IsInvalidArgument(got.status())) return "";
    return "want INVALID_ARGUMENT, got " + got.status().ToString();
  }
  if (!got.ok()) return "failed with " + got.status().ToString();
  if (want->indices.has_value() != got->indices.has_value()) {
    return want->indices ? "the indices are missing" : "there are indices, unasked";
  }
  std::string mismatch = TensorMismatch("y", want->y, got->y, accepts);
  if (!mismatch.empty() || !want->indices) return mismatch;
  return TensorMismatch("indices", *want->indices, *got->indices, AcceptsNothing);
}

bool InOrder(Real a, Real b) { return a < b || (a == b && (std::signbit(a) || !std::signbit(b))); }

}  // namespace

std::string Mismatch(const std::optional<Expected>& want, const absl::StatusOr<Result>& got) {
  if (!want) return ResultMismatch(nullptr, got, AcceptsNothing);
  const DataType dtype = want->least.dtype();
  const std::byte* least = want->least.data().data();
  const std::byte* most = want->most.data().data();
  return ResultMismatch(&want->result, got, [&](int64_t offset, Real exact, Real value) {
    if (std::isnan(exact)) return std::isnan(value);
    return InOrder(Load(dtype, least, offset), value) && InOrder(value, Load(dtype, most, offset));
  });
}

std::string MismatchWithReference(const Request& request, const absl::StatusOr<Result>& got) {
  return Mismatch(Reference(request), got);
}

std::string Mismatch(const ConformanceCase& want, const absl::StatusOr<Result>& got) {
  const auto accepts = [&](int64_t /*offset*/, Real wanted, Real value) {
    if (std::isnan(wanted)) return std::isnan(value);
    return !want.result->indices && std::isfinite(wanted) &&
           std::abs(value - wanted) <= want.atol + want.rtol * std::abs(wanted);
  };
  return ResultMismatch(want.result ? &*want.result : nullptr, got, accepts);
}

std::string BitMismatch(const Result& want, const absl::StatusOr<Result>& got) {
  return ResultMismatch(&want, got, AcceptsNothing);
}

}  // namespace poold::test
