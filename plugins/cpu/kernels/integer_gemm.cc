#include "cpu/kernels/integer_gemm.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/kernels/integer_chunk.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kGroupRows = int64_t{5} * kTileRows;
constexpr int64_t kSliceDepth = 1024;
constexpr int64_t kSliceBytes = 32 << 10;  // Of a panel, which stays in the first-level cache.

// Returns false if that way does not take these weights.
bool PackPanel(const IntegerMicrokernels& kernels, uint32_t way, int64_t depth, int64_t columns,
               ByteMatrix b, int8_t* panel) {
  const IntegerTiles& tiles = kernels.ways[way];
  constexpr int kMaxWidth = kMaxTileVectors * kMaxLanes;
  const int64_t width = RoundUp(columns, kernels.lanes);
  const uint8_t flip = b.is_signed ? 0 : kTopBit;
  // Rows that are not whole and dense are copied here. The last row stays all zeros, once flipped.
  uint8_t staged[kMaxGroup + 1][kMaxWidth];
  std::memset(staged, flip, sizeof staged);
  const auto row_at = [&](int64_t k, uint8_t* copy) -> const uint8_t* {
    if (k >= depth) return staged[kMaxGroup];
    const uint8_t* row = static_cast<const uint8_t*>(b.data) + k * b.row_stride;
    if (b.column_stride == 1 && columns == width) return row;
    if (b.column_stride == 1) return static_cast<uint8_t*>(std::memcpy(copy, row, columns));
    for (int64_t j = 0; j < columns; ++j) copy[j] = row[j * b.column_stride];
    return copy;
  };
  uint32_t sums[2 * kMaxWidth] = {};
  for (int64_t k = 0; k < RoundUp(depth, kMaxGroup); k += tiles.group) {
    const uint8_t* rows[kMaxGroup];
    for (int64_t i = 0; i < tiles.group; ++i) rows[i] = row_at(k + i, staged[i]);
    if (!tiles.pack_columns(rows, width, flip, panel + (kPanelHeaderBytes + k) * width, sums)) {
      return false;
    }
  }
  std::fill_n(sums + width, width, way);
  std::memcpy(panel, sums, width * kPanelHeaderBytes);
  return true;
}

// Computes a chunk, a few rows at a time, whose sums stay in the cache.
class ChunkWorker {
 public:
  ChunkWorker(const IntegerGemm& gemm, int64_t first_column, int64_t columns)
      : gemm_(gemm),
        kernels_(IntegerMicrokernelsFor(gemm.isa)),
        chunk_(gemm, first_column, columns, kernels_.shift_of_a) {
    for (int64_t j = 0; j < columns; j += kernels_.panel_width) has_way_[chunk_.Way(j)] = true;
  }

  void Compute(int64_t first_row, int64_t rows) {
    chunk_.PrefetchResults(first_row, rows);
    uint32_t row_sums[kGroupRows] = {};
    for (uint32_t way = 0; way < kernels_.way_count; ++way) {
      if (has_way_[way]) Multiply(way, first_row, rows, row_sums);
    }
    chunk_.Store(first_row, rows, sums_[0], kSumColumns, row_sums);
  }

 private:
  // For the panels of one way. Also sums the rows of A, unless the terms are plain.
  void Multiply(uint32_t way, int64_t first_row, int64_t rows, uint32_t* row_sums) {
    const IntegerTiles& tiles = kernels_.ways[way];
    const bool reads_in_place = tiles.group == kMaxGroup && gemm_.depth % kMaxGroup == 0 &&
                                chunk_.FlipOfA() == 0 && chunk_.is_plain();
    const int64_t slice_depth =
        std::min(kSliceDepth * tiles.group / kMaxGroup, kSliceBytes / kernels_.panel_width);
    const auto* const a = static_cast<const uint8_t*>(gemm_.a) + first_row * gemm_.a_stride;
    std::fill_n(row_sums, rows, 0);
    int64_t begin = 0;
    do {
      const int64_t depth = std::min(slice_depth, gemm_.depth - begin);
      IntegerTile tile{.a = reads_in_place ? a + begin : reinterpret_cast<const uint8_t*>(a_),
                       .a_stride = reads_in_place ? gemm_.a_stride : int64_t{sizeof a_[0]},
                       .groups = CeilDiv(depth, tiles.group),
                       .adds = begin > 0};
      for (int64_t r = 0; r < rows && !reads_in_place; ++r) {
        row_sums[r] +=
            tiles.pack_row(a + r * gemm_.a_stride + begin, depth, chunk_.FlipOfA(), a_[r]);
      }
      MultiplySlice(way, tile, rows, begin, begin + depth);
      begin += depth;
    } while (begin < gemm_.depth);
  }

