// Tiles of 6 x 64 for AVX-512 VNNI, which sums four products of bytes straight into 32 bits.
#include <immintrin.h>

#include "cpu/kernels/integer_microkernel_templates.h"

namespace tenon::cpu {
namespace {

struct Vnni {
  using Vec = uint32_t __attribute__((vector_size(64)));
  using Floats = __m512;
  using Element = uint8_t;
  static constexpr int kLanes = 16;
  static constexpr int kTileVectors = 4;

  static __m512i LoadGroups(const int8_t* p) { return _mm512_loadu_si512(p); }
  static __m512i SplatGroup(uint32_t word) { return _mm512_set1_epi32(static_cast<int>(word)); }
  static Vec DotAdd(__m512i a, __m512i b, Vec sums) {
#ifdef __AVX512VNNI__
    // With the intrinsic, GCC 12 copies every sum to another register and back.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else  // As the tests emulate it.
    return reinterpret_cast<Vec>(_mm512_dpbusd_epi32(reinterpret_cast<__m512i>(sums), a, b));
#endif
  }
  static Vec DotCodes(Vec codes, uint32_t word, Vec partial) {
    return DotAdd(reinterpret_cast<__m512i>(codes), SplatGroup(word), partial);
  }
  static Vec SumOf(Vec partial) { return partial; }
  // The forms without a mask make GCC 12 warn about its own header (bug 105593).
  static constexpr __mmask16 kAll = 0xFFFF;
  static Vec LoadBytes(const uint8_t* p) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(p));
    return reinterpret_cast<Vec>(_mm512_maskz_cvtepu8_epi32(kAll, bytes));
  }
  static void StoreBytes(uint8_t* p, Vec v) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(p),
                     _mm512_maskz_cvtepi32_epi8(kAll, reinterpret_cast<__m512i>(v)));
  }
};

}  // namespace

constinit const IntegerMicrokernels kVnniIntegerMicrokernels =
    integer_microkernel::MakeTable<Vnni>();

}  // namespace tenon::cpu
