// What the ways to compute an IntegerGemm share: its packed panels, and the turning of sums into
// results.
#pragma once

#include <algorithm>
#include <cstring>

#include "cpu/kernels/integer_gemm.h"
#include "cpu/kernels/integer_microkernels.h"

namespace tenon::cpu {

// The microkernels want A unsigned and B signed. Flipping the top bit of the bytes and of their
// zero points changes their type and keeps their differences.
inline constexpr uint8_t kTopBit = 0x80;
// A panel begins with the sum of each column, and as many words of which the first names its way.
inline constexpr int64_t kPanelHeaderBytes = 2 * sizeof(uint32_t);

inline int64_t PackedBytesPerColumn(int64_t depth) {
  return kPanelHeaderBytes + RoundUp(depth, kMaxGroup);
}

// Up to kSumColumns columns of a product, from the start of a panel. `j` counts from there.
class IntegerChunk {
 public:
  // Borrows `gemm`. The sums will be of B times the unsigned A less `shift_of_a`.
  IntegerChunk(const IntegerGemm& gemm, int64_t first_column, int64_t columns, uint32_t shift_of_a);

  int64_t columns() const { return terms_.count; }
  // Then the results do not depend on the sums of A's rows.
  bool is_plain() const { return terms_.is_plain; }
  uint8_t FlipOfA() const { return gemm_.a_coding.is_signed ? kTopBit : 0; }

  // Of the panel that starts at column j: in whole vectors, its way, and its rows from `k` on.
  int64_t Width(int64_t j) const {
    return (std::min(kernels_.panel_width, terms_.count - j) + kernels_.lanes - 1) &
           -kernels_.lanes;
  }
  uint32_t Way(int64_t j) const {
    uint32_t way = 0;
    std::memcpy(&way, Panel(j) + Width(j) * sizeof(uint32_t), sizeof way);
    return way;
  }
  const int8_t* Weights(int64_t j, int64_t k) const {
    return Panel(j) + (kPanelHeaderBytes + k) * Width(j);
  }

  void PrefetchResults(int64_t first_row, int64_t rows) const;
  // May change `sums`, whose rows are `stride` apart. `row_sums`, of A, may be null if it is plain.
  void Store(int64_t first_row, int64_t rows, uint32_t* sums, int64_t stride,
             const uint32_t* row_sums) const;

 private:
  const int8_t* Panel(int64_t j) const {
    return static_cast<const int8_t*>(gemm_.packed_b) +
           (first_column_ + j) * PackedBytesPerColumn(gemm_.depth);
  }
  template <class T>
  T* Output(int64_t row) const {
    return static_cast<T*>(gemm_.c) + row * gemm_.c_stride + first_column_;
  }
  float WholeScale(float a, float b) const;
  float ColumnScale(int64_t j) const;
  float RowScale(int64_t i) const;
  void StoreAlike(int64_t index, int64_t count, uint32_t* sums, int64_t stride,
                  uint32_t row_sum) const;

  const IntegerGemm& gemm_;
  const IntegerMicrokernels& kernels_;
  int64_t first_column_;
  uint32_t shift_of_a_;
  ColumnTerms terms_;
  ByteRange range_{};
};

}  // namespace tenon::cpu
