// The microkernels of products with low-bit weights. They take the V of
// integer_microkernel_templates.h, and its rules hold.
#pragma once

#include <cstdint>

#include "cpu/kernels/integer_microkernels.h"
#include "cpu/kernels/microkernel_templates.h"

namespace tenon::cpu::integer_microkernel {

// Adding this leaves the nearest integer, or the even one, in a float's lowest bits.
inline constexpr float kRounder = 0x1.8p23F;

template <class V, class Vector>
[[gnu::always_inline]] inline Vector LoadVector(const void* p) {
  Vector v;
  __builtin_memcpy(&v, p, sizeof v);
  return v;
}

template <class V>
[[gnu::always_inline]] inline typename V::Floats ToFloats(typename V::Vec words) {
  using Floats = typename V::Floats;
  return __builtin_convertvector(reinterpret_cast<decltype(Floats() < Floats())>(words), Floats);
}

template <class V>
[[gnu::always_inline]] inline void PrefetchCodes(const void* next) {
  constexpr int kBytesAhead = 2048;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(next) + kBytesAhead;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every object.
  __builtin_prefetch(reinterpret_cast<const void*>(ahead));
}

// The stream of prefetches would have a gap for these.
template <class V>
[[gnu::always_inline]] inline void PrefetchScales(const CodeStrip& strip, int64_t offset = 0) {
  const auto* const end = reinterpret_cast<const char*>(strip.words + offset);
  for (const auto* at = reinterpret_cast<const char*>(strip.scales + offset); at < end;
       at += kLineBytes) {
    PrefetchCodes<V>(at);
  }
}

// 2^kBits + the code at `index` in each word. That float has the code at the top of its fraction,
// so nothing needs converting.
template <class V, int kBits>
[[gnu::always_inline]] inline typename V::Floats RaisedCodes(typename V::Vec words, int index) {
  constexpr int kPlace = 23 - kBits;
  constexpr uint32_t kMask = ((1U << kBits) - 1) << kPlace;
  constexpr auto kExponent = __builtin_bit_cast(uint32_t, float{1 << kBits});
  const int shift = kPlace - index * kBits;
  const auto moved = shift >= 0 ? words << shift : words >> -shift;
  return reinterpret_cast<typename V::Floats>((moved & kMask) | kExponent);
}

template <class V, int kBits>
void DecodeStrip(const CodeStrip& shared_strip, int64_t begin, int64_t end, float* rows,
                 int64_t stride) {
  using Floats = typename V::Floats;
  const CodeStrip strip = shared_strip;  // A copy that no store can change.
  for (int64_t w = begin; w < end; ++w) {
    const int64_t block = w >> strip.log_block_words;
    const auto scale = LoadVector<V, Floats>(strip.scales + block * V::kLanes);
    const auto offset = LoadVector<V, Floats>(strip.offsets + block * strip.offset_step);
    const auto words = LoadVector<V, typename V::Vec>(strip.words + w * V::kLanes);
#pragma GCC unroll 16
    for (int i = 0; i < 32 / kBits; ++i) {
      const Floats weights = (RaisedCodes<V, kBits>(words, i) - offset) * scale;
      __builtin_memcpy(rows + ((w - begin) * (32 / kBits) + i) * stride, &weights, sizeof weights);
    }
  }
}

template <class V, int kBits, int kRows>
void MultiplyStrip(const CodeStrip& strip, const float* const* a, int64_t depth, float* results) {
  using Floats = typename V::Floats;
  constexpr int kCodes = 32 / kBits;
  constexpr int kChains = kRows == 1 ? 4 : 1;  // Sums that hide each other's latency.
  const int64_t block_size = int64_t{kCodes} << strip.log_block_words;
  PrefetchScales<V>(strip);
  const uint32_t* next = strip.words;
  Floats totals[kRows] = {};
  for (int64_t block = 0, k = 0; k < depth; ++block) {
    const auto offset = LoadVector<V, Floats>(strip.offsets + block * strip.offset_step);
    const int64_t end = k + block_size < depth ? k + block_size : depth;
    Floats sums[kRows][kChains] = {};
    for (; k + kCodes <= end; k += kCodes, next += V::kLanes) {
      PrefetchCodes<V>(next);
      const auto words = LoadVector<V, typename V::Vec>(next);
#pragma GCC unroll 16
      for (int i = 0; i < kCodes; ++i) {
        const Floats levels = RaisedCodes<V, kBits>(words, i) - offset;
        TENON_UNROLLED_FOR(r, kRows) sums[r][i % kChains] += a[r][k + i] * levels;
      }
    }
    for (int i = 0; k < end; ++i, ++k) {  // The depth may end within a word.
      const Floats levels = RaisedCodes<V, kBits>(LoadVector<V, typename V::Vec>(next), i) - offset;
      TENON_UNROLLED_FOR(r, kRows) sums[r][0] += a[r][k] * levels;
    }
    const auto scale = LoadVector<V, Floats>(strip.scales + block * V::kLanes);
    TENON_UNROLLED_FOR(r, kRows) {
      TENON_UNROLLED_FOR(chain, kChains - 1) sums[r][0] += sums[r][chain + 1];
      totals[r] += sums[r][0] * scale;
    }
  }
  TENON_UNROLLED_FOR(r, kRows) {
    const Floats total = totals[r];
    __builtin_memcpy(results + r * V::kLanes, &total, sizeof total);
  }
}

// A group with NaN or an infinity gets that for its scale.
template <class V>
void RoundGroups(const float* __restrict a, int64_t count, RoundedGroup* __restrict groups) {
  for (RoundedGroup* group = groups; group != groups + count; ++group, a += kRoundedGroupSize) {
    int32_t largest_bits = 0;
    for (int k = 0; k < kRoundedGroupSize; ++k) {
      const int32_t bits = __builtin_bit_cast(int32_t, a[k]) & INT32_MAX;
      largest_bits = bits > largest_bits ? bits : largest_bits;
    }
    group->scale = __builtin_bit_cast(float, largest_bits) / INT8_MAX;
    const float factor = group->scale >= __FLT_MIN__ ? 1 / group->scale : 0;
    int8_t bytes[kRoundedGroupSize];
    int32_t sum = 0;
    for (int k = 0; k < kRoundedGroupSize; ++k) {
      bytes[k] = static_cast<int8_t>(__builtin_bit_cast(int32_t, a[k] * factor + kRounder));
      sum += bytes[k];
    }
    group->sum = static_cast<float>(sum);
    using Bytes = int8_t __attribute__((vector_size(16)));
    TENON_UNROLLED_FOR(half, 2) {
      auto v = LoadVector<V, Bytes>(bytes + half * sizeof(Bytes));
      v = __builtin_shufflevector(v, v, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
      __builtin_memcpy(group->words + half * 4, &v, sizeof v);
    }
  }
}

// Strips are `strip.stride` apart.
template <class V, int kRows, int kStrips>
void MultiplyRounded(const CodeStrip& shared_strip, const RoundedGroup* const* a, int64_t groups,
                     float* results) {
  using Floats = typename V::Floats;
  using Vec = typename V::Vec;
  constexpr int kWords = kRoundedGroupSize / 8;
  constexpr uint32_t kLowHalves = 0x0f0f0f0f;
  const CodeStrip strip = shared_strip;
  TENON_UNROLLED_FOR(s, kStrips) PrefetchScales<V>(strip, s * strip.stride);
  const uint32_t* next = strip.words;
  Floats totals[kStrips][kRows] = {};
  for (int64_t g = 0; g < groups; ++g) {
    Vec partial[kStrips][kRows] = {};
    TENON_UNROLLED_FOR(w, kWords) {
      TENON_UNROLLED_FOR(s, kStrips) {
        if (w * sizeof(Vec) % kLineBytes == 0) PrefetchCodes<V>(next + s * strip.stride);
        const auto words = LoadVector<V, Vec>(next + s * strip.stride);
        const Vec even = words & kLowHalves;
        const Vec odd = words >> 4 & kLowHalves;
        TENON_UNROLLED_FOR(r, kRows) {
          partial[s][r] = V::DotCodes(even, a[r][g].words[2 * w], partial[s][r]);
          partial[s][r] = V::DotCodes(odd, a[r][g].words[2 * w + 1], partial[s][r]);
        }
      }
      next += V::kLanes;
    }
    const int64_t block = g * kWords >> strip.log_block_words;
    TENON_UNROLLED_FOR(s, kStrips) {
      const int64_t at = s * strip.stride;
      const auto scale = LoadVector<V, Floats>(strip.scales + at + block * V::kLanes);
      const Floats zero =
          LoadVector<V, Floats>(strip.offsets + at + block * strip.offset_step) - 16;
      TENON_UNROLLED_FOR(r, kRows) {
        const Floats sum = ToFloats<V>(V::SumOf(partial[s][r]));
        totals[s][r] += (sum - zero * a[r][g].sum) * (scale * a[r][g].scale);
      }
    }
  }
  TENON_UNROLLED_FOR(i, kStrips * kRows) {
    const Floats total = totals[i / kRows][i % kRows];
    __builtin_memcpy(results + i * V::kLanes, &total, sizeof total);
  }
}

// DotCodes for a V with no instruction for it. Sums are kept in halves of a lane.
template <class V, class Halves>
[[gnu::always_inline]] inline typename V::Vec DotCodesInHalves(typename V::Vec codes, uint32_t word,
                                                               typename V::Vec partial) {
  using Vec = typename V::Vec;
  const auto b = reinterpret_cast<Halves>(codes);
  const auto high = reinterpret_cast<Halves>(Vec{} + word) >> 8;
  const auto low = reinterpret_cast<Halves>(Vec{} + (word << 8)) >> 8;
  return reinterpret_cast<Vec>(reinterpret_cast<Halves>(partial) + (b & 15) * low +
                               (b >> 8) * high);
}

template <class V, int kBits>
inline constexpr CodeMicrokernels kCodeMicrokernels{
    DecodeStrip<V, kBits>, {MultiplyStrip<V, kBits, 1>, MultiplyStrip<V, kBits, kStripRows>}};

}  // namespace tenon::cpu::integer_microkernel
