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

#include "cpu/kernels/byte_microkernel_templates.h"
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
  uintptr_t prefetch = tile.prefetch;
  for (const uint8_t* a = tile.a; a != end; a += sizeof(uint32_t), b += kVectors * kVectorBytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every object.
    __builtin_prefetch(reinterpret_cast<const char*>(prefetch), 0, 2);
    prefetch += tile.prefetch_step;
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
  StripProducts<RoundedGroup> rounded_strips{MultiplyRounded<V, 1, kStripsAtOnce>, nullptr};
  if constexpr (V::kTileVectors == kMaxTileVectors) {
    rounded_strips.of_rows = MultiplyRounded<V, kStripRows, kStripsAtOnce>;
  }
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
          .rounded_strip = {MultiplyRounded<V, 1, 1>, MultiplyRounded<V, kStripRows, 1>},
          .rounded_strips = rounded_strips,
          .winograd = winograd};
}

}  // namespace tenon::cpu::integer_microkernel
