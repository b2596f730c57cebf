// What to compute. Fields and enum numbers mirror poold.v1; docs/pooling.md has the rules.
#ifndef POOLD_SPEC_H_
#define POOLD_SPEC_H_

#include <cstdint>
#include <optional>
#include <variant>

#include "poold/tensor.h"

namespace poold {

enum class Operation { kMax = 1, kAverage, kLp, kMaxUnpool, kMaxGrad };

enum class Layout { kChannelsFirst = 1, kChannelsLast };

enum class AutoPad { kExplicit = 1, kValid, kSameUpper, kSameLower };

enum class IndexConvention {
  kPerPlane = 1,
  kOnnxRowMajor,
  kOnnxColumnMajor,
  kTensorflow,
  kTensorflowWithBatch,
};

// A sliding window. Each list has one entry per spatial axis; all but `kernel` may be empty.
struct Window {
  Dims kernel{};
  Dims strides{};
  Dims dilations{};
  Dims pads_before{};
  Dims pads_after{};
  AutoPad auto_pad = AutoPad::kExplicit;
  bool ceil_mode = false;

  bool operator==(const Window&) const = default;
};

// One window over the whole plane.
struct GlobalWindow {
  bool operator==(const GlobalWindow&) const = default;
};

// As many windows per spatial axis as `output_size` says, spread evenly.
struct AdaptiveWindow {
  Dims output_size;

  bool operator==(const AdaptiveWindow&) const = default;
};

struct PoolSpec {
  // Neither has a default: frameworks disagree on the layout, so a guess could be wrong silently.
  Operation op{};
  Layout layout{};
  // Only max_unpool with `output_shape` may leave this out.
  std::variant<std::monostate, Window, GlobalWindow, AdaptiveWindow> window{};
  // max: asks for the winners' indices. max_unpool: says how to read them.
  std::optional<IndexConvention> indices{};
  // average only.
  bool count_include_pad = false;
  std::optional<int64_t> divisor_override{};
  // lp only; 2 if absent.
  std::optional<double> p{};
  // max_unpool only; full rank, in `layout`.
  Dims output_shape{};

  bool operator==(const PoolSpec&) const = default;
};

// One pooling call, on views of the caller's memory.
struct Request {
  PoolSpec spec;
  TensorView x;
  std::optional<TensorView> indices{};  // max_unpool only
  std::optional<TensorView> grad{};     // max_grad only
};

struct Result {
  Tensor y;
  std::optional<Tensor> indices;  // if max was asked for them
};

}  // namespace poold

#endif  // POOLD_SPEC_H_
