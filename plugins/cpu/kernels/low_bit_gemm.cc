#include "cpu/kernels/low_bit_gemm.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/kernels/integer_microkernels.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMostDirectRows = int64_t{2} * kStripRows;
constexpr int64_t kSliceDepth = 512;  // Of a decoded panel. Whole words of any codes.
constexpr int64_t kWordBits = 32;
constexpr int64_t kWordBytes = 4;

// The packed form is a list of strips, each one vector of columns wide. A strip has its scales,
// its offsets and its words, all 32 bits wide, in the order of the depth.
class Strips {
 public:
  Strips(Isa isa, const LowBitFormat& format)
      : kernels_(IntegerMicrokernelsFor(isa)), format_(format) {}

  int64_t lanes() const { return kernels_.lanes; }
  const CodeMicrokernels& kernels() const {
    return kernels_.codes[std::countr_zero(static_cast<uint64_t>(format_.bits)) - 1];
  }

  // These count vectors.
  int64_t offsets() const { return format_.has_zero_points ? blocks_ : 1; }
  int64_t words() const { return CeilDiv(format_.depth * format_.bits, kWordBits); }
  int64_t length() const { return blocks_ + offsets() + words(); }

  CodeStrip At(const void* packed, int64_t column) const {
    const float* scales = static_cast<const float*>(packed) + column * length();
    const float* first_offset = scales + blocks_ * lanes();
    const auto block_words = static_cast<uint64_t>(format_.block_size * format_.bits / kWordBits);
    return {.scales = scales,
            .offsets = first_offset,
            .offset_step = format_.has_zero_points ? lanes() : 0,
            .words = reinterpret_cast<const uint32_t*>(first_offset + offsets() * lanes()),
            .log_block_words = std::countr_zero(block_words)};
  }

 private:
  const IntegerMicrokernels& kernels_;
  const LowBitFormat& format_;
  int64_t blocks_ = format_.blocks();
};

void Store(const LowBitGemm& gemm, const float* sums, int64_t row, int64_t column, int64_t count) {
  float* const c = std::copy_n(sums, count, gemm.c + row * gemm.format.columns + column) - count;
  for (int64_t j = 0; gemm.bias != nullptr && j < count; ++j) c[j] += gemm.bias[column + j];
}

// For `streams` runs of `columns` columns each, side by side from the block's start. Unless there
// is only one, they are of whole strips. `length` is that of a row of `a`.
template <class T>
void MultiplyDirectly(const LowBitGemm& gemm, const Block& block, int64_t streams, int64_t columns,
                      const T* a, int64_t length, StripProducts<T> products) {
  const Strips strips(gemm.isa, gemm.format);
  const int64_t lanes = strips.lanes();
  const int64_t end = block.column_begin + columns;
  for (int64_t j = block.column_begin; j < end; j += lanes) {
    CodeStrip strip = strips.At(gemm.packed_b, j);
    strip.stride = columns * strips.length();
    for (int64_t i = block.row_begin; i < block.row_end; i += kStripRows) {
      const int64_t rows = std::min<int64_t>(kStripRows, block.row_end - i);
      const T* starts[kStripRows];
      for (int64_t r = 0; r < kStripRows; ++r) starts[r] = a + (i + std::min(r, rows - 1)) * length;
      float sums[kStripsAtOnce * kStripRows * kMaxLanes];
      (rows == 1 ? products.of_row : products.of_rows)(strip, starts, length, sums);
      for (int64_t s = 0; s < streams; ++s) {
        const float* const of_strip = sums + s * (rows == 1 ? 1 : kStripRows) * lanes;
        for (int64_t r = 0; r < rows; ++r) {
          Store(gemm, of_strip + r * lanes, i + r, j + s * columns, std::min(lanes, end - j));
        }
      }
    }
  }
}

void MultiplyRoundedRows(const LowBitGemm& gemm, Block block) {
  const IntegerMicrokernels& kernels = IntegerMicrokernelsFor(gemm.isa);
  const auto* const a = static_cast<const RoundedGroup*>(gemm.rounded_a);
  const int64_t length = gemm.format.depth / kRoundedGroupSize;
  if (gemm.rows == 1 || kernels.rounded_strips.of_rows != nullptr) {
    const int64_t strips = (block.column_end - block.column_begin) / kernels.lanes;
    const int64_t columns = strips / kStripsAtOnce * kernels.lanes;
    MultiplyDirectly(gemm, block, kStripsAtOnce, columns, a, length, kernels.rounded_strips);
    block.column_begin += kStripsAtOnce * columns;
  }
  MultiplyDirectly(gemm, block, 1, block.column_end - block.column_begin, a, length,
                   kernels.rounded_strip);
}

