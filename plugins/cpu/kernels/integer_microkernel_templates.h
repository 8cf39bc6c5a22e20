// The integer microkernels, written once over a vector type V that offers:
//
//   Vec                   kLanes sums of 32 bits
//   Floats                as many floats
//   kTileVectors          how many of them a row of a tile has
//   Element               what a group of A is made of: uint8_t or uint16_t
//   LoadGroups(p)         a group of B for each of kLanes columns
//   SplatGroup(word)      a group of A
//   DotAdd(a, b, sums)    adds to each sum the products within its group, exactly
//   kSaturates            optional: DotAdd is exact only if each pair of products fits in 16 bits
//   kShiftOfA             optional: what SplatGroup takes from each element
//   DotCodes(codes, word, partial)   adds the products of each lane's four bytes, which are below
//                         16, with the word's four signed ones; for up to eight calls in a row
//   SumOf(partial)        what those have added up
//   LoadBytes(p), StoreBytes(p, v)   optional: between kLanes bytes and the lanes' lowest ones
//
// The rules of microkernel_templates.h hold here too. The loops around the tiles are left to the
// compiler's vectoriser.
#pragma once

#include <cstdint>

#include "cpu/kernels/code_microkernel_templates.h"
#include "cpu/kernels/integer_microkernels.h"
#include "cpu/kernels/microkernel_templates.h"

