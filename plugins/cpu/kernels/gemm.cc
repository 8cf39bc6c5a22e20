#include "cpu/kernels/gemm.h"

#include <tenon/plugin/half.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "cpu/kernels/microkernels.h"
#include "cpu/kernels/transpose.h"

namespace tenon::cpu {
namespace {

// kMaxGatheredRows rows of this depth, a few slices of panels and the sums that they make fit in a
// second-level cache of 512 KiB.
constexpr int64_t kMaxSliceDepth = 512;
constexpr int64_t kMaxColumns = 256;
constexpr int64_t kStagedRowStride = kMaxSliceDepth / 2 + kLineBytes / sizeof(float);

// A stretch of the depth that one call of a microkernel covers: whole segments, or a part of one.
// Depths count the rows of the packed operand.
struct Slice {
  int64_t first_segment;
  int64_t segments;
  int64_t offset;  // Within each segment.
  int64_t segment_depth;
  int64_t begin;  // Within the whole depth.

  int64_t depth() const { return segments * segment_depth; }
};

// The slices follow from the depth alone, and so does the order in which products are summed.
class Slices {
 public:
  Slices(int64_t segments, int64_t segment_depth, int64_t most)
      : segments_(segments),
        segment_depth_(segment_depth),
        parts_(CeilDiv(segment_depth, most)),
        size_(parts_ > 1 ? segments * parts_
                         : CeilDiv(segments, most / std::max<int64_t>(segment_depth, 1))) {}

  int64_t size() const { return size_; }

  Slice operator[](int64_t index) const {
    if (parts_ > 1) {
      const int64_t segment = index / parts_;
      const int64_t begin = ShareStart(segment_depth_, parts_, index % parts_);
      const int64_t end = ShareStart(segment_depth_, parts_, index % parts_ + 1);
      return {segment, 1, begin, end - begin, segment * segment_depth_ + begin};
    }
    const int64_t first = ShareStart(segments_, size_, index);
    return {first, ShareStart(segments_, size_, index + 1) - first, 0, segment_depth_,
            first * segment_depth_};
  }

 private:
  int64_t segments_;
  int64_t segment_depth_;
  int64_t parts_;  // Of each segment.
  int64_t size_;
};

// Multiplies the rows of one block by slices of panels.
class RowGroup {
 public:
  // `staging` has room for a slice of each row, if the tiles want pairs.
  RowGroup(const Gemm& gemm, const Block& block, GatheredRows a, float* staging)
      : gemm_(gemm), block_(block), a_(a), staging_(staging) {}

  void Multiply() {
    const Slices slices(a_.segments, depth_ / a_.segments, kMaxSliceDepth / elements_);
    const int64_t width = kernels_.panel_width;
    const int64_t wide = rows_ <= kFewRows ? kPanelsOfFewRows[rows_ - 1] * width : 0;
    const int64_t chunk = wide > 0 && staging_ == nullptr ? wide : kMaxColumns;
    for (int64_t begin = block_.column_begin; begin < block_.column_end; begin += chunk) {
      const int64_t end = std::min(begin + chunk, block_.column_end);
      for (int64_t s = 0; s < slices.size(); ++s) {
        const Slice slice = slices[s];
        ReadRows(slice);
        int64_t column = begin;
        for (; wide > 0 && column + wide <= end; column += wide) {
          tiles_.of_few_rows[rows_ - 1](FirstTile(slice, column, wide));
        }
        const float* after_slice = s + 1 < slices.size()
                                       ? Weights(slices[s + 1], begin)
                                       : Weights(slices[0], end < gemm_.columns ? end : 0);
        for (; column < end; column += width) {
          const int64_t next = column + width;
          MultiplyPanel(slice, column, next < end ? Weights(slice, next) : after_slice);
        }
      }
      gemm_.epilogue.finish(Output(begin), rows_, end - begin, gemm_.c_stride);
    }
  }

 private:
  float* Output(int64_t column) const {
    return gemm_.c + block_.row_begin * gemm_.c_stride + column;
  }

  const float* Weights(const Slice& slice, int64_t column) const {
    const int64_t width = std::min(kernels_.panel_width, gemm_.columns - column);
    return gemm_.packed_b + column * depth_ + slice.begin * RoundUp(width, kernels_.lanes);
  }

  void ReadRows(const Slice& slice) {
    in_slice_ = {a_.starts + slice.first_segment * rows_, slice.segments,
                 a_.offset + slice.offset * elements_};
    if (staging_ == nullptr) return;
    const auto make_pairs = PairMicrokernelsFor(gemm_.isa).make_pairs;
    for (int64_t r = 0; r < rows_; ++r) {
      float* const row = staging_ + r * kStagedRowStride;
      staged_rows_[r] = row;
      for (int64_t s = 0; s < slice.segments; ++s) {
        make_pairs(in_slice_.starts[s * rows_ + r] + in_slice_.offset, slice.segment_depth,
                   row + s * slice.segment_depth);
      }
    }
    in_slice_ = {staged_rows_, 1};
  }