void MultiplyByPanels(const LowBitGemm& gemm, const Block& block, float* panel) {
  const LowBitFormat& format = gemm.format;
  const Strips strips(gemm.isa, format);
  for (int64_t j = block.column_begin; j < block.column_end; j += PanelWidth(gemm.isa)) {
    const int64_t columns = std::min(PanelWidth(gemm.isa), block.column_end - j);
    const int64_t width = PackedSize(gemm.isa, 1, columns);
    float* c = gemm.c + block.row_begin * format.columns + j;
    for (int64_t k = 0; k < format.depth; k += kSliceDepth) {
      const int64_t depth = std::min(kSliceDepth, format.depth - k);
      for (int64_t lane = 0; lane < width; lane += strips.lanes()) {
        strips.kernels().decode(strips.At(gemm.packed_b, j + lane), k * format.bits / kWordBits,
                                CeilDiv((k + depth) * format.bits, kWordBits), panel + lane, width);
      }
      Multiply(Gemm{
          .isa = gemm.isa,
          .rows = block.row_end - block.row_begin,
          .columns = columns,
          .depth = depth,
          .a = gemm.a + block.row_begin * format.depth + k,
          .a_stride = format.depth,
          .packed_b = panel,
          .c = c,
          .c_stride = format.columns,
          .epilogue = k > 0 ? Epilogue{.residual = c} : Epilogue{.bias = gemm.bias}.From(0, j, 0)});
    }
  }
}

}  // namespace

float LowBitMatrix::ZeroPoint(const LowBitFormat& format, int64_t column, int64_t block) const {
  if (zero_points != nullptr) return zero_points[column * format.blocks() + block];
  if (zero_point_codes == nullptr) return static_cast<float>(1 << (format.bits - 1));
  const uint8_t* of_column = zero_point_codes + column * CeilDiv(format.blocks() * format.bits, 8);
  return static_cast<float>(ReadCode(of_column, format.bits, block));
}

// As many strips as the float panels have room for.
int64_t PackedLowBitSize(Isa isa, const LowBitFormat& format) {
  return PackedSize(isa, Strips(isa, format).length(), format.columns) * kWordBytes;
}

void PackLowBits(Isa isa, const LowBitFormat& format, const LowBitMatrix& b, void* packed) {
  const Strips strips(isa, format);
  std::memset(packed, 0, PackedLowBitSize(isa, format));
  for (int64_t j = 0; j < format.columns; ++j) {
    const int64_t lane = j % strips.lanes();
    int64_t at = (j - lane) * strips.length() + lane;
    const auto append = [&](const void* word) {
      std::memcpy(static_cast<char*>(packed) + at * kWordBytes, word, kWordBytes);
      at += strips.lanes();
    };
    for (int64_t i = 0; i < format.blocks(); ++i) append(b.scales + j * format.blocks() + i);
    for (int64_t i = 0; i < strips.offsets(); ++i) {
      const float offset = static_cast<float>(1 << format.bits) + b.ZeroPoint(format, j, i);
      append(&offset);
    }
    const uint8_t* codes = b.codes + j * format.column_bytes();
    for (int64_t i = 0, words = strips.words(); i < words; ++i) append(codes + i * kWordBytes);
  }
}

int64_t RoundedRowSize(const LowBitFormat& format) {
  const bool fits = format.bits == 4 && format.block_size >= kRoundedGroupSize &&
                    format.depth % kRoundedGroupSize == 0;
  return fits ? format.depth / kRoundedGroupSize * int64_t{sizeof(RoundedGroup)} : 0;
}

void RoundRow(Isa isa, const LowBitFormat& format, const float* row, void* rounded) {
  IntegerMicrokernelsFor(isa).round_groups(row, format.depth / kRoundedGroupSize,
                                           static_cast<RoundedGroup*>(rounded));
}

int64_t LowBitScratchSize(Isa isa, int64_t rows) {
  return rows > kMostDirectRows ? kSliceDepth * PanelWidth(isa) : 0;
}

void Multiply(const LowBitGemm& gemm, const Block& block, float* scratch) {
  if (gemm.rounded_a != nullptr) {
    MultiplyRoundedRows(gemm, block);
  } else if (gemm.rows > kMostDirectRows) {
    MultiplyByPanels(gemm, block, scratch);
  } else {
    MultiplyDirectly(gemm, block, 1, block.column_end - block.column_begin, gemm.a,
                     gemm.format.depth, Strips(gemm.isa, gemm.format).kernels().products);
  }
}

}  // namespace tenon::cpu
