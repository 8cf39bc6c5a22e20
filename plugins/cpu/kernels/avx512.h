// The V of microkernel_templates.h for AVX-512. Tiles of 6 x 64 take 24 of its 32 registers.
#pragma once

#include <immintrin.h>

namespace tenon::cpu {
namespace {  // NOLINT(*-build-namespaces): each includer has flags of its own.

struct Avx512 {
  using Vec = __m512;
  static constexpr int kLanes = 16;
  static constexpr int kTileVectors = 4;

  static __mmask16 First(int count) { return static_cast<__mmask16>((1U << count) - 1); }

  static Vec Splat(float x) { return _mm512_set1_ps(x); }
  static Vec Load(const float* p) { return _mm512_loadu_ps(p); }
  static void Store(float* p, Vec v) { _mm512_storeu_ps(p, v); }
  static Vec LoadFirst(const float* p, int count) { return _mm512_maskz_loadu_ps(First(count), p); }
  static void StoreFirst(float* p, int count, Vec v) { _mm512_mask_storeu_ps(p, First(count), v); }
  static Vec MulAdd(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
  // The forms without a mask make GCC 12 warn about its own header (bug 105593).
  static Vec Max(Vec a, Vec b) { return _mm512_maskz_max_ps(First(kLanes), a, b); }
  static Vec Min(Vec a, Vec b) { return _mm512_maskz_min_ps(First(kLanes), a, b); }
};

}  // namespace
}  // namespace tenon::cpu
