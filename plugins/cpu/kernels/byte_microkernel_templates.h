// The microkernels between sums, floats and bytes. They take the V of
// integer_microkernel_templates.h, and its rules hold.
#pragma once

#include "cpu/kernels/code_microkernel_templates.h"

namespace tenon::cpu::integer_microkernel {

// Calls visit(j, at, sum) for each result, which is in column j and `at` elements into the output.
// The zero points are taken out: sum((a - p) * (b - q)) = sum(a * b) - p * sum(b) - q * sum(a - p).
template <class V, class F>
[[gnu::always_inline]] inline void ForEachSum(const ColumnTerms& columns, SumRows rows, F visit) {
  const int64_t count = columns.count;
  const bool is_plain = columns.is_plain;
  for (int64_t r = 0; r < rows.count; ++r) {
    const uint32_t* const sums = rows.sums + r * rows.stride;
    const int64_t first = r * rows.c_stride;
    for (int64_t j = 0; is_plain && j < count; ++j) {
      visit(j, first + j, static_cast<int32_t>(sums[j] + columns.bias[j]));
    }
    for (int64_t j = 0; !is_plain && j < count; ++j) {
      visit(j, first + j,
            static_cast<int32_t>(sums[j] + rows.bias + columns.bias[j] -
                                 rows.zero_point * columns.sums[j] -
                                 columns.zero_points[j] * rows.centred_sum));
    }
  }
}

template <class V>
void StoreIntegers(const ColumnTerms& columns, const SumRows& rows, int32_t* __restrict c) {
  ForEachSum<V>(columns, rows, [&](int64_t, int64_t at, int32_t sum) { c[at] = sum; });
}

template <class V>
void StoreFloats(const ColumnTerms& columns, const SumRows& rows, const StoreRule& shared_rule,
                 float* c) {
  const StoreRule rule = shared_rule;
  const int64_t count = columns.count;
  ForEachSum<V>(columns, rows, [&, scale = rows.scale](int64_t j, int64_t at, int32_t sum) {
    float x = static_cast<float>(sum) * (scale * columns.scales[j]);
    if (rule.bias != nullptr) x += rule.bias[j];
    if (rule.addend != nullptr) x += rule.addend[at];
    c[at] = x;
  });
  for (int64_t r = 0; rule.clamps && r < rows.count; ++r) {
    float* const row = c + r * rows.c_stride;
    for (int64_t j = 0; j < count; ++j) {
      const float x = row[j] < rule.min ? rule.min : row[j];
      row[j] = x > rule.max ? rule.max : x;
    }
  }
}

template <class V>
[[gnu::always_inline]] inline uint8_t RoundToByte(float x, ByteRange range) {
  x = x > range.min ? x : range.min;
  x = x < range.max ? x : range.max;
  return static_cast<uint8_t>(__builtin_bit_cast(int32_t, x + kRounder) + range.zero_point);
}

template <class V>
[[gnu::always_inline]] inline typename V::Vec LoadBytes(const uint8_t* bytes) {
  using Bytes [[gnu::vector_size(V::kLanes)]] = uint8_t;
  if constexpr (requires { V::LoadBytes(bytes); }) {
    return V::LoadBytes(bytes);
  } else {
    return __builtin_convertvector(LoadVector<V, Bytes>(bytes), typename V::Vec);
  }
}

// RoundToByte, for a vector.
template <class V>
[[gnu::always_inline]] inline void RoundToBytes(typename V::Floats x, ByteRange range, uint8_t* y) {
  using Bytes [[gnu::vector_size(V::kLanes)]] = uint8_t;
  x = x > range.min ? x : range.min;
  x = x < range.max ? x : range.max;
  const auto words =
      reinterpret_cast<typename V::Vec>(x + kRounder) + static_cast<uint32_t>(range.zero_point);
  if constexpr (requires { V::StoreBytes(y, words); }) {
    V::StoreBytes(y, words);
  } else {
    const Bytes bytes = __builtin_convertvector(words, Bytes);
    __builtin_memcpy(y, &bytes, sizeof bytes);
  }
}

template <class V>
void StoreBytes(const ColumnTerms& columns, const SumRows& shared_rows,
                const ByteRange& shared_range, uint8_t* __restrict c) {
  using Floats = typename V::Floats;
  using Vec = typename V::Vec;
  const ByteRange range = shared_range;
  const SumRows rows = shared_rows;
  if (!columns.is_plain || columns.count % V::kLanes != 0) {
    return ForEachSum<V>(columns, rows, [&](int64_t j, int64_t at, int32_t sum) {
      const float x = static_cast<float>(sum) * (rows.scale * columns.scales[j]);
      c[at] = RoundToByte<V>(x + columns.shifts[j], range);
    });
  }
  const int64_t count = columns.count;
  for (int64_t r = 0; r < rows.count; ++r) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; j += V::kLanes) {
      const Vec sums = LoadVector<V, Vec>(rows.sums + r * rows.stride + j) +
                       LoadVector<V, Vec>(columns.bias + j);
      const Floats x = ToFloats<V>(sums) * (rows.scale * LoadVector<V, Floats>(columns.scales + j));
      RoundToBytes<V>(x + LoadVector<V, Floats>(columns.shifts + j), range,
                      c + r * rows.c_stride + j);
    }
  }
}

