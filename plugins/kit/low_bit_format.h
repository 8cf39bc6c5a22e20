// Matrices in codes of 2, 4 or 8 bits. Plain C++17, so that kernels on a device can use it.
#pragma once

#include <cstdint>

namespace tenon::kit {

// A weight is (code - zero point) * scale, where each column has a scale and a zero point for each
// block of its depth.
struct LowBitFormat {
  int64_t depth;
  int64_t columns;
  int64_t bits;
  int64_t block_size;    // A power of two, and 16 at least.
  bool has_zero_points;  // If not, they are all 2^(bits - 1).

  constexpr int64_t blocks() const { return (depth + block_size - 1) / block_size; }
  constexpr int64_t column_bytes() const { return blocks() * block_size * bits / 8; }
};

}  // namespace tenon::kit
