// The three transforms of Winograd's F(4 x 4, 3 x 3), over the V of microkernel_templates.h, whose
// rules hold. Filters and patches are polynomials, evaluated at 0, a, -a, b, -b and infinity.
#pragma once

#include "cpu/kernels/accumulators.h"

namespace tenon::cpu::microkernel {

template <class V>
struct Winograd {
  using Vec = typename V::Vec;
  static constexpr float kA = kWinogradPoints[1];
  static constexpr float kB = kWinogradPoints[2];
  static constexpr float kA2 = kA * kA;
  static constexpr float kB2 = kB * kB;
  // The interpolation's denominators. Patches take them, being transformed less often than filters.
  static constexpr float kForA = 1 / (2 * kA2 * (kA2 - kB2));
  static constexpr float kForB = 1 / (2 * kB2 * (kB2 - kA2));

  [[gnu::always_inline]] static Vec MulAdd(float factor, Vec x, Vec addend) {
    return V::MulAdd(V::Splat(factor), x, addend);
  }

  [[gnu::always_inline]] static void EvaluateRow(const Vec (&row)[3], float* output,
                                                 int64_t stride) {
    const Vec even_a = MulAdd(kA2, row[2], row[0]);
    const Vec even_b = MulAdd(kB2, row[2], row[0]);
    const Vec values[] = {row[0],
                          MulAdd(kA, row[1], even_a),
                          MulAdd(-kA, row[1], even_a),
                          MulAdd(kB, row[1], even_b),
                          MulAdd(-kB, row[1], even_b),
                          row[2]};
    TENON_UNROLLED_FOR(x, kPatchSide) V::Store(output + x * stride, values[x]);
  }

  static void TransformFilters(const FilterTransform& shared) {
    const FilterTransform job = shared;  // A copy that no store can change.
    for (int64_t i = 0; i < job.count; i += V::kLanes) {
      Vec first[3];
      Vec second[3];
      TENON_UNROLLED_FOR(x, 3) {
        const float* cell = job.weights + i + x * job.cell_stride;
        first[x] = V::Load(cell);
        second[x] = V::Load(cell + 6 * job.cell_stride);
        if (job.point == 0) continue;
        const Vec even = MulAdd(job.point * job.point, second[x], first[x]);
        const Vec middle = V::Load(cell + 3 * job.cell_stride);
        first[x] = MulAdd(job.point, middle, even);
        second[x] = MulAdd(-job.point, middle, even);
      }
      EvaluateRow(first, job.output + i, job.stride);
      EvaluateRow(second, job.output + i + kPatchSide * job.stride, job.stride);
    }
  }

  [[gnu::always_inline]] static void TransformLine(Vec (&d)[kPatchSide]) {
    const Vec even_a = MulAdd(-kB2, d[2], d[4]) * V::Splat(kForA);
    const Vec odd_a = MulAdd(-kB2, d[1], d[3]);
    const Vec even_b = MulAdd(-kA2, d[2], d[4]) * V::Splat(kForB);
    const Vec odd_b = MulAdd(-kA2, d[1], d[3]);
    d[0] = MulAdd(1 / (kA2 * kB2), MulAdd(-kA2 - kB2, d[2], d[4]), d[0]);
    d[5] = MulAdd(kA2 * kB2, d[1], MulAdd(-kA2 - kB2, d[3], d[5]));
    d[1] = MulAdd(kA * kForA, odd_a, even_a);
    d[2] = MulAdd(-kA * kForA, odd_a, even_a);
    d[3] = MulAdd(kB * kForB, odd_b, even_b);
    d[4] = MulAdd(-kB * kForB, odd_b, even_b);
  }

  static bool TransformPatch(const PatchTransform& shared) {
    const PatchTransform job = shared;
    Vec squares = V::Splat(0);
    for (int64_t next = 0; next < job.channels; next += V::kLanes) {
      const int64_t channel = next + V::kLanes <= job.channels ? next : job.channels - V::kLanes;
      Vec half[kPatchSide][kPatchSide];
      for (int x = 0; x < kPatchSide; ++x) {
        Vec d[kPatchSide];
        TENON_UNROLLED_FOR(y, kPatchSide) d[y] = V::Load(job.pixels[y * kPatchSide + x] + channel);
        TransformLine(d);
        // Between them, these two depend on the whole line.
        squares += V::MulAdd(d[0], d[0], d[5] * d[5]);
        TENON_UNROLLED_FOR(y, kPatchSide) half[y][x] = d[y];
      }
      float* output = job.output + channel;
      for (const auto& line : half) {
        Vec d[kPatchSide];
        TENON_UNROLLED_FOR(x, kPatchSide) d[x] = line[x];
        TransformLine(d);
        TENON_UNROLLED_FOR(x, kPatchSide) V::Store(output + x * job.stride, d[x]);
        output += kPatchSide * job.stride;
      }
    }
    bool is_finite = true;
    for (int lane = 0; lane < V::kLanes; ++lane) is_finite &= squares[lane] < __builtin_inff();
    return is_finite;
  }

  [[gnu::always_inline]] static void Interpolate(const Vec (&m)[kPatchSide], Vec (&y)[kTileSide]) {
    const Vec even_a = m[1] + m[2];
    const Vec odd_a = m[1] - m[2];
    const Vec even_b = m[3] + m[4];
    const Vec odd_b = m[3] - m[4];
    y[0] = m[0] + (even_a + even_b);
    y[1] = MulAdd(kA, odd_a, odd_b * V::Splat(kB));
    y[2] = MulAdd(kA2, even_a, even_b * V::Splat(kB2));
    y[3] = MulAdd(kA2 * kA, odd_a, MulAdd(kB2 * kB, odd_b, m[5]));
  }

  static void TransformSums(const SumTransform& shared) {
    const SumTransform job = shared;
    for (int64_t channel = 0; channel < job.channels; channel += V::kLanes) {
      const int64_t lanes = job.channels - channel < V::kLanes ? job.channels - channel : V::kLanes;
      Vec half[kTileSide][kPatchSide];
      Vec y[kTileSide];
      for (int x = 0; x < kPatchSide; ++x) {
        Vec m[kPatchSide];
        TENON_UNROLLED_FOR(i, kPatchSide) {
          m[i] = V::Load(job.sums + (i * kPatchSide + x) * job.stride + channel);
        }
        Interpolate(m, y);
        TENON_UNROLLED_FOR(i, kTileSide) half[i][x] = y[i];
      }
      for (int64_t line = 0; line < job.height; ++line) {
        Interpolate(half[line], y);
        const int64_t first = line * job.line_pixels;
        if (job.width == kTileSide) {
          Accumulators<V, kTileSide, 1> pixels(0, lanes);
          TENON_UNROLLED_FOR(x, kTileSide) pixels.at[x][0] = y[x];
          pixels.Store(job.store, job.output, job.pixel_stride, first, channel);
          continue;
        }
        for (int64_t x = 0; x < job.width; ++x) {
          Accumulators<V, 1, 1> pixel(0, lanes);
          pixel.at[0][0] = x == 0 ? y[0] : x == 1 ? y[1] : y[2];
          pixel.Store(job.store, job.output, job.pixel_stride, first + x, channel);
        }
      }
    }
  }
};

}  // namespace tenon::cpu::microkernel
