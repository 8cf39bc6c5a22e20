// Winograd's F(4 x 4, 3 x 3) in integers, at the points 0, 1, -1, 2, -2 and infinity. A patch grows
// up to 100 times and a filter 49 times, so both fit in 16 bits. The interpolation is scaled by 24
// along each axis, which leaves no fractions; sums may wrap, since only their last 32 bits matter.
#include <immintrin.h>

#include "cpu/kernels/accumulators.h"
#include "cpu/kernels/integer_microkernels.h"

namespace tenon::cpu {
namespace {

using Halves = int16_t __attribute__((vector_size(32), may_alias));
using Words = uint32_t __attribute__((vector_size(32), may_alias));
constexpr int kVectors = 2;  // Of a panel.

Halves Widen(const void* bytes, uint8_t flip = 0) {
  const __m128i flips = _mm_set1_epi8(static_cast<char>(flip));
  return reinterpret_cast<Halves>(
      _mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(bytes)) ^ flips));
}

[[gnu::always_inline]] inline void TransformLine(Halves (&d)[kPatchSide]) {
  const Halves even_1 = d[4] - (d[2] << 2);
  const Halves odd_1 = d[3] - (d[1] << 2);
  const Halves even_2 = d[4] - d[2];
  const Halves odd_2 = d[3] - d[1];
  d[0] = ((d[0] - d[2]) << 2) + even_2;
  d[5] = d[5] - d[3] - (odd_2 << 2);
  d[1] = even_1 + odd_1;
  d[2] = even_1 - odd_1;
  d[3] = even_2 + odd_2 + odd_2;
  d[4] = even_2 - odd_2 - odd_2;
}

void TransformPatch(const uint8_t* const* pixels, int64_t channels, uint8_t flip, int16_t* patch) {
  for (int64_t c = 0; c < channels; c += kWinogradUnit) {
    Halves half[kPatchSide][kPatchSide];
    Halves d[kPatchSide];
    for (int x = 0; x < kPatchSide; ++x) {
      TENON_UNROLLED_FOR(y, kPatchSide) d[y] = Widen(pixels[y * kPatchSide + x] + c, flip);
      TransformLine(d);
      TENON_UNROLLED_FOR(y, kPatchSide) half[y][x] = d[y];
    }
    int16_t* output = patch + c;
    for (const auto& line : half) {
      TENON_UNROLLED_FOR(x, kPatchSide) d[x] = line[x];
      TransformLine(d);
      TENON_UNROLLED_FOR(x, kPatchSide) * reinterpret_cast<Halves*>(output + x * channels) = d[x];
      output += kPatchSide * channels;
    }
  }
}

// Of the polynomial a + b x + c x^2.
[[gnu::always_inline]] inline void Evaluate(Halves a, Halves b, Halves c, Halves* values,
                                            int stride) {
  const Halves even = a + (c << 2);
  const Halves all[] = {a, a + c + b, a + c - b, even + (b + b), even - (b + b), c};
  TENON_UNROLLED_FOR(i, kPatchSide) values[i * stride] = all[i];
}

// The weights of eight filters for channels c and c + 1, from a panel with groups of kGroup.
template <int kGroup>
[[gnu::always_inline]] inline Halves LoadPairs(const int8_t* cell, int64_t c, int v) {
  const int8_t* const groups = cell + (c & -kGroup) * kWinogradUnit + v * 8 * kGroup;
  if constexpr (kGroup == 2) return Widen(groups);
  // Each of the two bytes goes to the top of a half.
  const Words places = Words{0, 4, 8, 12, 0, 4, 8, 12} + static_cast<uint32_t>(c & 2);
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(groups));
  const Words order = places << 8 | (places + 1) << 24;
  return reinterpret_cast<Halves>(_mm256_shuffle_epi8(bytes, reinterpret_cast<__m256i>(order))) >>
         8;
}

template <int kGroup>
void TransformFilters(const int8_t* weights, int64_t cell_stride, int64_t channels,
                      int16_t* filters) {
  auto* output = reinterpret_cast<Halves*>(filters);
  for (int64_t c = 0; c < channels; c += 2, output += kPoints * kVectors) {
    for (int v = 0; v < kVectors; ++v) {
      Halves half[kPatchSide][3];
      TENON_UNROLLED_FOR(x, 3) {
        const auto load = [&](int y) {
          return LoadPairs<kGroup>(weights + (y * 3 + x) * cell_stride, c, v);
        };
        Halves column[kPatchSide];
        Evaluate(load(0), load(1), load(2), column, 1);
        TENON_UNROLLED_FOR(y, kPatchSide) half[y][x] = column[y];
      }
      TENON_UNROLLED_FOR(y, kPatchSide) {
        Evaluate(half[y][0], half[y][1], half[y][2], output + y * kPatchSide * kVectors + v,
                 kVectors);
      }
    }
  }
}

