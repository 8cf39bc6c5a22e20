// The attributes and shape rules of MatMulNBits and MatMulBnb4.
#pragma once

#include "kit/low_bit_format.h"
#include "kit/products.h"

namespace tenon::kit {

struct NBitsInput {
  enum Index : size_t { kA, kCodes, kScales, kZeroPoints, kGroups, kBias };
};

// K, N and block_size.
Result<LowBitFormat> ParseLowBitFormat(const Attributes& attributes, int64_t bits);
Result<LowBitFormat> ParseMatMulNBits(const Node& node);

// Exporters differ in the ranks that they give these operators' inputs.
Status ExpectCount(const char* name, Dims shape, int64_t count);
// Weights with a 0 in place of some dimension stand for zeros.
bool AreCodesOmitted(const LowBitFormat& format, Dims codes);
Status CheckLowBitWeights(const LowBitFormat& format, Dims codes, Dims scales, Dims zeros,
                          ElementType zeros_type);

// Checks the first input, and sets the output's shape.
Result<MatrixSizes> PlaceLowBitProduct(PrepareContext& context, int64_t depth, int64_t columns);

}  // namespace tenon::kit
