#include "cpu/kernels/integer_gemm.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/kernels/integer_microkernels.h"

namespace tenon::cpu {
namespace {

// The microkernels want A unsigned and B signed. Flipping the top bit of the bytes and of their
// zero points changes their type and keeps their differences.
constexpr uint8_t kTopBit = 0x80;
constexpr int64_t kGroupRows = int64_t{5} * kTileRows;
constexpr int64_t kSliceDepth = 1024;
constexpr int kMaxGroup = 4;
// A panel begins with the sum of each column, and as many words of which the first names its way.
constexpr int64_t kHeaderBytes = 2 * sizeof(uint32_t);

uint8_t ZeroPointAt(const ByteCoding& coding, int64_t index) {
  if (coding.zero_points == nullptr) return 0;
  return static_cast<const uint8_t*>(coding.zero_points)[index * coding.zero_point_step];
}

float ScaleAt(const ByteCoding& coding, int64_t index) {
  return coding.scales != nullptr ? coding.scales[index * coding.scale_step] : 1;
}

int64_t BytesPerColumn(int64_t depth) { return kHeaderBytes + RoundUp(depth, kMaxGroup); }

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
    if (!tiles.pack_columns(rows, width, flip, panel + (kHeaderBytes + k) * width, sums)) {
      return false;
    }
  }
  std::fill_n(sums + width, width, way);
  std::memcpy(panel, sums, width * kHeaderBytes);
  return true;
}

ByteRange RangeOfBytes(const IntegerGemm& gemm) {
  const int32_t least = gemm.output == IntegerOutput::kInt8 ? INT8_MIN : 0;
  const auto min = static_cast<float>(least - gemm.c_zero_point);
  const float max = min + UINT8_MAX;
  const StoreRule rule = gemm.epilogue.InRegisters();
  if (!rule.clamps) return {min, max, gemm.c_zero_point};
  return {std::clamp(rule.min / gemm.c_scale, min, max),
          std::clamp(rule.max / gemm.c_scale, min, max), gemm.c_zero_point};
}

// Computes up to kSumColumns columns, a few rows at a time, whose sums stay in the cache.
class Chunk {
 public:
  Chunk(const IntegerGemm& gemm, int64_t first_column, int64_t columns)
      : gemm_(gemm), kernels_(IntegerMicrokernelsFor(gemm.isa)), first_column_(first_column) {
    terms_.count = columns;
    const auto fill = [&](auto* terms, bool varies, auto term_of) {
      if (!varies) return void(std::fill_n(terms, columns, term_of(0)));
      for (int64_t j = 0; j < columns; ++j) terms[j] = term_of(first_column + j);
    };
    const ByteCoding& b = gemm.b_coding;
    fill(terms_.zero_points, b.zero_point_step != 0, [&](int64_t j) -> int32_t {
      return static_cast<int8_t>(ZeroPointAt(b, j) ^ (b.is_signed ? 0 : kTopBit));
    });
    const IntegerBias& bias = gemm.integer_bias;
    const bool by_columns = bias.data != nullptr && bias.row_stride == 0;
    fill(terms_.bias, by_columns,
         [&](int64_t j) { return by_columns ? bias.data[j * bias.column_stride] : 0; });
    fill(terms_.scales, b.scale_step != 0,
         [&](int64_t j) { return b.scale_step == 0 ? 1 : ColumnScale(j); });
    if (gemm.GivesBytes()) {
      const float* const shifts = gemm.epilogue.bias;
      fill(terms_.shifts, shifts != nullptr,
           [&](int64_t j) { return shifts != nullptr ? shifts[j] / gemm.c_scale : 0; });
      range_ = RangeOfBytes(gemm);
    }
    for (int64_t j = 0; j < columns; j += kernels_.panel_width) {
      std::memcpy(terms_.sums + j, Panel(j), PanelColumns(j) * sizeof(uint32_t));
      has_way_[WayOf(j)] = true;
    }
    const bool bias_goes_by_rows = bias.data != nullptr && bias.row_stride != 0;
    terms_.is_plain = gemm.a_coding.zero_point_step == 0 && !bias_goes_by_rows &&
                      std::count(terms_.zero_points, terms_.zero_points + columns, 0) == columns;
    if (!terms_.is_plain) return;
    const uint32_t zero_point = (ZeroPointAt(gemm.a_coding, 0) ^ FlipOfA()) - kernels_.shift_of_a;
    for (int64_t j = 0; j < columns; ++j) terms_.bias[j] -= zero_point * terms_.sums[j];
  }

