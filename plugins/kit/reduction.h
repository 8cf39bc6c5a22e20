// The attributes and shape rules of reductions, ArgMax, ArgMin and TopK. Each Prepare sets the
// shapes of the outputs.
#pragma once

#include "kit/op_table.h"
#include "kit/shapes.h"

namespace tenon::kit {

struct ReductionAttributes {
  // The input's shape, with ones in place of the axes that are reduced, and of all the others.
  struct Axes {
    Shape kept;
    Shape reduced;
  };

  static Result<ReductionAttributes> Parse(const Attributes& attributes);
  // Reads input 1.
  Result<Axes> Prepare(PrepareContext& context) const;

  bool keep_dims;
  bool none_if_empty;
};

struct ArgExtremeAttributes {
  static Result<ArgExtremeAttributes> Parse(const Attributes& attributes);
  Result<AxisSplit> Prepare(PrepareContext& context) const;

  int64_t written_axis;
  bool keep_dims;
  bool last;  // Which of equal elements wins.
};

struct TopKPlace {
  AxisSplit x;
  int64_t k;
};
// Reads input 1.
Result<TopKPlace> PrepareTopK(PrepareContext& context, int64_t written_axis);

}  // namespace tenon::kit
