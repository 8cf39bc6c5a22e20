// A compiled partition as one step.
#pragma once

#include <tenon/plugin/step.h>

#include "openvino/runtime.h"

namespace tenon::openvino {

plugin::Step MakeStep(const TenonGraph& partition, std::unique_ptr<CompiledModel> model);

}  // namespace tenon::openvino