  void Compute(int64_t first_row, int64_t rows) {
    const int64_t size = gemm_.GivesBytes() ? 1 : sizeof(float);
    for (int64_t r = 0; r < rows; ++r) {
      const char* const c = static_cast<const char*>(gemm_.c) +
                            ((first_row + r) * gemm_.c_stride + first_column_) * size;
      for (int64_t at = 0; at < terms_.count * size; at += kLineBytes)
        __builtin_prefetch(c + at, 1, 2);
    }
    uint32_t row_sums[kGroupRows] = {};
    for (uint32_t way = 0; way < kernels_.way_count; ++way) {
      if (has_way_[way]) Multiply(way, first_row, rows, row_sums);
    }
    for (int64_t r = 0; r < rows; ++r) Store(first_row + r, sums_[r], row_sums[r]);
    if (gemm_.output == IntegerOutput::kFloat32) {
      gemm_.epilogue.finish(Output<float>(first_row), rows, terms_.count, gemm_.c_stride);
    }
  }

 private:
  uint8_t FlipOfA() const { return gemm_.a_coding.is_signed ? kTopBit : 0; }

  // The scale of a sum is its row's times its column's. Where only one of them varies, that one
  // holds it all, so that it is rounded as in the formula.
  float WholeScale(float a, float b) const { return gemm_.epilogue.scale * a * b / gemm_.c_scale; }
  float ColumnScale(int64_t j) const {
    const float a = gemm_.a_coding.scale_step == 0 ? ScaleAt(gemm_.a_coding, 0) : 1;
    return WholeScale(a, ScaleAt(gemm_.b_coding, j));
  }
  float RowScale(int64_t i) const {
    const float a = ScaleAt(gemm_.a_coding, i);
    if (gemm_.b_coding.scale_step == 0) return WholeScale(a, ScaleAt(gemm_.b_coding, 0));
    return gemm_.a_coding.scale_step == 0 ? 1 : a;
  }

  const int8_t* Panel(int64_t j) const {
    return static_cast<const int8_t*>(gemm_.packed_b) +
           (first_column_ + j) * BytesPerColumn(gemm_.depth);
  }
  int64_t PanelColumns(int64_t j) const { return std::min(kernels_.panel_width, terms_.count - j); }

  template <class T>
  T* Output(int64_t row) const {
    return static_cast<T*>(gemm_.c) + row * gemm_.c_stride + first_column_;
  }

  uint32_t WayOf(int64_t j) const {
    uint32_t way = 0;
    const int64_t width = (PanelColumns(j) + kernels_.lanes - 1) & -kernels_.lanes;
    std::memcpy(&way, Panel(j) + width * sizeof(uint32_t), sizeof way);
    return way;
  }