namespace tenon::cpu::integer_microkernel {

template <class V>
inline constexpr int kGroup = sizeof(uint32_t) / sizeof(typename V::Element);

template <class V>
uint32_t PackRow(const uint8_t* __restrict bytes, int64_t count, uint8_t flip,
                 uint32_t* __restrict groups) {
  using Element = typename V::Element;
  if (count % kGroup<V> != 0) groups[count / kGroup<V>] = 0;
  uint32_t sum = 0;
  for (int64_t k = 0; k < count; ++k) {
    const Element element = static_cast<uint8_t>(bytes[k] ^ flip);
    __builtin_memcpy(reinterpret_cast<char*>(groups) + k * sizeof element, &element,
                     sizeof element);
    sum += element;
  }
  return sum;
}

template <class V>
bool PackColumns(const uint8_t* const* rows, int64_t columns, uint8_t flip,
                 int8_t* __restrict groups, uint32_t* __restrict sums) {
  const uint8_t* row[kGroup<V>];
  TENON_UNROLLED_FOR(i, kGroup<V>) row[i] = rows[i];
  for (int64_t j = 0; j < columns; ++j) {
    int16_t sum = 0;
    TENON_UNROLLED_FOR(i, kGroup<V>) {
      const auto byte = static_cast<int8_t>(row[i][j] ^ flip);
      groups[j * kGroup<V> + i] = byte;
      sum = static_cast<int16_t>(sum + byte);
    }
    sums[j] += sum;
  }
  if constexpr (requires { V::kSaturates; }) {
    constexpr int kMostForPair = INT16_MAX / UINT8_MAX;
    int misfits = 0;
    for (int64_t i = 0; i < columns * kGroup<V>; i += 2) {
      const int pair = groups[i] + groups[i + 1];
      misfits |= pair > kMostForPair || pair < -kMostForPair;
    }
    return misfits == 0;
  }
  return true;
}

template <class V, int kRows, int kVectors>
void MultiplyTile(const IntegerTile& tile) {
  constexpr int kVectorBytes = V::kLanes * kGroup<V>;
  using Vec = typename V::Vec;
  Vec sums[kRows][kVectors];
  TENON_UNROLLED_FOR(r, kRows) { TENON_UNROLLED_FOR(v, kVectors) sums[r][v] = Vec{}; }
  const int8_t* b = tile.b;
  const int64_t stride = tile.a_stride;
  const uint8_t* const end = tile.a + tile.groups * sizeof(uint32_t);
  for (const uint8_t* a = tile.a; a != end; a += sizeof(uint32_t), b += kVectors * kVectorBytes) {
    decltype(V::LoadGroups(b)) b_row[kVectors];
    TENON_UNROLLED_FOR(v, kVectors) b_row[v] = V::LoadGroups(b + v * kVectorBytes);
    TENON_UNROLLED_FOR(r, kRows) {
      const auto x = V::SplatGroup(LoadVector<V, uint32_t>(a + r * stride));
      TENON_UNROLLED_FOR(v, kVectors) sums[r][v] = V::DotAdd(x, b_row[v], sums[r][v]);
    }
  }
  uint32_t* const first = tile.sums;
  const bool adds = tile.adds;
  TENON_UNROLLED_FOR(r, kRows) {
    TENON_UNROLLED_FOR(v, kVectors) {
      uint32_t* target = first + r * kSumColumns + v * V::kLanes;
      Vec total = {};
      if (adds) __builtin_memcpy(&total, target, sizeof total);
      total += sums[r][v];
      __builtin_memcpy(target, &total, sizeof total);
    }
  }
}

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
[[gnu::always_inline]] inline typename V::Floats ToFloats(typename V::Vec words) {
  using Floats = typename V::Floats;
  return __builtin_convertvector(reinterpret_cast<decltype(Floats() < Floats())>(words), Floats);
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
  for (int64_t r = 0; r < rows.count; ++r) {
    for (int64_t j = 0; j < columns.count; j += V::kLanes) {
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
  for (int64_t i = 0; i < count; ++i) y[i] = RoundToByte<V>(x[i] / scale, range);
}

template <class V>
void Dequantize(const uint8_t* __restrict x, int64_t count, float scale, int32_t zero_point,
                int32_t least, float* __restrict y) {
  for (int64_t i = 0; i < count; ++i) {
    y[i] = static_cast<float>(static_cast<uint8_t>(x[i] - least) + least - zero_point) * scale;
  }
}

template <class V, int kTile = 0>
consteval IntegerTiles MakeTiles() {
  if constexpr (kTile == kTileRows * V::kTileVectors) {
    return {.group = kGroup<V>, .pack_row = PackRow<V>, .pack_columns = PackColumns<V>};
  } else {
    constexpr int kRows = kTile / V::kTileVectors + 1;
    constexpr int kVectors = kTile % V::kTileVectors + 1;
    IntegerTiles tiles = MakeTiles<V, kTile + 1>();
    tiles.multiply[kRows - 1][kVectors - 1] = MultiplyTile<V, kRows, kVectors>;
    return tiles;
  }
}

// `Faster` may be one more V, for the weights that it takes.
template <class V, class... Faster>
consteval IntegerMicrokernels MakeTable(const WinogradByteMicrokernels* winograd = nullptr) {
  uint32_t shift_of_a = 0;
  if constexpr (requires { V::kShiftOfA; }) shift_of_a = V::kShiftOfA;
  return {.lanes = V::kLanes,
          .panel_width = V::kTileVectors * V::kLanes,
          .shift_of_a = shift_of_a,
          .way_count = 1 + sizeof...(Faster),
          .ways = {MakeTiles<Faster>()..., MakeTiles<V>()},
          .store_integers = StoreIntegers<V>,
          .store_floats = StoreFloats<V>,
          .store_bytes = StoreBytes<V>,
          .widen_range = WidenRange<V>,
          .quantize = Quantize<V>,
          .dequantize = Dequantize<V>,
          .add_bytes = AddBytes<V>,
          .codes = {kCodeMicrokernels<V, 2>, kCodeMicrokernels<V, 4>, kCodeMicrokernels<V, 8>},
          .round_groups = RoundGroups<V>,
          .multiply_rounded_row = MultiplyRounded<V, 1>,
          .multiply_rounded_rows = MultiplyRounded<V, kStripRows>,
          .winograd = winograd};
}

}  // namespace tenon::cpu::integer_microkernel
