// Stands in for the compiler's header: AVX-512 in portable code, by SIMDe.
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_NO_INLINE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/storeu.h>
#include <tenon/plugin/half.h>

// SIMDe 0.7 lacks the rest.
using __mmask16 = simde__mmask16;

#ifndef _mm512_maskz_loadu_ps
inline __m512 _mm512_maskz_loadu_ps(__mmask16 mask, const float* source) {
  __m512 v = {};
  for (int i = 0; i < 16; ++i) {
    if ((mask >> i & 1) != 0) v[i] = source[i];
  }
  return v;
}
#endif

#ifndef _mm512_mask_storeu_ps
inline void _mm512_mask_storeu_ps(float* target, __mmask16 mask, __m512 v) {
  for (int i = 0; i < 16; ++i) {
    if ((mask >> i & 1) != 0) target[i] = v[i];
  }
}
#endif

#undef _mm512_maskz_cvtepu8_epi32
inline __m512i _mm512_maskz_cvtepu8_epi32(__mmask16 mask, __m128i v) {
  using Bytes = uint8_t __attribute__((vector_size(16)));
  uint32_t words __attribute__((vector_size(64))) = {};
  for (int i = 0; i < 16; ++i) {
    if ((mask >> i & 1) != 0) words[i] = reinterpret_cast<Bytes>(v)[i];
  }
  return reinterpret_cast<__m512i>(words);
}

#undef _mm512_maskz_cvtepi32_epi8
inline __m128i _mm512_maskz_cvtepi32_epi8(__mmask16 mask, __m512i v) {
  using Words = uint32_t __attribute__((vector_size(64)));
  uint8_t bytes __attribute__((vector_size(16))) = {};
  for (int i = 0; i < 16; ++i) {
    if ((mask >> i & 1) != 0) bytes[i] = static_cast<uint8_t>(reinterpret_cast<Words>(v)[i]);
  }
  return reinterpret_cast<__m128i>(bytes);
}

// These three follow the pseudocode of Intel's Intrinsics Guide, but keep denormals.
#undef _mm512_dpbusd_epi32
inline __m512i _mm512_dpbusd_epi32(__m512i sums, __m512i a, __m512i b) {
  using Words = uint32_t __attribute__((vector_size(64)));
  using Unsigned = uint8_t __attribute__((vector_size(64)));
  using Signed = int8_t __attribute__((vector_size(64)));
  auto result = reinterpret_cast<Words>(sums);
  for (int i = 0; i < 64; ++i) {
    result[i / 4] += reinterpret_cast<Unsigned>(a)[i] * reinterpret_cast<Signed>(b)[i];
  }
  return reinterpret_cast<__m512i>(result);
}

using EmulatedHalves = uint16_t __attribute__((vector_size(64)));
#define __m512bh EmulatedHalves

inline __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b) {
  const auto widen = [](uint32_t half) { return __builtin_bit_cast(float, half << 16); };
  for (int i = 32; i-- > 0;) sums[i / 2] += widen(a[i]) * widen(b[i]);
  return sums;
}

inline __m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low) {
  __m512bh halves = {};
  for (int i = 0; i < 32; ++i) {
    halves[i] = tenon::plugin::FloatToBfloat16(i < 16 ? low[i] : high[i - 16]);
  }
  return halves;
}
