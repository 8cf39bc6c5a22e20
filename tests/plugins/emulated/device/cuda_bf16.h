// CUDA's 16-bit types, as far as mma.h needs them.
#pragma once

#include <tenon/plugin/half.h>

struct __half {
  explicit operator float() const { return tenon::plugin::Float16ToFloat(bits); }
  uint16_t bits;
};

struct __nv_bfloat16 {
  explicit operator float() const { return tenon::plugin::Bfloat16ToFloat(bits); }
  uint16_t bits;
};
