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
#include "cpu/kernels/winograd_microkernel_templates.h"

namespace tenon::cpu::microkernel {

template <class V, int kRows, int kVectors>
void MultiplyTile(const GemmTile& tile) {
  constexpr int kWidth = kVectors * V::kLanes;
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
  const float* b = tile.b;
  uintptr_t prefetch = tile.prefetch;
  for (int64_t segment = 0; segment < tile.segments; ++segment) {
    const float* a[kRows];
    TENON_UNROLLED_FOR(r, kRows) a[r] = tile.a[segment * tile.a_stride + r] + tile.a_offset;
    // Unrolled in the source instead, this makes GCC spill the sums.
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, b += kWidth, prefetch += tile.prefetch_step) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every object.
      __builtin_prefetch(reinterpret_cast<const char*>(prefetch), 0, 2);
      typename V::Vec b_row[kVectors];
      TENON_UNROLLED_FOR(v, kVectors) b_row[v] = V::Load(b + v * V::kLanes);
      TENON_UNROLLED_FOR(r, kRows) {
        const auto x = V::Splat(a[r][k]);
        TENON_UNROLLED_FOR(v, kVectors) sums.at[r][v] = V::MulAdd(x, b_row[v], sums.at[r][v]);
      }
    }
  }
  sums.Store(tile.store, tile.c, tile.c_stride, 0, 0);
}

enum class Reduction { kWeightedSum, kSum, kMax };

template <class V, Reduction kReduction, int kPixels, int kVectors>
[[gnu::always_inline]] inline void ReduceTile(const PixelRun& run, int64_t pixel, int64_t channel,
                                              int64_t channels) {
  Accumulators<V, kPixels, kVectors> results(kReduction == Reduction::kMax ? -__builtin_inff() : 0,
                                             channels);
  const int64_t origin = pixel * run.input_step + channel;
  for (const Tap* tap = run.taps; tap != run.taps + run.tap_count; ++tap) {
    const float* input = run.input + (origin + tap->input);
    TENON_UNROLLED_FOR(v, kVectors) {
      TENON_UNROLLED_FOR(p, kPixels) {
        const auto x = results.Load(input + p * run.input_step, v);
        auto& result = results.at[p][v];
        if constexpr (kReduction == Reduction::kWeightedSum) {
          result = V::MulAdd(x, results.Load(run.weights + channel + tap->weight, v), result);
        } else if constexpr (kReduction == Reduction::kSum) {
          result += x;
        } else {
          result = x == x ? V::Max(x, result) : x;  // NOLINT(misc-redundant-expression): NaN wins.
        }
      }
    }
  }
  results.Store(run.store, run.output, run.channels, pixel, channel);
}

template <class V, Reduction kReduction, int kPixels, int kVectors>
[[gnu::always_inline]] inline void ReducePixels(const PixelRun& run, int64_t pixel) {
  constexpr int kWidth = kVectors * V::kLanes;
  int64_t channel = 0;
  for (; channel + kWidth <= run.channels; channel += kWidth) {
    ReduceTile<V, kReduction, kPixels, kVectors>(run, pixel, channel, kWidth);
  }
  for (; channel < run.channels; channel += V::kLanes) {
    const int64_t rest = run.channels - channel;
    ReduceTile<V, kReduction, kPixels, 1>(run, pixel, channel, rest < V::kLanes ? rest : V::kLanes);
  }
}

template <class V, Reduction kReduction>
void ReduceRun(const PixelRun& shared_run) {
  const PixelRun run = shared_run;  // A copy that no store can change, so it is read only once.
  int64_t pixel = 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) ReducePixels<V, kReduction, 4, 2>(run, pixel);
  for (; pixel < run.pixels; ++pixel) ReducePixels<V, kReduction, 1, 4>(run, pixel);
}

template <class V, int kTile = 0>
consteval Microkernels MakeTable() {
  if constexpr (kTile == kTileRows * V::kTileVectors) {
    return {.lanes = V::kLanes,
            .panel_width = V::kTileVectors * V::kLanes,
            .gemm = {},
            .weighted_sum = ReduceRun<V, Reduction::kWeightedSum>,
            .sum = ReduceRun<V, Reduction::kSum>,
            .max = ReduceRun<V, Reduction::kMax>,
            .transform_filters = Winograd<V>::TransformFilters,
            .transform_patch = Winograd<V>::TransformPatch,
            .transform_sums = Winograd<V>::TransformSums};
  } else {
    constexpr int kRows = kTile / V::kTileVectors + 1;
    constexpr int kVectors = kTile % V::kTileVectors + 1;
    Microkernels table = MakeTable<V, kTile + 1>();
    table.gemm[kRows - 1][kVectors - 1] = MultiplyTile<V, kRows, kVectors>;
    return table;
  }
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
