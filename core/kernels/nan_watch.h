// x86's max instruction may drop a NaN, but it raises the thread's invalid-operation flag when it
// meets one. Watching that flag costs the loops nothing; keeping NaN would double their work.
#ifndef POOLD_CORE_KERNELS_NAN_WATCH_H_
#define POOLD_CORE_KERNELS_NAN_WATCH_H_

#include <cfenv>

namespace poold::kernels {

// Leaves the flag as it found it.
class NanWatch {
 public:
  NanWatch() : was_raised_(SawNan()) {
    if (was_raised_) std::feclearexcept(FE_INVALID);
  }
  NanWatch(const NanWatch&) = delete;
  NanWatch& operator=(const NanWatch&) = delete;
  ~NanWatch() {
    if (SawNan() != was_raised_)
      (was_raised_ ? std::feraiseexcept : std::feclearexcept)(FE_INVALID);
  }

  // Whether this thread has met a NaN since its watch began.
  static bool SawNan() { return std::fetestexcept(FE_INVALID) != 0; }

 private:
  const bool was_raised_;
};

}  // namespace poold::kernels

#endif  // POOLD_CORE_KERNELS_NAN_WATCH_H_