template <class V>
void AddBytes(const uint8_t* a, const uint8_t* b, int64_t count, const ByteSum& shared_sum,
              uint8_t* y) {
  const ByteSum sum = shared_sum;
  const auto centred = [&](const uint8_t* bytes, uint32_t zero_point) {
    return ToFloats<V>((LoadBytes<V>(bytes) ^ uint32_t{sum.flip}) - zero_point);
  };
  const int64_t whole = count - count % V::kLanes;
  for (int64_t i = 0; i < whole; i += V::kLanes) {
    RoundToBytes<V>(centred(a + i, sum.a_zero_point) * sum.a_factor +
                        centred(b + i, sum.b_zero_point) * sum.b_factor,
                    sum.range, y + i);
  }
  if (whole == count) return;
  uint8_t rest[2][V::kLanes] = {};
  __builtin_memcpy(rest[0], a + whole, count - whole);
  __builtin_memcpy(rest[1], b + whole, count - whole);
  AddBytes<V>(rest[0], rest[1], V::kLanes, sum, rest[0]);
  __builtin_memcpy(y + whole, rest[0], count - whole);
}

template <class V>
void WidenRange(const float* x, int64_t count, float& min, float& max) {
  using Floats = typename V::Floats;
  constexpr int kChains = 4;
  Floats lows[kChains] = {};
  Floats highs[kChains] = {};
  int64_t i = 0;
  for (; i + kChains * V::kLanes <= count; i += kChains * V::kLanes) {
    TENON_UNROLLED_FOR(chain, kChains) {
      const auto v = LoadVector<V, Floats>(x + i + chain * V::kLanes);
      lows[chain] = v < lows[chain] ? v : lows[chain];
      highs[chain] = v > highs[chain] ? v : highs[chain];
    }
  }
  const auto include = [&](float low, float high) {
    min = low < min ? low : min;
    max = high > max ? high : max;
  };
  for (; i < count; ++i) include(x[i], x[i]);
  TENON_UNROLLED_FOR(chain, kChains) {
    const Floats low = lows[chain];
    const Floats high = highs[chain];
    for (int lane = 0; lane < V::kLanes; ++lane) include(low[lane], high[lane]);
  }
}

template <class V>
void Quantize(const float* __restrict x, int64_t count, float scale, int32_t zero_point,
              int32_t least, uint8_t* __restrict y) {
  const auto min = static_cast<float>(least - zero_point);
  const ByteRange range{min, min + UINT8_MAX, zero_point};
  int64_t i = 0;
  for (; i + V::kLanes <= count; i += V::kLanes) {
    RoundToBytes<V>(LoadVector<V, typename V::Floats>(x + i) / scale, range, y + i);
  }
  for (; i < count; ++i) y[i] = RoundToByte<V>(x[i] / scale, range);
}

template <class V>
void Dequantize(const uint8_t* __restrict x, int64_t count, float scale, int32_t zero_point,
                int32_t least, float* __restrict y) {
  const uint32_t flip = static_cast<uint8_t>(least);
  const uint32_t shift = least - zero_point;
  int64_t i = 0;
  for (; i + V::kLanes <= count; i += V::kLanes) {
    const typename V::Floats v = ToFloats<V>((LoadBytes<V>(x + i) ^ flip) + shift) * scale;
    __builtin_memcpy(y + i, &v, sizeof v);
  }
  for (; i < count; ++i) {
    y[i] = static_cast<float>(static_cast<uint8_t>(x[i] - least) + least - zero_point) * scale;
  }
}

}  // namespace tenon::cpu::integer_microkernel
