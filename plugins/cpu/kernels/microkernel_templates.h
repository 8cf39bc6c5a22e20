// The microkernels, written once over a vector type V that offers:
//
//   Vec                        kLanes floats, with the operators of a GNU vector
//   kTileVectors               how many of them a row of a tile has
//   Splat(x), Load(p), Store(p, v)
//   LoadFirst(p, n), StoreFirst(p, n, v)    which touch only n < kLanes elements
//   MulAdd(a, b, c)            a * b + c
//   Max(a, b), Min(a, b)       NaN if b is
//
// V must be in an unnamed namespace, and every function here must depend on V and call no library.
// Then no code that was built for one instruction set can be linked in place of another's.
#pragma once

#include <cstdint>

#include "cpu/kernels/accumulators.h"
#include "cpu/kernels/window_microkernel_templates.h"
#include "cpu/kernels/winograd_microkernel_templates.h"

namespace tenon::cpu::microkernel {

// The float that is element `index` of each word, of which there are one or two.
template <class V, int kElements>
[[gnu::always_inline]] inline typename V::Vec ElementOf(typename V::Vec words, int index) {
  if constexpr (kElements == 1) return words;
  const auto bits = reinterpret_cast<decltype(words < words)>(words);
  return reinterpret_cast<typename V::Vec>(index == 0 ? bits << 16 : bits & -65536);
}

// More vectors than V::kTileVectors are whole panels. Each word of B has kElements of the depth.
template <class V, int kElements, int kRows, int kVectors>
void MultiplyTile(const GemmTile& tile) {
  constexpr bool kHasOnePanel = kVectors <= V::kTileVectors;
  constexpr int kWidth = (kHasOnePanel ? kVectors : V::kTileVectors) * V::kLanes;
  constexpr int kRowLines = (kWidth * int{sizeof(float)} + kLineBytes - 1) / kLineBytes;
  TENON_UNROLLED_FOR(r, kRows) {
    TENON_UNROLLED_FOR(line, kRowLines) {
      const int64_t offset = r * tile.c_stride + line * (kLineBytes / int{sizeof(float)});
      __builtin_prefetch(tile.c + offset);
      if (tile.store.addend != nullptr) __builtin_prefetch(tile.store.addend + offset);
    }
  }

  Accumulators<V, kRows, kVectors> sums(0, tile.columns);
  const int64_t depth = tile.segment_depth;
  const int64_t b_stride = tile.b_stride;
  const float* b = tile.b;
  uintptr_t prefetch = tile.prefetch;
  for (int64_t segment = 0; segment < tile.segments; ++segment) {
    const float* a[kRows];
    TENON_UNROLLED_FOR(r, kRows) a[r] = tile.a[segment * tile.a_stride + r] + tile.a_offset;
    // Unrolled in the source instead, this makes GCC spill the sums.
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, b += kWidth, prefetch += tile.prefetch_step) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every object.
      if (kHasOnePanel) __builtin_prefetch(reinterpret_cast<const char*>(prefetch), 0, 2);
      TENON_UNROLLED_FOR(element, kElements) {
        const float* words = b;
        if (element > 0) asm("" : "+r"(words));  // To keep them, GCC would spill the sums.
        typename V::Vec b_row[kVectors];
        TENON_UNROLLED_FOR(v, kVectors) {
          const int64_t at = v / V::kTileVectors * b_stride + v % V::kTileVectors * V::kLanes;
          b_row[v] = ElementOf<V, kElements>(V::Load(words + at), element);
        }
        TENON_UNROLLED_FOR(r, kRows) {
          const auto x = V::Splat(a[r][k * kElements + element]);
          TENON_UNROLLED_FOR(v, kVectors) sums.at[r][v] = V::MulAdd(x, b_row[v], sums.at[r][v]);
        }
      }
    }
  }
  sums.Store(tile.store, tile.c, tile.c_stride, 0, 0);
}

template <class V, int kElements, int kTile = 0>
consteval GemmTiles MakeTiles() {
  if constexpr (kTile == kTileRows * V::kTileVectors) {
    return {};
  } else {
    constexpr int kRows = kTile / V::kTileVectors + 1;
    constexpr int kVectors = kTile % V::kTileVectors + 1;
    GemmTiles tiles = MakeTiles<V, kElements, kTile + 1>();
    tiles.of_one_panel[kRows - 1][kVectors - 1] = MultiplyTile<V, kElements, kRows, kVectors>;
    if constexpr (kRows <= kFewRows && kVectors == V::kTileVectors) {
      tiles.of_few_rows[kRows - 1] =
          MultiplyTile<V, kElements, kRows, kVectors * kPanelsOfFewRows[kRows - 1]>;
    }
    return tiles;
  }
}

template <class V>
consteval Microkernels MakeTable() {
  return {.lanes = V::kLanes,
          .panel_width = V::kTileVectors * V::kLanes,
          .gemm = MakeTiles<V, 1>(),
          .pairs = {.gemm = MakeTiles<V, 2>()},
          .slide = {{Slide<V, 3, 1>, Slide<V, 3, 2>},
                    {Slide<V, 5, 1>, Slide<V, 5, 2>},
                    {Slide<V, 7, 1>, Slide<V, 7, 2>}},
          .weighted_sum = ReduceRun<V, Reduction::kWeightedSum>,
          .sum = ReduceRun<V, Reduction::kSum>,
          .max = ReduceRun<V, Reduction::kMax>,
          .transform_filters = Winograd<V>::TransformFilters,
          .transform_patch = Winograd<V>::TransformPatch,
          .transform_sums = Winograd<V>::TransformSums};
}

// LoadFirst and StoreFirst for a V that has no masks.
template <class V>
typename V::Vec LoadLaneByLane(const float* p, int count) {
  typename V::Vec v = {};
  TENON_UNROLLED_FOR(i, V::kLanes - 1) {
    if (i < count) v[i] = p[i];
  }
  return v;
}

template <class V>
void StoreLaneByLane(float* p, int count, typename V::Vec v) {
  TENON_UNROLLED_FOR(i, V::kLanes - 1) {
    if (i < count) p[i] = v[i];
  }
}

}  // namespace tenon::cpu::microkernel
