// Convolution of channels-last images of bytes, with one group. It is an integer product with a row
// for each output pixel and a column for each filter. The rules of integer_gemm.h hold.
#pragma once

#include "cpu/kernels/filters.h"
#include "cpu/kernels/images.h"
#include "cpu/kernels/integer_gemm.h"

namespace tenon::cpu {

// Packs `count` filters, which lie as in ONNX, as the columns of a right operand. `staging` has
// room for as many weights.
void PackIntegerFilters(Isa isa, const Filters& filters, int64_t count, const uint8_t* weights,
                        bool is_signed, uint8_t* staging, void* packed);

// For one shape, cut into parts that may run in any order or at once.
class IntegerConvolution {
 public:
  IntegerConvolution(Isa isa, const Filters& filters, const ImageWindow& window, int64_t threads);

  int64_t part_count() const { return grid_.size(); }
  // In bytes, for each thread.
  size_t ScratchSize() const;
  // `gemm.a` is the image, which has one zero point. The sizes and strides of `gemm` are not read.
  void Run(IntegerGemm gemm, int64_t part, void* scratch) const;

 private:
  void Gather(const uint8_t* image, uint8_t zero, int64_t begin, int64_t end, uint8_t* rows) const;

  Filters filters_;
  ImageWindow window_;
  BlockGrid grid_;
};

}  // namespace tenon::cpu
