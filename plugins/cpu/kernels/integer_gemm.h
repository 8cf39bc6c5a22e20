// Products of 8-bit matrices, exact in 32 bits, where sums wrap. Nothing here allocates, starts a
// thread or keeps a pointer, and any thread may call. Sizes and strides count elements.
#pragma once

#include <cstdint>
#include <string>

#include "cpu/kernels/gemm.h"

namespace tenon::cpu {

// Packing pads the depth to a multiple of this, with zeros, and a product may count those.
inline constexpr int kMaxGroup = 4;

struct ByteMatrix {
  const void* data;
  bool is_signed;
  int64_t row_stride;
  int64_t column_stride;
};

// For the keys of packed weights, which depend on more of the processor than `isa` says.
std::string IntegerLayoutName(Isa isa);

// The right operand is packed into panels, without its zero points. Where j is a multiple of
// PanelWidth, the columns from j on start at byte PackedIntegerSize(isa, depth, j).
int64_t PackedIntegerSize(Isa isa, int64_t depth, int64_t columns);
// Writes that many bytes for `b`, which is depth x columns. Best aligned to a cache line.
void PackIntegers(Isa isa, int64_t depth, int64_t columns, ByteMatrix b, void* packed);

// What an operand's bytes mean: (byte - zero point) * scale. An array has one element for each row
// of A, or column of B, if its step is 1, and one for them all if it is 0.
struct ByteCoding {
  bool is_signed = false;
  const void* zero_points = nullptr;  // Of the operand's type. Null stands for 0.
  int64_t zero_point_step = 0;
  const float* scales = nullptr;  // Null stands for 1.
  int64_t scale_step = 0;
};

// Added to the sums. A stride of 0 repeats it.
struct IntegerBias {
  const int32_t* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

enum class IntegerOutput {
  kInt32,    // sum = (a - its zero points) * (b - its zero points) + integer_bias
  kFloat32,  // epilogue(sum * the scales of a and b)
  // round(sum * (epilogue.scale * those scales / c_scale) + epilogue.bias / c_scale) +
  // c_zero_point, saturated. Of the epilogue's other parts only the clamp counts, and needs a
  // positive c_scale.
  kUint8,
  kInt8,  // The same.
};

// a is rows x depth and b is depth x columns. Any size may be zero.
struct IntegerGemm {
  Isa isa;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const void* a;
  int64_t a_stride;
  ByteCoding a_coding;
  const void* packed_b;
  ByteCoding b_coding;
  IntegerBias integer_bias;
  IntegerOutput output;
  void* c;
  int64_t c_stride;
  float c_scale = 1;
  int32_t c_zero_point = 0;
  Epilogue epilogue;

  bool GivesBytes() const {
    return output == IntegerOutput::kUint8 || output == IntegerOutput::kInt8;
  }
};

// How the output is cut into blocks does not change a bit of it.
void Multiply(const IntegerGemm& gemm);
void Multiply(const IntegerGemm& gemm, const Block& block);

// Blocks for `threads` threads.
inline BlockGrid IntegerGrid(Isa isa, int64_t rows, int64_t columns, int64_t depth,
                             int64_t threads) {
  constexpr int64_t kSpeedOverFloats = 4;
  return {isa, rows, columns, depth / kSpeedOverFloats, threads};
}

}  // namespace tenon::cpu