  GemmTile FirstTile(const Slice& slice, int64_t column, int64_t columns) const {
    GemmTile tile{
        .a = in_slice_.starts,
        .a_stride = rows_,
        .a_offset = in_slice_.offset,
        .segments = in_slice_.segments,
        .segment_depth = staging_ != nullptr ? slice.depth() : slice.segment_depth,
        .b = Weights(slice, column),
        .b_stride = kernels_.panel_width * depth_,
        .c = Output(column),
        .c_stride = gemm_.c_stride,
        .columns = columns,
        .store = gemm_.epilogue.From(block_.row_begin, column, gemm_.c_stride).InRegisters()};
    if (slice.begin > 0) {
      tile.store.bias = nullptr;
      tile.store.addend = tile.c;
    }
    if (slice.begin + slice.depth() < depth_) tile.store.clamps = false;
    return tile;
  }

  // Meanwhile brings the weights at `next` from memory: each tile fetches its share.
  void MultiplyPanel(const Slice& slice, int64_t column, const float* next) const {
    GemmTile tile =
        FirstTile(slice, column, std::min(kernels_.panel_width, gemm_.columns - column));
    const int64_t vectors = CeilDiv(tile.columns, kernels_.lanes);
    const int64_t count = CeilDiv(rows_, kTileRows);
    const int64_t row_bytes = kernels_.panel_width * int64_t{sizeof(float)};
    tile.prefetch = reinterpret_cast<uintptr_t>(next);
    tile.prefetch_step = std::min<int64_t>(CeilDiv(row_bytes, count), kLineBytes);

    // Tiles of nearly equal height, since a very low one cannot keep the multipliers busy.
    const int64_t low_height = rows_ / count;
    const int64_t high_tiles = rows_ % count;
    for (int64_t i = 0;; ++i) {
      const int64_t height = low_height + (i < high_tiles ? 1 : 0);
      tiles_.of_one_panel[height - 1][vectors - 1](tile);
      if (i + 1 == count) break;
      tile.a += height;
      tile.c += height * tile.c_stride;
      if (tile.store.addend != nullptr) tile.store.addend += height * tile.c_stride;
      tile.prefetch += slice.depth() * tile.prefetch_step;
    }
  }

  const Gemm& gemm_;
  const Block& block_;
  const GatheredRows a_;
  float* const staging_;
  const int64_t rows_ = block_.row_end - block_.row_begin;
  const int64_t elements_ = gemm_.precision == Precision::kBfloat16 ? 2 : 1;  // In a word of B.
  const int64_t depth_ = gemm_.depth / elements_;
  const Microkernels& kernels_ = MicrokernelsFor(gemm_.isa);
  const GemmTiles& tiles_ = elements_ > 1 ? PairMicrokernelsFor(gemm_.isa).gemm : kernels_.gemm;
  GatheredRows in_slice_{};
  const float* staged_rows_[kMaxGatheredRows];
};

// Not inlined, so that other products do without so much stack.
[[gnu::noinline]] void MultiplyPairs(const Gemm& gemm, const Block& block, GatheredRows a) {
  alignas(kLineBytes) float staging[kMaxGatheredRows * kStagedRowStride];
  RowGroup(gemm, block, a, staging).Multiply();
}

void PackPanel(int64_t depth, int64_t columns, int64_t width, StridedMatrix b, float* panel) {
  if (columns < width) std::fill_n(panel, depth * width, 0.0F);
  if (b.row_stride == 1 && b.column_stride != 1) {
    TransposeMatrix(sizeof(float), columns, depth, b.data, b.column_stride, panel, width);
    return;
  }
  constexpr int64_t kRun = 4;  // Copies of a fixed size need no call.
  const int64_t in_runs = b.column_stride == 1 ? columns / kRun * kRun : 0;
  for (int64_t k = 0; k < depth; ++k, panel += width) {
    const float* row = b.data + k * b.row_stride;
    for (int64_t j = 0; j < in_runs; j += kRun) {
      std::memcpy(panel + j, row + j, kRun * sizeof(float));
    }
    for (int64_t j = in_runs; j < columns; ++j) panel[j] = row[j * b.column_stride];
  }
}

}  // namespace

int64_t PanelWidth(Isa isa) { return MicrokernelsFor(isa).panel_width; }

// The last panel is only as many vectors wide as it must be.
int64_t PackedSize(Isa isa, int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, MicrokernelsFor(isa).lanes);
}

