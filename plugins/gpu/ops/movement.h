// Copies of boxes, for operators that need some.
#pragma once

#include "kit/movement.h"

namespace tenon::gpu {

// As kit::PlanCopies.
Result<kit::Task> PlanCopies(ElementType type, const std::vector<kit::BoxCopy>& copies);

}  // namespace tenon::gpu
