// Float32 matrix products. Nothing here allocates, starts a thread or keeps a pointer, and any
// thread may call. Sizes and strides count elements, and no buffer needs alignment or slack.
#pragma once

#include <cstdint>

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/isa.h"
#include "cpu/kernels/shares.h"

namespace tenon::cpu {

struct StridedMatrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

// The right operand of a product is packed into panels of this many columns. The panel that starts
// at column j starts at element j * depth, so whole panels can be packed or used on their own.
int64_t PanelWidth(Isa isa);
int64_t PackedSize(Isa isa, int64_t depth, int64_t columns);
// Writes PackedSize elements for `b`, which is depth x columns. Best aligned to a cache line.
void PackPanels(Isa isa, int64_t depth, int64_t columns, StridedMatrix b, float* packed);

// Rounds a packed operand of even depth to bfloat16. The result is laid out as one of half the
// depth.
void RoundPanels(Isa isa, int64_t depth, int64_t columns, const float* packed, float* rounded);

// c = epilogue(a * b), where a is rows x depth and b is depth x columns. Any size may be zero.
struct Gemm {
  Isa isa;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float* a;
  int64_t a_stride;
  const float* packed_b;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
  // With bfloat16, `packed_b` is from RoundPanels, and `a` may be rounded too. Sums stay float32.
  Precision precision = Precision::kFloat32;
};

// A part of a product's output. Its first column starts a panel.
struct Block {
  int64_t row_begin;
  int64_t row_end;
  int64_t column_begin;
  int64_t column_end;
};

// How the output is cut into blocks does not change a bit of it.
void Multiply(const Gemm& gemm);
void Multiply(const Gemm& gemm, const Block& block);

// Rows of a left operand that are made of segments, each of which may lie anywhere.
struct GatheredRows {
  const float* const* starts;  // Segment s of a block's row r is at starts[s * block's rows + r].
  int64_t segments;            // They divide the depth evenly; for bfloat16, half of it too.
  int64_t offset = 0;          // Added to every start.
};

// As many rows as stay in the cache while the panels go by.
inline constexpr int64_t kMaxGatheredRows = 132;

// Multiply, for a block with 1 to kMaxGatheredRows rows. Ignores gemm.a.
void MultiplyGathered(const Gemm& gemm, const Block& block, GatheredRows a);

// Calls visit(part) for the fewest equal parts of `block` that MultiplyGathered accepts.
template <class F>
void ForEachRowGroup(const Block& block, F visit) {
  const int64_t rows = block.row_end - block.row_begin;
  const int64_t groups = CeilDiv(rows, kMaxGatheredRows);
  for (int64_t i = 0; i < groups; ++i) {
    visit(Block{block.row_begin + ShareStart(rows, groups, i),
                block.row_begin + ShareStart(rows, groups, i + 1), block.column_begin,
                block.column_end});
  }
}

// Cuts the output of a product into blocks, so that `threads` contiguous shares of the blocks have
// about equal work and read as little as possible.
class BlockGrid {
 public:
  BlockGrid(Isa isa, int64_t rows, int64_t columns, int64_t depth, int64_t threads);

  int64_t size() const { return row_parts_ * column_parts_; }
  Block operator[](int64_t index) const;

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t column_unit_;  // Whole panels.
  int64_t row_parts_ = 1;
  int64_t column_parts_ = 1;
  bool by_rows_ = true;  // Whether consecutive blocks run along a row of the grid.
};

}  // namespace tenon::cpu
