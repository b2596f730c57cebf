// The memory that the tasks of one run share.
#ifndef POOLD_CORE_OPERANDS_H_
#define POOLD_CORE_OPERANDS_H_

#include <cstddef>
#include <cstdint>

#include "core/rope.h"

namespace poold {

struct Operands {
  Rope x;
  Rope indices;
  Rope grad;
  std::byte* y = nullptr;
  std::byte* y_indices = nullptr;
  // The number of the element that `y` and `y_indices` start with; 0 unless they are one part of a
  // streamed result.
  int64_t first_output = 0;
  // What one phase leaves for the next; Program::workspace_bytes() long.
  std::byte* workspace = nullptr;
};

// The tasks that share one stretch of the outermost pooled axis. Rows come in the order of x, so a
// stream can run them as its bytes arrive. Positions count elements.
struct TaskRow {
  Range tasks;
  int64_t input_end;  // they read nothing from here on
  int64_t keep_from;  // later rows read nothing before here
  Range output;       // they fill this; empty if windows are sliced
};

// What a stream needs to know before data flows.
struct TaskRows {
  int64_t count = 0;
  int64_t most_inputs = 0;  // bounds on one row
  int64_t most_outputs = 0;
};

}  // namespace poold

#endif  // POOLD_CORE_OPERANDS_H_
