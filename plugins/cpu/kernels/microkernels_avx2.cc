// Tiles of 6 x 16, which take 12 of AVX2's 16 registers.
#include <immintrin.h>

#include "cpu/kernels/microkernel_templates.h"

namespace tenon::cpu {
namespace {

struct Avx2 {
  using Vec = __m256;
  static constexpr int kLanes = 8;
  static constexpr int kTileVectors = 2;

  static __m256i First(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }

  static Vec Splat(float x) { return _mm256_set1_ps(x); }
  static Vec Load(const float* p) { return _mm256_loadu_ps(p); }
  static void Store(float* p, Vec v) { _mm256_storeu_ps(p, v); }
  static Vec LoadFirst(const float* p, int count) { return _mm256_maskload_ps(p, First(count)); }
  // A masked store is slow on AMD's cores, and a multiple of four needs none.
  static void StoreFirst(float* p, int count, Vec v) {
    __m128 rest = _mm256_castps256_ps128(v);
    if ((count & 4) != 0) {
      _mm_storeu_ps(p, rest);
      rest = _mm256_extractf128_ps(v, 1);
    }
    if ((count & 3) != 0)
      _mm_maskstore_ps(p + (count & 4), _mm256_castsi256_si128(First(count & 3)), rest);
  }
  static Vec MulAdd(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
  static Vec Max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
  static Vec Min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
};

}  // namespace

constinit const Microkernels kAvx2Microkernels = microkernel::MakeTable<Avx2>();

}  // namespace tenon::cpu
