// Tensor elements as long double, which holds every value of every element type exactly. The
// 16-bit floats are converted here from their definition, without the core's code.
#ifndef POOLD_TESTS_SUPPORT_ELEMENTS_H_
#define POOLD_TESTS_SUPPORT_ELEMENTS_H_

#include <vector>

#include "poold/tensor.h"

namespace poold::test {

using Real = long double;
using Reals = std::vector<Real>;

// Element `i` of `data`, which needs no alignment.
Real Load(DataType dtype, const std::byte* data, int64_t i);
// Rounds a float to nearest, ties to even. An integer must be whole and in range.
void Store(DataType dtype, std::byte* data, int64_t i, Real value);

// The ends of the finite range, and the least value above zero.
Real Lowest(DataType dtype);
Real Highest(DataType dtype);
Real Tiniest(DataType dtype);

// Repeats `values` until the shape is full.
Tensor MakeTensor(DataType dtype, Dims shape, const Reals& values);
Reals ValuesOf(const Tensor& tensor);

}  // namespace poold::test

#endif  // POOLD_TESTS_SUPPORT_ELEMENTS_H_
