#include "client/poolctl/npy_header.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/errors.h"

namespace poold::ctl {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";

// Errors below are phrased to follow the file's name.

absl::Status NotNpy(absl::string_view start) {
  if (start.empty()) return Invalid("is empty");
  if (absl::StartsWith(start, "PK")) {
    return Invalid("is a zip archive (.npz or a checkpoint); write one array with numpy.save");
  }
  if (absl::StartsWith(start, "\x1f\x8b")) return Invalid("is compressed with gzip; unpack it");
  if (absl::StartsWith(start, "\x80")) {
    return Invalid("is a Python pickle; write the array with numpy.save");
  }
  return Invalid("is not a .npy file: it starts with %s; write it with numpy.save", Quote(start));
}

absl::StatusOr<DataType> ElementType(absl::string_view type, bool as_bfloat16) {
  if (as_bfloat16) {
    if (type == "V2" || type == "u2" || type == "i2") return DataType::kBFloat16;
    return Invalid("holds the type %s, but --bfloat16 reads only uint16, int16 and V2",
                   Quote(type));
  }
  if (type == "b1") return DataType::kUint8;
  for (int number = 1; number <= std::ssize(Names<DataType>()); ++number) {
    const auto dtype = static_cast<DataType>(number);
    // "float32" is f4, "uint8" is u1, and so on.
    if (dtype != DataType::kBFloat16 &&
        type == absl::StrCat(Name(dtype).substr(0, 1), SizeOf(dtype))) {
      return dtype;
    }
  }
  if (type == "V2") return Invalid("holds raw 2-byte values; if they are bfloat16, add --bfloat16");
  if (type == "u4" || type == "u8") {
    return Invalid("holds uint%d, which poold does not pool; convert it with astype(\"int64\")",
                   type == "u4" ? 32 : 64);
  }
  if (absl::StartsWith(type, "O")) {
    return Invalid("holds pickled Python objects; save an array of numbers");
  }
  return Invalid(
      "holds the type %s, which poold does not pool; convert it with astype(\"float32\")",
      Quote(type));
}

// Returns the text of `key`'s value in a Python dict that has no spaces and only single quotes:
// the inside of a string, a whole tuple or list, or a word. Empty if there is none.
absl::string_view ValueOf(absl::string_view dict, absl::string_view key) {
  const std::string label = absl::StrCat("'", key, "':");
  const size_t at = dict.find(label);
  if (at == absl::string_view::npos) return "";
  absl::string_view rest = dict.substr(at + label.size());
  if (absl::ConsumePrefix(&rest, "'")) return rest.substr(0, rest.find('\''));
  if (absl::StartsWith(rest, "(")) return rest.substr(0, rest.find(')') + 1);
  return rest.substr(0, rest.find_first_of(",}"));
}

absl::StatusOr<NpyHeader> ParseDict(absl::string_view text, bool as_bfloat16) {
  const std::string dict = absl::StrReplaceAll(text, {{" ", ""}, {"\n", ""}, {"\"", "'"}});
  absl::string_view type = ValueOf(dict, "descr");
  if (absl::StartsWith(type, "[")) {
    return Invalid("holds a structured array; save one of its fields");
  }
  const absl::string_view order = ValueOf(dict, "fortran_order");
  // Python 2 wrote sizes as 3L.
  const std::string tuple = absl::StrReplaceAll(ValueOf(dict, "shape"), {{"L", ""}});
  const auto shape = tuple == "()" ? Dims{} : ParseDims(tuple, "shape");
  if (type.empty() || (order != "True" && order != "False") || !shape.ok()) {
    return Invalid("has a damaged header: %s", Quote(absl::StripAsciiWhitespace(text)));
  }
  const bool big_endian = type.front() == '>';
  if (absl::StrContains("<>|=", type.front())) type.remove_prefix(1);
  POOLD_ASSIGN_OR_RETURN(const DataType dtype, ElementType(type, as_bfloat16));
  if (!CheckedBytes({dtype, *shape}, "x").ok()) {
    return Invalid("has the impossible shape %s", FormatDims(*shape));
  }
  return NpyHeader{{dtype, *shape}, std::string(type), big_endian, order == "True"};
}

}  // namespace

absl::StatusOr<NpyHeader> ReadNpyHeader(const File& file, bool as_bfloat16) {
  const auto refuse = [&](const absl::Status& status) {
    return Invalid("%s %s", file.name(), status.message());
  };
  int64_t offset = 0;
  const auto read = [&](size_t size) -> absl::StatusOr<std::string> {
    std::string text(size, '\0');
    POOLD_ASSIGN_OR_RETURN(const int64_t got, file.Read(std::as_writable_bytes(std::span(text))));
    if (offset == 0 && text != kMagic) return refuse(NotNpy(text.substr(0, got)));
    if (got < std::ssize(text)) return refuse(Invalid("is truncated: it ends inside its header"));
    offset += got;
    return text;
  };
  POOLD_RETURN_IF_ERROR(read(kMagic.size()).status());
  POOLD_ASSIGN_OR_RETURN(const std::string version, read(2));
  const int major = static_cast<uint8_t>(version[0]);
  if (major < 1 || major > 3) {
    return refuse(Invalid("has format version %d; only 1 to 3 are known", major));
  }
  POOLD_ASSIGN_OR_RETURN(const std::string length_bytes, read(major == 1 ? 2 : 4));
  size_t length = 0;
  for (size_t i = 0; i < length_bytes.size(); ++i) {
    length |= size_t{static_cast<uint8_t>(length_bytes[i])} << (8 * i);
  }
  if (length > 1 << 20) return refuse(Invalid("has a damaged header: it claims %d bytes", length));
  POOLD_ASSIGN_OR_RETURN(const std::string dict, read(length));
  auto header = ParseDict(dict, as_bfloat16);
  if (!header.ok()) return refuse(header.status());
  header->data_offset = offset;
  return header;
}

std::string FormatNpyHeader(absl::string_view type, const Dims& shape) {
  std::string dict = absl::StrFormat("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
                                     type.back() == '1' ? '|' : '<', type,
                                     absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes.
  dict.append(63 - (kMagic.size() + 4 + dict.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(dict.size() % 256),
                                       static_cast<char>(dict.size() / 256)};
  return absl::StrCat(kMagic, version_and_length, dict);
}

}  // namespace poold::ctl