// At one point.
template <int kRows>
void MultiplyTiles(const int16_t* a, int64_t a_stride, int64_t channels, const Halves* b,
                   Words* c) {
  Words sums[kRows][kVectors] = {};
  for (const int16_t* const end = a + channels; a != end; a += 2, b += kPoints * kVectors) {
    const Halves row[] = {b[0], b[1]};
    TENON_UNROLLED_FOR(r, kRows) {
      const __m256i pair = _mm256_broadcastd_epi32(_mm_loadu_si32(a + r * a_stride));
      TENON_UNROLLED_FOR(v, kVectors) {
        // With intrinsics, GCC makes all the products first and spills the sums.
        __m256i products;
        asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sums[r][v]), "=&x"(products)
            : "x"(pair), "x"(row[v]));
      }
    }
  }
  TENON_UNROLLED_FOR(r, kRows) {
    TENON_UNROLLED_FOR(v, kVectors) c[r * kPoints * kVectors + v] = sums[r][v];
  }
}

void Multiply(const int16_t* patches, int64_t tiles, int64_t all_channels, int64_t channels,
              const int16_t* filters, uint32_t* sums) {
  static constexpr decltype(&MultiplyTiles<1>) kByRows[kTileRows] = {
      MultiplyTiles<1>, MultiplyTiles<2>, MultiplyTiles<3>,
      MultiplyTiles<4>, MultiplyTiles<5>, MultiplyTiles<6>};
  const int64_t groups = (tiles + kTileRows - 1) / kTileRows;
  const int64_t low_height = tiles / groups;
  const int64_t high_groups = tiles % groups;
  for (int64_t point = 0; point < kPoints; ++point) {
    for (int64_t i = 0, at = point; i < groups; ++i) {
      const int64_t height = low_height + (i < high_groups ? 1 : 0);
      kByRows[height - 1](patches + at * all_channels, kPoints * all_channels, channels,
                          reinterpret_cast<const Halves*>(filters) + point * kVectors,
                          reinterpret_cast<Words*>(sums) + at * kVectors);
      at += height * kPoints;
    }
  }
}

[[gnu::always_inline]] inline void Interpolate(const Words* m, int stride, Words (&y)[kTileSide]) {
  const Words even_1 = (m[stride] + m[2 * stride]) << 2;
  const Words odd_1 = (m[stride] - m[2 * stride]) << 2;
  const Words even_2 = m[3 * stride] + m[4 * stride];
  const Words odd_2 = m[3 * stride] - m[4 * stride];
  y[0] = m[0] * 6 + even_2 - even_1;
  y[1] = odd_2 + odd_2 - odd_1;
  y[2] = (even_2 << 2) - even_1;
  y[3] = ((m[5 * stride] * 3 + odd_2) << 3) - odd_1;
}

void TransformSums(const uint32_t* sums, uint32_t* results, int64_t stride) {
  using Signed = int32_t __attribute__((vector_size(32)));
  constexpr uint32_t kInverseOfNine = 0x38E38E39;  // 24 * 24 is 9 * 64.
  static_assert(kInverseOfNine * 9 == 1);
  for (int v = 0; v < kVectors; ++v) {
    Words half[kTileSide][kPatchSide];
    Words y[kTileSide];
    for (int x = 0; x < kPatchSide; ++x) {
      Interpolate(reinterpret_cast<const Words*>(sums) + x * kVectors + v, kPatchSide * kVectors,
                  y);
      TENON_UNROLLED_FOR(line, kTileSide) half[line][x] = y[line];
    }
    for (int line = 0; line < kTileSide; ++line) {
      Interpolate(half[line], 1, y);
      TENON_UNROLLED_FOR(x, kTileSide) {
        reinterpret_cast<Words*>(results + (line * kTileSide + x) * stride)[v] +=
            reinterpret_cast<Words>(reinterpret_cast<Signed>(y[x] * kInverseOfNine) >> 6);
      }
    }
  }
}

}  // namespace

constinit const WinogradByteMicrokernels kAvx2WinogradByteMicrokernels{
    TransformPatch, {TransformFilters<4>, TransformFilters<2>}, Multiply, TransformSums};

}  // namespace tenon::cpu
