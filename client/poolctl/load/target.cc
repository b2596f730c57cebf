#include "client/poolctl/load/target.h"

#include <algorithm>
#include <string_view>

#include "core/errors.h"
#include "core/problem.h"

namespace poold::ctl {
namespace {

Tensor CopyInto(Tensor to, const Tensor& from) {
  std::copy_n(from.data().data(), from.data().size(), to.data().data());
  return to;
}

Tensor Clone(const Tensor& tensor) { return CopyInto(Tensor(tensor.desc()), tensor); }

std::string_view Bytes(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data().data()), tensor.data().size()};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Target>> Target::Create(const Client& client,
                                                       const Workload& workload,
                                                       const TargetOptions& options) {
  auto target = std::make_unique<Target>();
  POOLD_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(workload.spec, workload.x));
  target->y_ = problem.y;
  target->tensor_bytes_ = problem.y.bytes() + problem.ResultIndicesBytes();
  target->check_every_ = options.check_every;

  const auto place = [&](Tensor& input) -> absl::StatusOr<TensorView> {
    if (options.shared_memory) {
      POOLD_ASSIGN_OR_RETURN(Tensor shared, client.AllocateShared(input.desc()));
      input = CopyInto(std::move(shared), input);
    }
    target->tensor_bytes_ += input.desc().bytes();
    return input.view();
  };
  Inputs& inputs = target->inputs_;
  POOLD_ASSIGN_OR_RETURN(inputs, MakeInputs(workload, options.seed));
  Request request{.spec = workload.spec};
  POOLD_ASSIGN_OR_RETURN(request.x, place(inputs.x));
  if (inputs.indices) {
    POOLD_ASSIGN_OR_RETURN(request.indices, place(*inputs.indices));
  }
  if (inputs.grad) {
    POOLD_ASSIGN_OR_RETURN(request.grad, place(*inputs.grad));
  }
  target->requests_.assign(options.batch, request);
  return target;
}

void Target::Judge(const absl::StatusOr<Result>& answer, Outcome& outcome) {
  if (!answer.ok()) {
    outcome.status.Update(answer.status());
  } else if (IsRight(*answer, outcome)) {
    ++outcome.tensors;
  } else {
    outcome.wrong_answer = true;
  }
}

bool Target::IsRight(const Result& answer, Outcome& outcome) {
  if (answer.y.desc() != y_ || answer.indices.has_value() != ReturnsIndices(requests_[0].spec)) {
    return false;
  }
  if (check_every_ == 0) return true;
  // The first answer is kept, and the sample starts with the second.
  const int64_t number = answers_.fetch_add(1, std::memory_order_relaxed);
  if (number > 0 && (number - 1) % check_every_ != 0) return true;
  bool is_first = false;
  std::call_once(first_answer_kept_, [&] {
    is_first = true;
    first_answer_.y = Clone(answer.y);
    if (answer.indices) first_answer_.indices = Clone(*answer.indices);
  });
  if (is_first) return true;
  ++outcome.checked;
  return Bytes(answer.y) == Bytes(first_answer_.y) &&
         (!answer.indices || Bytes(*answer.indices) == Bytes(*first_answer_.indices));
}

}  // namespace poold::ctl
