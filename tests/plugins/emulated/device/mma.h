// CUDA's warp matrix functions, for 16 by 16 fragments. Each of 32 lanes has half a row of the
// sums.
#pragma once

#include <type_traits>

#include "emulated/machine.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major };

// An operand has those rows of A, or columns of B, that this lane needs.
template <class Use, int kM, int kN, int kK, class T, class Layout = void>
struct fragment {
  static_assert(kM == 16 && kN == 16 && kK == 16);
  static constexpr int kLines = std::is_same_v<Use, matrix_a> ? 1 : 8;
  float at[kLines][std::is_same_v<Use, accumulator> ? 1 : 16];
};
using Sums = fragment<accumulator, 16, 16, 16, float>;

inline int Row() { return tenon::emulated::position.thread % 32 / 2; }
inline int FirstColumn() { return tenon::emulated::position.thread % 2 * 8; }

template <class T>
void CheckAlignment(const T* start, unsigned stride) {
  if (reinterpret_cast<uintptr_t>(start) % 32 != 0 || stride * sizeof(T) % 16 != 0) {
    tenon::emulated::Breach("a fragment's memory is misaligned");
  }
}

inline void fill_fragment(Sums& sums, float value) {
  for (auto& sum : sums.at) sum[0] = value;
}

template <class Use, class T, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, T, Layout>& operand, const T* start,
                      unsigned stride) {
  constexpr bool kIsA = std::is_same_v<Use, matrix_a>;
  constexpr bool kHasDenseDepth = kIsA == std::is_same_v<Layout, row_major>;
  CheckAlignment(start, stride);
  for (int i = 0; i < operand.kLines; ++i) {
    const int line = kIsA ? Row() : FirstColumn() + i;
    for (int k = 0; k < 16; ++k) {
      operand.at[i][k] =
          static_cast<float>(start[kHasDenseDepth ? line * stride + k : k * stride + line]);
    }
  }
}

template <class A, class B>
void mma_sync(Sums& result, const A& a, const B& b, const Sums& addend) {
  for (int i = 0; i < 8; ++i) {
    float sum = addend.at[i][0];
    for (int k = 0; k < 16; ++k) sum += a.at[0][k] * b.at[i][k];
    result.at[i][0] = sum;
  }
}

inline void store_matrix_sync(float* start, const Sums& sums, unsigned stride, layout_t) {
  CheckAlignment(start, stride);
  for (int i = 0; i < 8; ++i) start[Row() * stride + FirstColumn() + i] = sums.at[i][0];
}

}  // namespace nvcuda::wmma
