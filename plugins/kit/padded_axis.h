// One axis of a Pad. Plain C++17, so that kernels on a device can use it.
#pragma once

#include <cstdint>

namespace tenon::kit {

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

// Stands for a position that holds the constant.
inline constexpr int64_t kOutside = -1;

struct PaddedAxis {
  int64_t stride;  // In the input.
  int64_t first;   // The input's first position that is kept.
  int64_t kept;
  int64_t before;  // The output's position for `first`.
  int64_t size;    // In the output.

  // The offset in the input that fills `position` of the output, or kOutside.
  constexpr int64_t Source(int64_t position, PadMode mode) const {
    int64_t at = position - before;
    if (at < 0 || at >= kept) {
      if (mode == PadMode::kConstant) return kOutside;
      if (mode == PadMode::kEdge || kept == 1) {
        at = at < 0 ? 0 : kept - 1;
      } else {
        const int64_t period = mode == PadMode::kWrap ? kept : 2 * (kept - 1);
        at = (at % period + period) % period;
        if (at >= kept) at = period - at;
      }
    }
    return (first + at) * stride;
  }
};

}  // namespace tenon::kit
