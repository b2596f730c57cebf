// A request that owns its data, and its description for failure messages.
#ifndef POOLD_TESTS_SUPPORT_CASE_H_
#define POOLD_TESTS_SUPPORT_CASE_H_

#include <optional>
#include <string>

#include "poold/spec.h"

namespace poold::test {

struct Case {
  PoolSpec spec;
  Tensor x;
  std::optional<Tensor> indices{};
  std::optional<Tensor> grad{};
  // A conformance case's name, or a random case's seed.
  std::string name{};

  // Views this case's tensors.
  Request request() const;
};

// Each returns one line, with every field of the spec that is set.
std::string Describe(const TensorDesc& desc);
std::string Describe(const PoolSpec& spec, const TensorDesc& x);
std::string Describe(const Case& c);

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_CASE_H_
