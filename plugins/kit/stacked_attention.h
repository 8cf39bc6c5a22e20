// The attributes and shape rule of kAttention: attention over stacks of matrices that broadcast.
#pragma once

#include <array>

#include "kit/op_table.h"

namespace tenon::kit {

// A dense tensor seen as a stack of matrices. Strides are zero wherever it may broadcast.
struct Stack {
  // `dims`, transposed by `perm` unless that is empty, then padded to `rank`.
  Stack(Dims dims, Dims perm, size_t rank);

  Dims batch() const { return Dims(shape).first(shape.size() - 2); }
  int64_t rows() const { return shape.end()[-2]; }
  int64_t columns() const { return shape.back(); }
  int64_t row_stride() const { return strides.end()[-2]; }
  int64_t column_stride() const { return strides.back(); }

  Shape shape;
  Shape strides;
};

struct StackedAttention {
  enum Input : size_t { kQ, kK, kV, kMask, kCondition, kFill, kFirstScalar };

  static Result<StackedAttention> Parse(const Attributes& attributes);
  // Sets the output's shape. Gives the first five inputs as the products see them, and then the
  // result. One that is left out has one element.
  Result<std::vector<Stack>> Prepare(PrepareContext& context) const;

  Shape exponents;
  bool zero_nans;
  bool fill_if;
  std::array<Shape, 4> perms;
};

}  // namespace tenon::kit
