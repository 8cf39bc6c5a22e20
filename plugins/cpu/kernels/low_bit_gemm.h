// Float32 products whose right operand stays in codes of 2, 4 or 8 bits. The rules of gemm.h hold.
#pragma once

#include <cstdint>

#include "cpu/kernels/gemm.h"
#include "kit/low_bit_format.h"

namespace tenon::cpu {

using kit::LowBitFormat;

// One column after another, each in whole blocks. Bytes are filled from their lowest bit.
struct LowBitMatrix {
  const uint8_t* codes;
  const float* scales;
  // One of these at most. As codes, those of each column start a byte.
  const float* zero_points;
  const uint8_t* zero_point_codes;

  float ZeroPoint(const LowBitFormat& format, int64_t column, int64_t block) const;
};

// Code `index` of a dense list.
inline int ReadCode(const uint8_t* codes, int64_t bits, int64_t index) {
  return codes[index * bits >> 3] >> (index * bits & 7) & ((1 << bits) - 1);
}

// In bytes. The packed form is best aligned to a cache line.
int64_t PackedLowBitSize(Isa isa, const LowBitFormat& format);
void PackLowBits(Isa isa, const LowBitFormat& format, const LowBitMatrix& b, void* packed);

// c = a * b + bias, for dense a and c. No size is zero.
struct LowBitGemm {
  Isa isa;
  LowBitFormat format;
  int64_t rows;
  const float* a;
  const void* packed_b;
  const float* bias;  // A row, or null.
  float* c;
  const void* rounded_a = nullptr;  // If it is there, the product is of integers, and approximate.
};

// The bytes of a row of A once it is rounded to 8 bits, or zero if there is no kernel for that.
int64_t RoundedRowSize(const LowBitFormat& format);
// Each 32 elements share a scale.
void RoundRow(Isa isa, const LowBitFormat& format, const float* row, void* rounded);

// The floats of scratch that Multiply needs for a product of so many rows.
int64_t LowBitScratchSize(Isa isa, int64_t rows);

// A few rows read the codes directly. More share panels that are decoded for the float kernels.
// How the output is cut into blocks does not change a bit of it.
void Multiply(const LowBitGemm& gemm, const Block& block, float* scratch);

}  // namespace tenon::cpu
