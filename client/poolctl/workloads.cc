// Reads workload files: one JSON object per line.
#include "client/poolctl/workloads.h"

#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/errors.h"
#include "poold/shape.h"

namespace poold {
namespace {

using Json = nlohmann::json;

absl::Status WrongType(const Json& value, absl::string_view key, absl::string_view wanted) {
  if (value.is_structured()) return Invalid("%s is an %s; give %s", key, value.type_name(), wanted);
  if (!value.is_string()) return Invalid("%s is %s; give %s", key, value.dump(), wanted);
  return Invalid("%s is the string %s; give %s", key, Quote(value.get<std::string>()), wanted);
}

absl::Status Read(const Json& value, absl::string_view key, std::string& out) {
  if (!value.is_string()) return WrongType(value, key, "a string");
  out = value.get<std::string>();
  return absl::OkStatus();
}

absl::Status Read(const Json& value, absl::string_view key, bool& out) {
  if (!value.is_boolean() && value != 0 && value != 1) {
    return WrongType(value, key, "true or false");
  }
  out = value == true || value == 1;
  return absl::OkStatus();
}

absl::Status Read(const Json& value, absl::string_view key, double& out) {
  if (!value.is_number()) return WrongType(value, key, "a number");
  out = value.get<double>();
  return absl::OkStatus();
}

// Takes 3.0 too, which is how data frames write the integers of a column with gaps.
absl::Status Read(const Json& value, absl::string_view key, int64_t& out) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (!(std::abs(number) < 0x1p63) || std::trunc(number) != number) {
    return WrongType(value, key, "a whole number");
  }
  out = value.get<int64_t>();
  return absl::OkStatus();
}

absl::Status Read(const Json& value, absl::string_view key, Dims& out) {
  if (!value.is_array()) return Read(value, key, out.emplace_back());
  for (const Json& entry : value) {
    const std::string name = absl::StrCat(key, "[", out.size(), "]");
    POOLD_RETURN_IF_ERROR(Read(entry, name, out.emplace_back()));
  }
  return absl::OkStatus();
}

template <typename Enum>
std::enable_if_t<std::is_enum_v<Enum>, absl::Status> Read(const Json& value, absl::string_view key,
                                                          Enum& out) {
  std::string word;
  POOLD_RETURN_IF_ERROR(Read(value, key, word));
  POOLD_ASSIGN_OR_RETURN(out, ParseName<Enum>(word, key));
  return absl::OkStatus();
}

absl::Status Read(const Json& value, absl::string_view key, Window& out);

template <typename T>
absl::Status Read(const Json& value, absl::string_view key, std::optional<T>& out) {
  return Read(value, key, out.emplace());
}

// Reads the members of one object, and refuses those that nobody asked for.
class ObjectReader {
 public:
  ObjectReader(const Json& object, absl::string_view what) : object_(object) {
    if (!object.is_object()) status_ = WrongType(object, what, "an object");
  }

  // Leaves `out` as it is if the member is absent or null.
  template <typename T>
  ObjectReader& Optional(const char* key, T& out) {
    known_.emplace_back(key);
    if (Has(key)) status_.Update(Read(object_[key], key, out));
    return *this;
  }

  template <typename T>
  ObjectReader& Required(const char* key, T& out) {
    if (!Has(key)) status_.Update(Invalid("%s is missing", key));
    return Optional(key, out);
  }

  // An unknown key comes first: it is often the misspelling of a missing one.
  absl::Status Finish() const {
    if (!object_.is_object()) return status_;
    for (const auto& member : object_.items()) {
      if (std::find(known_.begin(), known_.end(), member.key()) == known_.end()) {
        return Invalid("the key %s is unknown; use %s", Quote(member.key()),
                       absl::StrJoin(known_, ", "));
      }
    }
    return status_;
  }

 private:
  bool Has(const char* key) const { return object_.contains(key) && !object_[key].is_null(); }

  const Json& object_;
  std::vector<std::string> known_;
  absl::Status status_;
};

absl::Status Read(const Json& value, absl::string_view key, Window& out) {
  return ObjectReader(value, key)
      .Required("kernel", out.kernel)
      .Optional("strides", out.strides)
      .Optional("dilations", out.dilations)
      .Optional("pads_before", out.pads_before)
      .Optional("pads_after", out.pads_after)
      .Optional("auto_pad", out.auto_pad)
      .Optional("ceil_mode", out.ceil_mode)
      .Finish();
}

absl::Status ParseLine(absl::string_view line, Workload& workload) {
  Json object;
  try {
    object = Json::parse(line.begin(), line.end());
  } catch (const Json::parse_error& error) {
    return Invalid(
        "the JSON goes wrong at column %d, near %s; write one whole object per line, in UTF-8",
        error.byte,
        Quote(line.substr(0, error.byte).substr(std::max<size_t>(error.byte, 20) - 20)));
  } catch (const Json::out_of_range&) {
    return Invalid("a number is too large");
  }
  PoolSpec& spec = workload.spec;
  std::optional<Window> window;
  std::optional<Dims> adaptive;
  bool global = false;
  POOLD_RETURN_IF_ERROR(ObjectReader(object, "the line")
                            .Optional("name", workload.name)
                            .Required("op", spec.op)
                            .Required("dtype", workload.x.dtype)
                            .Required("layout", spec.layout)
                            .Required("shape", workload.x.shape)
                            .Optional("window", window)
                            .Optional("global", global)
                            .Optional("adaptive", adaptive)
                            .Optional("indices", spec.indices)
                            .Optional("count_include_pad", spec.count_include_pad)
                            .Optional("divisor_override", spec.divisor_override)
                            .Optional("p", spec.p)
                            .Optional("output_shape", spec.output_shape)
                            .Finish());
  if (int{window.has_value()} + int{global} + int{adaptive.has_value()} > 1) {
    return Invalid("give only one of window, global and adaptive");
  }
  if (window) spec.window = *window;
  if (global) spec.window.emplace<GlobalWindow>();
  if (adaptive) spec.window = AdaptiveWindow{*adaptive};
  BroadcastLists(std::ssize(workload.x.shape) - 2, spec);
  return InferShape(spec, workload.x).status();
}

}  // namespace

absl::StatusOr<std::vector<Workload>> ReadWorkloads(const std::string& path) {
  std::ifstream file(path);
  std::vector<Workload> workloads;
  std::map<std::string, int> line_of_name;
  std::string text;
  for (int number = 1; std::getline(file, text); ++number) {
    const absl::string_view line =
        absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
    if (line.empty()) continue;
    Workload workload{.name = absl::StrCat("line ", number)};
    if (const absl::Status status = ParseLine(line, workload); !status.ok()) {
      return Invalid("%s, line %d: %s", path, number, status.message());
    }
    if (const auto [first, added] = line_of_name.emplace(workload.name, number); !added) {
      return Invalid("%s, line %d: line %d has the name %s too; rename one", path, number,
                     first->second, Quote(workload.name));
    }
    workloads.push_back(std::move(workload));
  }
  if (!file.eof()) return Invalid("cannot read %s: %s", path, std::strerror(errno));
  if (workloads.empty()) return Invalid("%s holds no workloads; write one per line", path);
  return workloads;
}

}  // namespace poold
