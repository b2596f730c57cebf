// Making and passing on a status.
#ifndef POOLD_CORE_ERRORS_H_
#define POOLD_CORE_ERRORS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "poold/names.h"

#define POOLD_RETURN_IF_ERROR(expression)                             \
  if (absl::Status poold_status = (expression); !poold_status.ok()) { \
    return poold_status;                                              \
  }                                                                   \
  static_assert(true)

#define POOLD_JOIN_TOKENS(a, b) a##b
#define POOLD_JOIN(a, b) POOLD_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define POOLD_UNWRAP(keyword, holder, target, expression) \
  auto holder = (expression);                             \
  if (!holder.ok()) keyword std::move(holder).status();   \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)
#define POOLD_ASSIGN_OR_RETURN(target, expression) \
  POOLD_UNWRAP(return, POOLD_JOIN(poold_or_, __LINE__), target, expression)

namespace poold {

template <typename... Args>
absl::Status Invalid(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError(absl::StrFormat(format, args...));
}

// Refuses an enum that is unset or unknown. The field's name is `prefix` and then `suffix`.
template <typename Enum>
absl::Status CheckEnum(Enum value, absl::string_view prefix, absl::string_view suffix = "") {
  const auto number = static_cast<int>(value);
  if (number >= 1 && number <= std::ssize(Names<Enum>())) return absl::OkStatus();
  return Invalid("%s%s is %s; set it to one of %s", prefix, suffix,
                 number == 0 ? "unspecified" : absl::StrFormat("the unknown value %d", number),
                 absl::StrJoin(Names<Enum>(), ", "));
}

}  // namespace poold

#endif  // POOLD_CORE_ERRORS_H_
