// What products and convolutions of bytes share.
#pragma once

#include <cstddef>

#include "cpu/kernels/integer_gemm.h"
#include "kit/op_table.h"

namespace tenon::cpu {

// Which input of an operator plays each part.
struct IntegerInputs {
  static constexpr size_t kAbsent = SIZE_MAX;  // Like any index past the end, it is left out.

  struct Operand {
    size_t data = kAbsent;
    size_t scale = kAbsent;
    size_t zero_point = kAbsent;
  };

  Operand a;
  Operand b;
  Operand y;
  size_t integer_bias = kAbsent;

  Status CheckOutputParameters(const kit::PrepareContext& context) const;
  // Sets the fields of `gemm` that describe the first output, but for its address and stride.
  void DescribeOutput(const kit::RunContext& run, IntegerGemm& gemm) const;
};

// MatMulIntegerToFloat, with a residual and an activation as in cpu/ops/fused_products.h. For
// matrices, it may have Gemm's "transB". A float32 A goes through DynamicQuantizeLinear first.
inline constexpr const char* kFusedIntegerMatMul = "FusedIntegerMatMul";
inline constexpr IntegerInputs kFusedIntegerInputs{.a = {0, 4, 5}, .b = {1, 6, 7}};

}  // namespace tenon::cpu
