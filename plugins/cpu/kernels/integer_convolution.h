// Convolution of channels-last images of bytes, with one group. It is an integer product with a row
// for each output pixel and a column for each filter. The rules of integer_gemm.h hold.
#pragma once

#include <optional>

#include "cpu/kernels/integer_winograd.h"

namespace tenon::cpu {

// Packs `count` filters, which lie as in ONNX, as the columns of a right operand. `staging` has
// room for as many weights.
void PackIntegerFilters(Isa isa, const Filters& filters, int64_t count, const uint8_t* weights,
                        bool is_signed, uint8_t* staging, void* packed);

// For one shape, cut into parts that may run in any order or at once.
class IntegerConvolution {
 public:
  // Weights are symmetric if their zero points are 0, or 128 for unsigned ones.
  IntegerConvolution(Isa isa, const Filters& filters, bool is_symmetric, const ImageWindow& window,
                     int64_t threads);

  int64_t part_count() const { return winograd_ ? winograd_->part_count() : grid_.size(); }
  // In bytes, for each thread. It must start a cache line.
  size_t ScratchSize() const;
  // `gemm.a` is the image, which has one zero point. The sizes and strides of `gemm` are not read.
  void Run(IntegerGemm gemm, int64_t part, void* scratch) const;

 private:
  // Whole groups, which the product can read in place.
  int64_t RowSize() const { return RoundUp(filters_.depth(), kMaxGroup); }
  void Gather(const uint8_t* image, uint8_t zero, int64_t begin, int64_t end, uint8_t* rows) const;

  Filters filters_;
  ImageWindow window_;
  BlockGrid grid_;
  std::optional<IntegerWinograd> winograd_;
};

}  // namespace tenon::cpu
