// Operators that make their outputs from shapes and a few given values.
#pragma once

#include <array>

#include "kit/op_table.h"

namespace tenon::kit {

// Room for one element of any type.
using Element = std::array<char, 16>;

// Each makes a task that fills the first output: with one element, or with as many int64s as it
// has.
struct Fillers {
  Task (*with_element)(Element value);
  Task (*with_list)(Shape numbers);
};

// Shape, Size and ConstantOfShape.
void AddGenerators(OpTable& ops, Fillers fillers);

// Reads all three inputs, sets the output's shape and gives its length.
Result<int64_t> PrepareRange(PrepareContext& context);

}  // namespace tenon::kit
