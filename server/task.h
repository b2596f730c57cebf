// The coroutine types that let a handler read top to bottom.
#ifndef POOLD_SERVER_TASK_H_
#define POOLD_SERVER_TASK_H_

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace poold {

// A coroutine that starts when it is awaited. Its reference arguments must last until it ends.
template <typename T>
class [[nodiscard]] Task {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct ResumeCaller : std::suspend_always {
    void await_suspend(Handle handle) const noexcept {
      if (handle.promise().caller) handle.promise().caller.resume();
    }
  };

  struct promise_type {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void return_value(T value) { result.emplace(std::move(value)); }
    void unhandled_exception() { std::terminate(); }

    std::optional<T> result;
    std::coroutine_handle<> caller;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Lets it run beside the caller, who must still await it.
  void Start() {
    if (!std::exchange(started_, true)) handle_.resume();
  }

  // A task that ends at once returns here, so that a loop of them cannot deepen the stack.
  bool await_ready() {
    Start();
    return handle_.done();
  }
  void await_suspend(std::coroutine_handle<> caller) { handle_.promise().caller = caller; }
  T await_resume() { return *std::move(handle_.promise().result); }

 private:
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
  bool started_ = false;
};

// A coroutine that starts at once and frees itself.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

}  // namespace poold

// POOLD_RETURN_IF_ERROR and POOLD_ASSIGN_OR_RETURN for coroutines.
#define POOLD_CO_RETURN_IF_ERROR(expression)        \
  {                                                 \
    const absl::Status poold_status = (expression); \
    if (!poold_status.ok()) co_return poold_status; \
  }                                                 \
  static_assert(true)
#define POOLD_CO_ASSIGN_OR_RETURN(target, expression) \
  POOLD_UNWRAP(co_return, POOLD_JOIN(poold_or_, __LINE__), target, expression)

#endif  // POOLD_SERVER_TASK_H_
