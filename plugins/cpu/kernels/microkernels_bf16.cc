// Tiles for AVX-512 BF16, which adds two products of bfloat16 to each float32 sum at once.
#include "cpu/kernels/avx512.h"
#include "cpu/kernels/microkernel_templates.h"

namespace tenon::cpu {
namespace {

// The tiles only move the words of A and B, so these pass for floats.
struct Pairs : Avx512 {
  static Vec MulAdd(Vec a, Vec b, Vec c) {
    return _mm512_dpbf16_ps(c, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

void MakePairs(const float* a, int64_t count, float* pairs) {
  constexpr int kLanes = Avx512::kLanes;
  const auto load = [&](int64_t i) {
    const int64_t rest = 2 * count - i;
    if (rest <= 0) return Avx512::Splat(0);
    return rest < kLanes ? Avx512::LoadFirst(a + i, static_cast<int>(rest)) : Avx512::Load(a + i);
  };
  for (int64_t i = 0; i < count; i += kLanes) {
    // The second operand fills the lower half.
    const __m512bh halves = _mm512_cvtne2ps_pbh(load(2 * i + kLanes), load(2 * i));
    const int words = count - i < kLanes ? static_cast<int>(count - i) : kLanes;
    Avx512::StoreFirst(pairs + i, words, reinterpret_cast<__m512>(halves));
  }
}

}  // namespace

constinit const PairMicrokernels kAvx512PairMicrokernels{microkernel::MakeTiles<Pairs, 1>(),
                                                         MakePairs};

}  // namespace tenon::cpu