void PackPanels(Isa isa, int64_t depth, int64_t columns, StridedMatrix b, float* packed) {
  if (depth == 0) return;
  for (int64_t j = 0; j < columns; j += PanelWidth(isa)) {
    const int64_t count = std::min(PanelWidth(isa), columns - j);
    PackPanel(depth, count, PackedSize(isa, 1, count),
              {b.data + j * b.column_stride, b.row_stride, b.column_stride}, packed + j * depth);
  }
}

void RoundPanels(Isa isa, int64_t depth, int64_t columns, const float* packed, float* rounded) {
  for (int64_t j = 0; j < columns; j += PanelWidth(isa)) {
    const int64_t width = PackedSize(isa, 1, std::min(PanelWidth(isa), columns - j));
    for (int64_t k = 0; k < depth; k += 2, packed += 2 * width, rounded += width) {
      for (int64_t i = 0; i < width; ++i) {
        const uint32_t pair = plugin::FloatToBfloat16(packed[i]) |
                              uint32_t{plugin::FloatToBfloat16(packed[width + i])} << 16;
        std::memcpy(rounded + i, &pair, sizeof pair);
      }
    }
  }
}

void MultiplyGathered(const Gemm& gemm, const Block& block, GatheredRows a) {
  const bool wants_pairs =
      gemm.precision == Precision::kBfloat16 && PairMicrokernelsFor(gemm.isa).make_pairs != nullptr;
  wants_pairs ? MultiplyPairs(gemm, block, a) : RowGroup(gemm, block, a, nullptr).Multiply();
}

void Multiply(const Gemm& gemm, const Block& block) {
  ForEachRowGroup(block, [&](const Block& part) {
    const float* starts[kMaxGatheredRows];
    for (int64_t row = part.row_begin; row < part.row_end; ++row) {
      starts[row - part.row_begin] = gemm.a + row * gemm.a_stride;
    }
    MultiplyGathered(gemm, part, {starts, 1});
  });
}

void Multiply(const Gemm& gemm) { Multiply(gemm, {0, gemm.rows, 0, gemm.columns}); }

BlockGrid::BlockGrid(Isa isa, int64_t rows, int64_t columns, int64_t depth, int64_t threads)
    : rows_(rows), columns_(columns), column_unit_(PanelWidth(isa)) {
  if (rows > 0 && rows <= kFewRows) {
    const int64_t wide = column_unit_ * kPanelsOfFewRows[rows - 1];
    if (columns >= 2 * threads * wide) column_unit_ = wide;
  }
  // Costs count multiply-adds for each unit of depth. Fetching an element costs about this many.
  constexpr double kFetchCost = 8;
  constexpr double kLeastWorkForThread = 1 << 17;
  const auto cost_of = [](int64_t block_rows, int64_t block_columns) {
    return static_cast<double>(block_rows) * static_cast<double>(block_columns) +
           kFetchCost * static_cast<double>(block_rows + block_columns);
  };
  const double work = cost_of(rows, columns) * static_cast<double>(depth + 1);
  threads = static_cast<int64_t>(std::min<double>(threads, work / kLeastWorkForThread));
  if (threads < 2 || rows == 0 || columns == 0) return;

  // First one block for each thread.
  const int64_t units = CeilDiv(columns, column_unit_);
  double least_cost = std::numeric_limits<double>::infinity();
  for (int64_t row_parts = 1; row_parts <= std::min(threads, rows); ++row_parts) {
    const int64_t column_parts = std::min(threads / row_parts, units);
    const int64_t block_columns = std::min(columns, CeilDiv(units, column_parts) * column_unit_);
    if (const double cost = cost_of(CeilDiv(rows, row_parts), block_columns); cost < least_cost) {
      least_cost = cost;
      row_parts_ = row_parts;
      column_parts_ = column_parts;
    }
  }

  // Then finer where that costs nothing, so that a thread that is held up can be relieved.
  constexpr int64_t kMaxCuts = 8;
  constexpr int64_t kLeastSide = 64;
  const int64_t row_cuts = std::clamp<int64_t>(rows / row_parts_ / kLeastSide, 1, kMaxCuts);
  const int64_t column_cuts =
      std::clamp<int64_t>(columns / column_parts_ / kLeastSide, 1, kMaxCuts);
  by_rows_ = column_cuts > row_cuts;
  by_rows_ ? column_parts_ *= column_cuts : row_parts_ *= row_cuts;
}

Block BlockGrid::operator[](int64_t index) const {
  const int64_t i = by_rows_ ? index / column_parts_ : index % row_parts_;
  const int64_t j = by_rows_ ? index % column_parts_ : index / row_parts_;
  const int64_t units = CeilDiv(columns_, column_unit_);
  return {ShareStart(rows_, row_parts_, i), ShareStart(rows_, row_parts_, i + 1),
          ShareStart(units, column_parts_, j) * column_unit_,
          std::min(columns_, ShareStart(units, column_parts_, j + 1) * column_unit_)};
}

}  // namespace tenon::cpu
