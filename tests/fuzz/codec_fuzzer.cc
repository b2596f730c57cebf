// libFuzzer entry point for the wire reader, which must agree with generated code on any bytes.
// The first byte picks the message type and the cuts.

#include <cstdlib>

#include "tests/proto/differential.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using poold::test::Agreement;
  if (size == 0 || size > static_cast<size_t>(poold::kMaxStructureBytes)) return 0;
  static const auto kinds = poold::test::MessageKinds();
  poold::test::Random random(data[0]);
  const std::string wire(data + 1, data + size);
  if (CompareParsers(kinds[data[0] % kinds.size()], wire, random) == Agreement::kNone) std::abort();
  return 0;
}