  // Where the weights are that follow the panel at j: in this slice, the next, or the next chunk.
  uintptr_t NextWeights(int64_t j, int64_t begin, int64_t end) const {
    const int64_t width = kernels_.panel_width;
    if (j + width < chunk_.columns()) {
      return reinterpret_cast<uintptr_t>(chunk_.Weights(j + width, begin));
    }
    return reinterpret_cast<uintptr_t>(end < gemm_.depth ? chunk_.Weights(0, end)
                                                         : chunk_.Weights(j, end));
  }

  void MultiplySlice(uint32_t way, IntegerTile& tile, int64_t rows, int64_t begin, int64_t end) {
    const uint8_t* const a = tile.a;
    const int64_t count = CeilDiv(rows, kTileRows);
    const int64_t low_height = rows / count;
    const int64_t high_tiles = rows % count;
    const int log_lanes = std::countr_zero(static_cast<uint64_t>(kernels_.lanes));
    const int64_t group_bytes = kernels_.panel_width * kernels_.ways[way].group;
    tile.prefetch_step = std::min<int64_t>(CeilDiv(group_bytes, count), kLineBytes);
    for (int64_t j = 0; j < chunk_.columns(); j += kernels_.panel_width) {
      if (chunk_.Way(j) != way) continue;
      const int64_t vectors = chunk_.Width(j) >> log_lanes;
      tile.a = a;
      tile.b = chunk_.Weights(j, begin);
      tile.sums = sums_[0] + j;
      tile.prefetch = NextWeights(j, begin, end);
      for (int64_t i = 0;; ++i) {
        const int64_t height = low_height + (i < high_tiles ? 1 : 0);
        kernels_.ways[way].multiply[height - 1][vectors - 1](tile);
        if (i + 1 == count) break;
        tile.a += height * tile.a_stride;
        tile.sums += height * kSumColumns;
        tile.prefetch += tile.groups * tile.prefetch_step;
      }
    }
  }

  const IntegerGemm& gemm_;
  const IntegerMicrokernels& kernels_;
  const IntegerChunk chunk_;
  bool has_way_[2] = {};
  alignas(kLineBytes) uint32_t a_[kGroupRows][(kSliceDepth + kLineBytes) / sizeof(uint32_t)];
  alignas(kLineBytes) uint32_t sums_[kGroupRows][kSumColumns];
};

}  // namespace

std::string IntegerLayoutName(Isa isa) {
  const IntegerMicrokernels& kernels = IntegerMicrokernelsFor(isa);
  return Format("{} in {} lanes of {}", NameOf(isa), kernels.lanes, kernels.ways[0].group);
}

// The last panel is only as many vectors wide as it must be.
int64_t PackedIntegerSize(Isa isa, int64_t depth, int64_t columns) {
  const IntegerMicrokernels& kernels = IntegerMicrokernelsFor(isa);
  return PackedBytesPerColumn(depth) * RoundUp(columns, kernels.lanes);
}

void PackIntegers(Isa isa, int64_t depth, int64_t columns, ByteMatrix b, void* packed) {
  const IntegerMicrokernels& kernels = IntegerMicrokernelsFor(isa);
  for (int64_t j = 0; j < columns; j += kernels.panel_width) {
    const int64_t count = std::min(kernels.panel_width, columns - j);
    ByteMatrix part = b;
    if (depth > 0) part.data = static_cast<const uint8_t*>(b.data) + j * b.column_stride;
    int8_t* const panel = static_cast<int8_t*>(packed) + j * PackedBytesPerColumn(depth);
    for (uint32_t way = 0; !PackPanel(kernels, way, depth, count, part, panel);) ++way;
  }
}

void Multiply(const IntegerGemm& gemm, const Block& block) {
  for (int64_t j = block.column_begin; j < block.column_end; j += kSumColumns) {
    ChunkWorker chunk(gemm, j, std::min<int64_t>(kSumColumns, block.column_end - j));
    // Whole tiles, but for the last two groups, which share what is left.
    for (int64_t i = block.row_begin, rows = 0; i < block.row_end; i += rows) {
      const int64_t left = block.row_end - i;
      rows = left <= kGroupRows ? left : std::min(kGroupRows, RoundUp(left / 2, kTileRows));
      chunk.Compute(i, rows);
    }
  }
}

void Multiply(const IntegerGemm& gemm) { Multiply(gemm, {0, gemm.rows, 0, gemm.columns}); }

}  // namespace tenon::cpu
