// The one step that a partition becomes.
#pragma once

#include "tensorrt/engines.h"

namespace tenon::tensorrt {

// `workshop` must outlast the step.
Result<plugin::Step> MakeStep(const Workshop& workshop, const TenonGraph& partition);

}  // namespace tenon::tensorrt
