// The shape rules of MatMul and Gemm.
#pragma once

#include "kit/op_table.h"

namespace tenon::kit {

// Of dense row-major matrices. After any transposes, A is rows x depth and B is depth x columns.
struct MatrixSizes {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  bool transpose_a = false;
  bool transpose_b = false;
};

// A stack of matrix products. Where all have the same B, they are one product with many rows.
struct Products {
  MatrixSizes sizes;
  Shape output_shape;  // Within kMaxElements.
  Shape stack;
  Shape a_strides;  // For each axis of `stack`, in whole matrices.
  Shape b_strides;

  int64_t count() const { return ElementCount(stack); }

  // Which matrices of A and of B make matrix `index` of the output.
  struct Operands {
    int64_t a = 0;
    int64_t b = 0;
  };
  Operands OperandsOf(int64_t index) const;
};

Result<Products> MatMulProducts(Dims a, Dims b);
Result<Products> GemmProduct(Dims a, Dims b, bool transpose_a, bool transpose_b);

// MatMul is a Gemm with the default attributes and another shape rule.
struct ProductAttributes {
  bool is_gemm = false;
  bool transpose_a = false;
  bool transpose_b = false;
  float alpha = 1;
  float beta = 1;

  static Result<ProductAttributes> Parse(const Node& node);
  // Checks A and any C against a B of that shape, and sets the output's shape.
  Result<Products> Prepare(PrepareContext& context, Dims b) const;
};

}  // namespace tenon::kit
