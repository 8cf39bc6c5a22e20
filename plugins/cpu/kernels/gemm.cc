#include "cpu/kernels/gemm.h"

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

// A stretch of the depth that one call of a microkernel covers: whole segments, or a part of one.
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
  Slices(int64_t segments, int64_t segment_depth)
      : segments_(segments),
        segment_depth_(segment_depth),
        parts_(CeilDiv(segment_depth, kMaxSliceDepth)),
        size_(parts_ > 1
                  ? segments * parts_
                  : CeilDiv(segments, kMaxSliceDepth / std::max<int64_t>(segment_depth, 1))) {}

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
  RowGroup(const Gemm& gemm, const Block& block, GatheredRows a)
      : gemm_(gemm),
        kernels_(MicrokernelsFor(gemm.isa)),
        a_(a),
        first_row_(block.row_begin),
        rows_(block.row_end - block.row_begin),
        tiles_(CeilDiv(rows_, kTileRows)) {}

  const float* Weights(const Slice& slice, int64_t column) const {
    const int64_t width = std::min(kernels_.panel_width, gemm_.columns - column);
    return gemm_.packed_b + column * gemm_.depth + slice.begin * RoundUp(width, kernels_.lanes);
  }

  // Meanwhile brings the weights at `next` from memory: each tile fetches its share.
  void MultiplyPanel(const Slice& slice, int64_t column, const float* next) const {
    const int64_t columns = std::min(kernels_.panel_width, gemm_.columns - column);
    const int64_t vectors = CeilDiv(columns, kernels_.lanes);
    const int64_t row_bytes = kernels_.panel_width * int64_t{sizeof(float)};
    const int64_t prefetch_step = std::min<int64_t>(CeilDiv(row_bytes, tiles_), kLineBytes);
    GemmTile tile{.a = a_.starts + slice.first_segment * rows_,
                  .a_stride = rows_,
                  .a_offset = a_.offset + slice.offset,
                  .segments = slice.segments,
                  .segment_depth = slice.segment_depth,
                  .b = Weights(slice, column),
                  .c = gemm_.c + first_row_ * gemm_.c_stride + column,
                  .c_stride = gemm_.c_stride,
                  .columns = columns,
                  .store = gemm_.epilogue.From(first_row_, column, gemm_.c_stride).InRegisters(),
                  .prefetch = reinterpret_cast<uintptr_t>(next),
                  .prefetch_step = static_cast<uintptr_t>(prefetch_step)};
    if (slice.begin > 0) {
      tile.store.bias = nullptr;
      tile.store.addend = tile.c;
    }
    if (slice.begin + slice.depth() < gemm_.depth) tile.store.clamps = false;

    // Tiles of nearly equal height, since a very low one cannot keep the multipliers busy.
    const int64_t low_height = rows_ / tiles_;
    const int64_t high_tiles = rows_ % tiles_;
    for (int64_t i = 0;; ++i) {
      const int64_t height = low_height + (i < high_tiles ? 1 : 0);
      kernels_.gemm[height - 1][vectors - 1](tile);
      if (i + 1 == tiles_) break;
      tile.a += height;
      tile.c += height * tile.c_stride;
      if (tile.store.addend != nullptr) tile.store.addend += height * tile.c_stride;
      tile.prefetch += slice.depth() * prefetch_step;
    }
  }

 private:
  const Gemm& gemm_;
  const Microkernels& kernels_;
  GatheredRows a_;
  int64_t first_row_;
  int64_t rows_;
  int64_t tiles_;
};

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

void MultiplyGathered(const Gemm& gemm, const Block& block, GatheredRows a) {
  const RowGroup group(gemm, block, a);
  const Slices slices(a.segments, gemm.depth / a.segments);
  const int64_t width = PanelWidth(gemm.isa);
  for (int64_t begin = block.column_begin; begin < block.column_end; begin += kMaxColumns) {
    const int64_t end = std::min(begin + kMaxColumns, block.column_end);
    for (int64_t s = 0; s < slices.size(); ++s) {
      const Slice slice = slices[s];
      const float* after_slice = s + 1 < slices.size()
                                     ? group.Weights(slices[s + 1], begin)
                                     : group.Weights(slices[0], end < gemm.columns ? end : 0);
      for (int64_t column = begin; column < end; column += width) {
        const int64_t next = column + width;
        group.MultiplyPanel(slice, column, next < end ? group.Weights(slice, next) : after_slice);
      }
    }
    gemm.epilogue.finish(gemm.c + block.row_begin * gemm.c_stride + begin,
                         block.row_end - block.row_begin, end - begin, gemm.c_stride);
  }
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
    : rows_(rows), columns_(columns), panel_width_(PanelWidth(isa)) {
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
  const int64_t panels = CeilDiv(columns, panel_width_);
  double least_cost = std::numeric_limits<double>::infinity();
  for (int64_t row_parts = 1; row_parts <= std::min(threads, rows); ++row_parts) {
    const int64_t column_parts = std::min(threads / row_parts, panels);
    const int64_t block_columns = std::min(columns, CeilDiv(panels, column_parts) * panel_width_);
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
  const int64_t panels = CeilDiv(columns_, panel_width_);
  return {ShareStart(rows_, row_parts_, i), ShareStart(rows_, row_parts_, i + 1),
          ShareStart(panels, column_parts_, j) * panel_width_,
          std::min(columns_, ShareStart(panels, column_parts_, j + 1) * panel_width_)};
}

}  // namespace tenon::cpu
