// A thread's floating-point state: rounding, traps, flags, and whether denormals count as zero.
#pragma once

#include <cfenv>
#include <cstdint>
#include <optional>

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
  friend class FloatScope;
  explicit DenormalMode(uint64_t bits) : bits_(bits) {}

#if defined(__x86_64__)
  static constexpr uint64_t kBits = 0x8040;  // MXCSR's FTZ and DAZ.
  static uint64_t ReadControl() { return _mm_getcsr(); }
  static void WriteControl(uint64_t control) { _mm_setcsr(control); }
  // MXCSR holds the flags too.
  static uint64_t ReadFlags() { return 0; }
  static void WriteFlags(uint64_t) {}
  static bool IsUsual(uint64_t control) {
    uint16_t x87 = 0;
    asm volatile("fnstcw %0" : "=m"(x87));
    return (control & 0x7f80) == 0x1f80 && (x87 & 0x0f3f) == 0x033f;
  }
#else
  static constexpr uint64_t kBits = 1 << 24;  // FPCR's FZ.
  static uint64_t ReadControl() {
    uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void WriteControl(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control)); }
  static uint64_t ReadFlags() {
    uint64_t flags = 0;
    asm volatile("mrs %0, fpsr" : "=r"(flags));
    return flags;
  }
  static void WriteFlags(uint64_t flags) { asm volatile("msr fpsr, %0" : : "r"(flags)); }
  static bool IsUsual(uint64_t control) { return (control & ~kBits) == 0; }
#endif

  uint64_t bits_ = 0;
};

// While it lives, the thread rounds to nearest and traps on nothing, as kernels assume. It goes on
// taking denormals for zero if it did, or if that is wanted. Afterwards all is as before.
class FloatScope {
 public:
  explicit FloatScope(bool denormals_as_zero = false) {
    const DenormalMode callers = DenormalMode::Current();
    if (!DenormalMode::IsUsual(control_)) [[unlikely]] {
      std::fegetenv(&unusual_.emplace());
      std::fesetenv(FE_DFL_ENV);
    }
    (denormals_as_zero ? DenormalMode::AsZero() : callers).Apply();
  }
  FloatScope(const FloatScope&) = delete;
  ~FloatScope() {
    if (unusual_) std::fesetenv(&*unusual_);
    if (DenormalMode::ReadControl() != control_) DenormalMode::WriteControl(control_);
    DenormalMode::WriteFlags(flags_);
  }

 private:
  const uint64_t control_ = DenormalMode::ReadControl();
  const uint64_t flags_ = DenormalMode::ReadFlags();
  std::optional<std::fenv_t> unusual_;  // Saving the whole state is slow, so it is the exception.
};

}  // namespace tenon::core
