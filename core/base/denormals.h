// Whether this thread's arithmetic takes denormal numbers for zero.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tenon::core {

class DenormalMode {
 public:
  static DenormalMode Current() { return DenormalMode(ReadControl() & kBits); }
  static DenormalMode AsZero() { return DenormalMode(kBits); }

  DenormalMode() = default;
  // Leaves the rest of the thread's floating-point state alone.
  void Apply() const {
    const uint64_t control = ReadControl();
    if ((control & kBits) != bits_) WriteControl((control & ~kBits) | bits_);
  }

 private:
  explicit DenormalMode(uint64_t bits) : bits_(bits) {}

#if defined(__x86_64__)
  static constexpr uint64_t kBits = 0x8040;  // MXCSR's FTZ and DAZ.
  static uint64_t ReadControl() { return _mm_getcsr(); }
  static void WriteControl(uint64_t control) { _mm_setcsr(control); }
#else
  static constexpr uint64_t kBits = 1 << 24;  // FPCR's FZ.
  static uint64_t ReadControl() {
    uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void WriteControl(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control)); }
#endif

  uint64_t bits_ = 0;
};

// Takes denormals for zero while it lives, if that is wanted.
class DenormalScope {
 public:
  explicit DenormalScope(bool as_zero) {
    if (as_zero) DenormalMode::AsZero().Apply();
  }
  DenormalScope(const DenormalScope&) = delete;
  ~DenormalScope() { before_.Apply(); }

 private:
  const DenormalMode before_ = DenormalMode::Current();
};

}  // namespace tenon::core
