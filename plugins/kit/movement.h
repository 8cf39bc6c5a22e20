// Operators that copy boxes of elements. Where a box is one stretch of its input, it is a view.
#pragma once

#include "kit/op_table.h"
#include "kit/shapes.h"

namespace tenon::kit {

// From one of a step's inputs to one of its outputs, which may be left out. The box is not empty.
struct BoxCopy {
  size_t input;
  size_t output;
  Shape box;
  Placement from;
  Placement to;
  // Whether the input may already lie at its place in the output, and then needs no copy.
  bool may_be_inside = false;
};

using PlanCopies = Result<Task> (*)(ElementType type, const std::vector<BoxCopy>& copies);

// Transpose, DepthToSpace, SpaceToDepth, Slice, Expand, Tile, Split and Concat.
void AddMovement(OpTable& ops, PlanCopies plan);

}  // namespace tenon::kit
