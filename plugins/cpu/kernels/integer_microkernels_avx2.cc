// Tiles of 6 x 16. AVX2 sums the products of bytes in 16 bits and saturates, so bytes are widened
// first unless the weights are small.
#include <immintrin.h>

#include "cpu/kernels/integer_microkernel_templates.h"

namespace tenon::cpu {
namespace {

struct Avx2 {
  using Vec = uint32_t __attribute__((vector_size(32)));
  using Floats = __m256;
  using Element = uint16_t;
  static constexpr int kLanes = 8;
  static constexpr int kTileVectors = 2;

  static __m256i LoadGroups(const int8_t* p) {
    return _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p)));
  }
  static __m256i SplatGroup(uint32_t word) { return _mm256_set1_epi32(static_cast<int>(word)); }
  static Vec DotAdd(__m256i a, __m256i b, Vec sums) {
    return sums + reinterpret_cast<Vec>(_mm256_madd_epi16(a, b));
  }
  // Codes are so small that sixteen products fit in 16 bits.
  static Vec DotCodes(Vec codes, uint32_t word, Vec partial) {
    const __m256i pairs = _mm256_maddubs_epi16(reinterpret_cast<__m256i>(codes), SplatGroup(word));
    return reinterpret_cast<Vec>(_mm256_add_epi16(reinterpret_cast<__m256i>(partial), pairs));
  }
  static Vec SumOf(Vec partial) {
    return DotAdd(reinterpret_cast<__m256i>(partial), _mm256_set1_epi16(1), Vec{});
  }
  static Vec LoadBytes(const uint8_t* p) {
    return reinterpret_cast<Vec>(_mm256_cvtepu8_epi32(_mm_loadu_si64(p)));
  }
  static void StoreBytes(uint8_t* p, Vec v) {
    const __m256i halves =
        _mm256_shuffle_epi8(reinterpret_cast<__m256i>(v), SplatGroup(0x0C080400));
    _mm_storeu_si64(
        p, _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
  }
};

struct Avx2Bytes : Avx2 {
  using Element = uint8_t;
  static constexpr bool kSaturates = true;

  static __m256i LoadGroups(const int8_t* p) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p));
  }
  static Vec DotAdd(__m256i a, __m256i b, Vec sums) {
    // No register is left for the ones, and GCC would spill a sum instead.
    static constexpr __v16hi kOnes = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    __m256i pairs;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sums), "=&x"(pairs)
        : "x"(a), "x"(b), "m"(kOnes));
    return sums;
  }
};

}  // namespace

constinit const IntegerMicrokernels kAvx2IntegerMicrokernels =
    integer_microkernel::MakeTable<Avx2, Avx2Bytes>(&kAvx2WinogradByteMicrokernels);

}  // namespace tenon::cpu
