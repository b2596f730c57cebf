#include "tests/support/conformance.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <stdexcept>

#include "absl/strings/escaping.h"
#include "nlohmann/json.hpp"
#include "poold/names.h"

namespace poold::test {
namespace {

using nlohmann::json;

template <typename Enum>
Enum ReadEnum(const json& object, const char* key) {
  return ParseName<Enum>(object.at(key).get<std::string>(), key).value();
}

std::optional<Tensor> ReadTensor(const json& tensors, const char* key) {
  if (!tensors.contains(key)) return std::nullopt;
  const json& object = tensors.at(key);
  Tensor tensor({ReadEnum<DataType>(object, "dtype"), object.at("shape").get<Dims>()});
  std::string bytes;
  if (!absl::Base64Unescape(object.at("data").get<std::string>(), &bytes) ||
      bytes.size() != tensor.data().size()) {
    throw std::runtime_error("a conformance tensor's data does not fill its shape");
  }
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(tensor.data().data()));
  return tensor;
}

PoolSpec ReadSpec(const json& line) {
  PoolSpec spec{.op = ReadEnum<Operation>(line, "op"),
                .layout = ReadEnum<Layout>(line, "layout"),
                .count_include_pad = line.value("count_include_pad", false),
                .output_shape = line.value("output_shape", Dims{})};
  if (line.contains("window")) {
    const json& window = line.at("window");
    const auto list = [&](const char* key) { return window.at(key).get<Dims>(); };
    spec.window = Window{list("kernel"),
                         list("strides"),
                         list("dilations"),
                         list("pads_before"),
                         list("pads_after"),
                         ReadEnum<AutoPad>(window, "auto_pad"),
                         window.at("ceil_mode").get<bool>()};
  }
  if (line.contains("global")) spec.window = GlobalWindow{};
  if (line.contains("adaptive")) spec.window = AdaptiveWindow{line.at("adaptive").get<Dims>()};
  if (line.contains("indices")) spec.indices = ReadEnum<IndexConvention>(line, "indices");
  if (line.contains("divisor_override")) {
    spec.divisor_override = line.at("divisor_override").get<int64_t>();
  }
  if (line.contains("p")) spec.p = line.at("p").get<double>();
  return spec;
}

ConformanceCase ReadCase(const json& line) {
  const json& inputs = line.at("inputs");
  ConformanceCase c{{ReadSpec(line), ReadTensor(inputs, "x").value(), ReadTensor(inputs, "indices"),
                     ReadTensor(inputs, "grad"), line.at("name").get<std::string>()}};
  if (line.contains("error")) return c;
  const json& outputs = line.at("outputs");
  c.result = Result{ReadTensor(outputs, "y").value(), ReadTensor(outputs, "indices")};
  c.rtol = line.at("rtol").get<double>();
  c.atol = line.at("atol").get<double>();
  return c;
}

void ReadFile(const std::string& path, std::vector<ConformanceCase>& cases) {
  const size_t before = cases.size();
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) cases.push_back(ReadCase(json::parse(line)));
  if (cases.size() == before) throw std::runtime_error("no conformance cases in " + path);
}

}  // namespace

const std::vector<ConformanceCase>& ConformanceCases() {
  static const auto kCases = [] {
    std::set<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(POOLD_CONFORMANCE_DIR)) {
      if (entry.path().extension() == ".jsonl") paths.insert(entry.path());
    }
    std::vector<ConformanceCase> cases;
    for (const std::string& path : paths) ReadFile(path, cases);
    const char* onnx = std::getenv("POOLD_ONNX_CASES");
    if (onnx != nullptr && *onnx != '\0') ReadFile(onnx, cases);
    return cases;
  }();
  return kCases;
}

}  // namespace poold::test
