// Results in registers, over the V of microkernel_templates.h, whose rules hold.
#pragma once

#include <cstdint>

#include "cpu/kernels/microkernels.h"

// Results stay in registers only if every index into them is a constant.
#define TENON_UNROLLED_FOR(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < (count); ++i)

namespace tenon::cpu::microkernel {

// kRows x kVectors registers, of which the last in each row may be partly used.
template <class V, int kRows, int kVectors>
struct Accumulators {
  using Vec = typename V::Vec;

  [[gnu::always_inline]] Accumulators(float start, int64_t columns)
      : last_lanes(static_cast<int>(columns) - (kVectors - 1) * V::kLanes) {
    TENON_UNROLLED_FOR(r, kRows) { TENON_UNROLLED_FOR(v, kVectors) at[r][v] = V::Splat(start); }
  }

  [[gnu::always_inline]] bool IsWhole(int v) const {
    return v < kVectors - 1 || __builtin_expect(last_lanes == V::kLanes, 1);
  }

  [[gnu::always_inline]] Vec Load(const float* row, int v) const {
    row += v * V::kLanes;
    return IsWhole(v) ? V::Load(row) : V::LoadFirst(row, last_lanes);
  }

  [[gnu::always_inline]] void Add(const float* rows, int64_t stride) {
    TENON_UNROLLED_FOR(v, kVectors) {
      TENON_UNROLLED_FOR(r, kRows) at[r][v] += Load(rows + r * stride, v);
    }
  }

  // Writes them from `row` and `column` on. Those also count for the rule's arrays.
  [[gnu::always_inline]] void Store(const StoreRule& rule, float* output, int64_t stride,
                                    int64_t row, int64_t column) {
    const int64_t offset = row * stride + column;
    if (rule.scale != 1) {
      TENON_UNROLLED_FOR(r, kRows) {
        TENON_UNROLLED_FOR(v, kVectors) at[r][v] *= V::Splat(rule.scale);
      }
    }
    if (rule.bias != nullptr) Add(rule.bias + column, 0);
    if (rule.addend != nullptr) Add(rule.addend + offset, stride);
    if (rule.clamps) {
      const Vec min = V::Splat(rule.min);
      const Vec max = V::Splat(rule.max);
      TENON_UNROLLED_FOR(r, kRows) {
        TENON_UNROLLED_FOR(v, kVectors) at[r][v] = V::Min(max, V::Max(min, at[r][v]));
      }
    }
    TENON_UNROLLED_FOR(r, kRows) {
      TENON_UNROLLED_FOR(v, kVectors) {
        float* target = output + offset + r * stride + v * V::kLanes;
        IsWhole(v) ? V::Store(target, at[r][v]) : V::StoreFirst(target, last_lanes, at[r][v]);
      }
    }
  }

  Vec at[kRows][kVectors];
  int last_lanes;
};

}  // namespace tenon::cpu::microkernel
