// The microkernels of pools and depthwise convolutions, over the V of microkernel_templates.h,
// whose rules hold.
#pragma once

#include "cpu/kernels/accumulators.h"

namespace tenon::cpu::microkernel {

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

// Sums in the order that ReduceTile does. Column i of the windows is in the image if bit i of
// `inside` is set.
template <class V, int kWidth, int kStride>
[[gnu::always_inline]] inline void SlideTile(const SlidingLine& line, int64_t pixel,
                                             uint32_t inside, int64_t channel, int64_t channels) {
  Accumulators<V, kSlidePixels, 1> sums(0, channels);
  const int64_t origin = (pixel * kStride - line.pad) * line.channels + channel;
  for (const Tap* row = line.rows; row != line.rows + line.row_count; ++row) {
    typename V::Vec weights[kWidth];
    TENON_UNROLLED_FOR(cell, kWidth) {
      weights[cell] = sums.Load(line.weights + row->weight + cell * line.channels + channel, 0);
    }
    int64_t at = origin + row->input;
    TENON_UNROLLED_FOR(i, (kSlidePixels - 1) * kStride + kWidth) {
      if (__builtin_expect((inside >> i & 1) != 0, 1)) {
        const auto x = sums.Load(line.input + at, 0);
        TENON_UNROLLED_FOR(p, kSlidePixels) {
          const int cell = i - p * kStride;
          if (cell >= 0 && cell < kWidth)
            sums.at[p][0] = V::MulAdd(x, weights[cell], sums.at[p][0]);
        }
      }
      at += line.channels;
      asm("" : "+r"(at));  // Or GCC keeps an address for each column, on the stack.
    }
  }
  sums.Store(line.store, line.output, line.channels, pixel, channel);
}

template <class V, int kWidth, int kStride>
void Slide(const SlidingLine& shared_line) {
  const SlidingLine line = shared_line;
  for (int64_t pixel = 0; pixel < line.pixels; pixel += kSlidePixels) {
    const auto columns_before = [&](int64_t x) {
      const int64_t count = x - (pixel * kStride - line.pad);
      return count <= 0 ? 0 : count >= 32 ? UINT32_MAX : (1U << count) - 1;
    };
    const uint32_t inside = columns_before(line.input_width) & ~columns_before(0);
    int64_t channel = 0;
    for (; channel + V::kLanes <= line.channels; channel += V::kLanes) {
      SlideTile<V, kWidth, kStride>(line, pixel, inside, channel, V::kLanes);
    }
    if (channel == line.channels) continue;
    SlideTile<V, kWidth, kStride>(line, pixel, inside, channel, line.channels - channel);
  }
}

}  // namespace tenon::cpu::microkernel