  // For the panels of one way. Also sums the rows of A, unless the terms are plain.
  void Multiply(uint32_t way, int64_t first_row, int64_t rows, uint32_t* row_sums) {
    const IntegerTiles& tiles = kernels_.ways[way];
    const bool reads_in_place = tiles.group == kMaxGroup && gemm_.depth % kMaxGroup == 0 &&
                                FlipOfA() == 0 && terms_.is_plain;
    const int64_t slice_depth = kSliceDepth * tiles.group / kMaxGroup;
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
        row_sums[r] += tiles.pack_row(a + r * gemm_.a_stride + begin, depth, FlipOfA(), a_[r]);
      }
      MultiplySlice(way, tile, rows, begin);
      begin += depth;
    } while (begin < gemm_.depth);
  }

  void MultiplySlice(uint32_t way, IntegerTile& tile, int64_t rows, int64_t begin) {
    const uint8_t* const a = tile.a;
    const int64_t count = CeilDiv(rows, kTileRows);
    const int64_t low_height = rows / count;
    const int64_t high_tiles = rows % count;
    const int log_lanes = std::countr_zero(static_cast<uint64_t>(kernels_.lanes));
    for (int64_t j = 0; j < terms_.count; j += kernels_.panel_width) {
      if (WayOf(j) != way) continue;
      const int64_t vectors = (PanelColumns(j) + kernels_.lanes - 1) >> log_lanes;
      tile.a = a;
      tile.b = Panel(j) + (kHeaderBytes + begin) * vectors * kernels_.lanes;
      tile.sums = sums_[0] + j;
      for (int64_t i = 0;; ++i) {
        const int64_t height = low_height + (i < high_tiles ? 1 : 0);
        kernels_.ways[way].multiply[height - 1][vectors - 1](tile);
        if (i + 1 == count) break;
        tile.a += height * tile.a_stride;
        tile.sums += height * kSumColumns;
      }
    }
  }

  void Store(int64_t index, uint32_t* sums, uint32_t row_sum) const {
    uint32_t row_bias = 0;
    if (const IntegerBias bias = gemm_.integer_bias; bias.data != nullptr && bias.row_stride != 0) {
      const int32_t* row = bias.data + index * bias.row_stride + first_column_ * bias.column_stride;
      if (bias.column_stride == 0) {
        row_bias = *row;
      } else {
        for (int64_t j = 0; j < terms_.count; ++j) sums[j] += row[j * bias.column_stride];
      }
    }
    const uint32_t zero_point = ZeroPointAt(gemm_.a_coding, index) ^ FlipOfA();
    const SumRow row{.sums = sums,
                     .zero_point = zero_point - kernels_.shift_of_a,
                     .centred_sum = row_sum - zero_point * static_cast<uint32_t>(gemm_.depth),
                     .bias = row_bias,
                     .scale = RowScale(index)};
    if (gemm_.output == IntegerOutput::kInt32) {
      kernels_.store_integers(terms_, row, Output<int32_t>(index));
    } else if (gemm_.output == IntegerOutput::kFloat32) {
      const Epilogue epilogue = gemm_.epilogue.From(index, first_column_, gemm_.c_stride);
      kernels_.store_floats(terms_, row, epilogue.InRegisters(), Output<float>(index));
    } else {
      kernels_.store_bytes(terms_, row, range_, Output<uint8_t>(index));
    }
  }

  const IntegerGemm& gemm_;
  const IntegerMicrokernels& kernels_;
  int64_t first_column_;
  ColumnTerms terms_;
  ByteRange range_{};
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
  return BytesPerColumn(depth) * RoundUp(columns, kernels.lanes);
}

void PackIntegers(Isa isa, int64_t depth, int64_t columns, ByteMatrix b, void* packed) {
  const IntegerMicrokernels& kernels = IntegerMicrokernelsFor(isa);
  for (int64_t j = 0; j < columns; j += kernels.panel_width) {
    const int64_t count = std::min(kernels.panel_width, columns - j);
    ByteMatrix part = b;
    if (depth > 0) part.data = static_cast<const uint8_t*>(b.data) + j * b.column_stride;
    int8_t* const panel = static_cast<int8_t*>(packed) + j * BytesPerColumn(depth);
    for (uint32_t way = 0; !PackPanel(kernels, way, depth, count, part, panel);) ++way;
  }
}

void Multiply(const IntegerGemm& gemm, const Block& block) {
  for (int64_t j = block.column_begin; j < block.column_end; j += kSumColumns) {
    Chunk chunk(gemm, j, std::min<int64_t>(kSumColumns, block.column_end - j));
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
