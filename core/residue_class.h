// A dilated axis as several undilated ones: every so many outputs read the same residue class of
// inputs.
#ifndef POOLD_CORE_RESIDUE_CLASS_H_
#define POOLD_CORE_RESIDUE_CLASS_H_

#include <algorithm>
#include <numeric>

#include "core/axis.h"
#include "core/kernels/kernels.h"

namespace poold {

struct ResidueClass {
  int64_t first;  // its first input, from the start of the tile's
  kernels::ScanAxis scan;
};

inline int64_t ClassesOf(const Axis& axis, Range outputs) {
  return axis.dilation == 1
             ? 1
             : std::min(axis.dilation / std::gcd(axis.stride, axis.dilation), outputs.size());
}

// The class that starts with output `index` of the tile. Requires that output to have a tap.
inline ResidueClass ResidueClassOf(const Axis& axis, Range inputs, Range outputs, int64_t index,
                                   int64_t src_step, int64_t dst_step) {
  const int64_t o = outputs.begin + index;
  const int64_t first = axis.TapsOf(o, inputs).first;
  const int64_t classes = ClassesOf(axis, outputs);
  return {first - inputs.begin,
          {.in = CeilDiv(inputs.end - first, axis.dilation),
           .out = CeilDiv(outputs.end - o, classes),
           .start = -CeilDiv(first - axis.Start(o), axis.dilation),
           .kernel = axis.kernel,
           .stride = axis.dilation == 1 ? axis.stride
                                        : axis.stride / std::gcd(axis.stride, axis.dilation),
           .src_step = std::min(axis.dilation, axis.in) * src_step,
           .dst_step = classes * dst_step}};
}

}  // namespace poold

#endif  // POOLD_CORE_RESIDUE_CLASS_H_
